// The standard normal, as sqrt(2) erfinv(u) of the u that JAX takes from the same word.
// Twin of keyrng/_src/laws/normal.py.
#pragma once

#include "laws/normal_tables.h"
#include "laws/uniform.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

KEYRNG_TABLE ColumnTable kOctaveColumns(kOctavePolynomials);

// The normal over 2^31 u, from 2^31 (1 - |u|). One polynomial per octave does without a logarithm.
template <class F>
KEYRNG_INLINE F quantile_ratio(F distance) {
  const auto bits = view<uint32_t>(distance), octave = 157u - (bits >> 23);
  const F place = bit_cast<F>((bits & 0x007fffffu) | 0x3f800000u) - 1.5f;
  if constexpr (std::is_scalar_v<F>) return column_polynomial(kOctaveColumns, octave, place);
  else return column_polynomial(kOctavePolynomials, octave, place);
}

template <class W>
KEYRNG_INLINE auto normal_float(W word) {
  const auto scaled_u = convert<float>(view<int32_t>((word & 0xfffffe00u) ^ 0x80000080u));
  return scaled_u * quantile_ratio(0x1p31f - absolute(scaled_u));
}

template <class W>
KEYRNG_INLINE auto normal_double(W word) {
  const auto u = (2.0 * unit_double(word) - 1.0) + 0x1p-53;
  const auto depth = -logarithm((1.0 - u) * (1.0 + u));
  auto ratio = polynomial(kCentrePolynomial, depth - 3.125);
  if (any(depth > 6.25)) {
    ratio = depth > 6.25 ? polynomial(kTailPolynomial, square_root(depth) - 4.25) : ratio;
  }
  return u * ratio;
}

// The word without its low bits, rounded to nearest with ties to even.
template <class W>
KEYRNG_INLINE W round_off(W word, int low_bits) {
  return (word + ((1u << (low_bits - 1)) - 1) + ((word >> low_bits) & 1u)) >> low_bits;
}

struct NormalFloat32 : Elementwise<uint32_t, uint32_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(normal_float(in.word));
  }
};

struct NormalFloat64 : Elementwise<uint64_t, uint64_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(normal_double(in.word));
  }
};

struct NormalBFloat16 : Elementwise<uint32_t, uint16_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return round_off(NormalFloat32::apply(in), 16);
  }
};

struct NormalFloat16 : Elementwise<uint32_t, uint16_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    const auto value = normal_float(in.word), size = absolute(value);
    const W normal = round_off(bit_cast<W>(size) - (112u << 23), 13);
    // Floats next to 1/2 are spaced like float16's subnormals, so this sum does the rounding.
    const W subnormal = bit_cast<W>(size + 0.5f) - 0x3f000000u;
    return (size < 0x1p-14f ? subnormal : normal) | ((bit_cast<W>(value) >> 16) & 0x8000u);
  }
};

}  // namespace keyrng::KEYRNG_TARGET
