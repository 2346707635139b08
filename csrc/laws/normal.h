// The standard normal, as sqrt(2) erfinv(u) of the u that JAX takes from the same word.
// Twin of keyrng/_src/laws/normal.py.
#pragma once

#include "laws/normal_tables.h"
#include "laws/uniform.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

KEYRNG_TABLE ColumnTable kOctaveColumns(kOctavePolynomials);

// The normal over 2^31 u is a polynomial of the place of 2^31 (1 - |u|) within its octave. One
// polynomial per octave does without a logarithm.
template <class F>
struct InOctave {
  KEYRNG_INLINE explicit InOctave(F distance)
      : octave(157u - (view<uint32_t>(distance) >> 23)),
        place(bit_cast<F>((view<uint32_t>(distance) & 0x007fffffu) | 0x3f800000u) - 1.5f) {}

  LanesOf<uint32_t, F> octave;
  F place;
};

template <class F>
KEYRNG_INLINE F quantile_ratio(F distance) {
  const InOctave<F> in(distance);
  if constexpr (std::is_scalar_v<F>) return column_polynomial(kOctaveColumns, in.octave, in.place);
  else return column_polynomial(kOctavePolynomials, in.octave, in.place);
}

// 2^31 u.
template <class W>
KEYRNG_INLINE auto scaled_uniform(W word) {
  return convert<float>(view<int32_t>((word & 0xfffffe00u) ^ 0x80000080u));
}

template <class W>
KEYRNG_INLINE auto normal_float(W word) {
  const auto scaled_u = scaled_uniform(word);
  return scaled_u * quantile_ratio(0x1p31f - absolute(scaled_u));
}

// `normal_float` of several vectors in lockstep. One alone leaves a CPU waiting on each term.
template <int kCount, class W, class F>
KEYRNG_INLINE void normal_floats(const W* words, F* normals) {
  constexpr uint32_t kCommon = sizeof(W) / sizeof(uint32_t);
  if constexpr (kCommon <= 4) {
    for (int i = 0; i < kCount; ++i) normals[i] = normal_float(words[i]);
  } else {
    constexpr int kTerms = std::extent_v<decltype(kOctavePolynomials)>;
    F places[kCount], ratios[kCount];
    W octaves[kCount], rarest = {};
    KEYRNG_UNROLL
    for (int i = 0; i < kCount; ++i) {
      normals[i] = scaled_uniform(words[i]);
      const InOctave<F> in(0x1p31f - absolute(normals[i]));
      rarest |= octaves[i] = in.octave;
      places[i] = in.place;
      ratios[i] = gather_near(kOctavePolynomials[0], in.octave);
    }
    KEYRNG_UNROLL
    for (int term = 1; term < kTerms; ++term) {
      KEYRNG_UNROLL
      for (int i = 0; i < kCount; ++i) {
        ratios[i] =
            mul_add(ratios[i], places[i], gather_near(kOctavePolynomials[term], octaves[i]));
      }
    }
    KEYRNG_UNROLL
    for (int i = 0; i < kCount; ++i) normals[i] *= ratios[i];
    if (__builtin_expect(!any(view<int32_t>(rarest) >= int(kCommon)), 1)) return;
    for (int i = 0; i < kCount; ++i) normals[i] = normal_float(words[i]);
  }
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
