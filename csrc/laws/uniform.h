// Uniform floats. Twin of keyrng/_src/laws/uniform.py.
#pragma once

#include "laws/law.h"

namespace keyrng::KEYRNG_TARGET {

// A multiple of 2^-23 in [0, 1).
template <class W>
KEYRNG_INLINE auto unit_float(W word) {
  return view<float>((word >> 9) | 0x3f800000u) - 1.0f;
}

// A multiple of 2^-52 in [0, 1).
template <class W>
KEYRNG_INLINE auto unit_double(W word) {
  return view<double>((word >> 12) | uint64_t{0x3ff} << 52) - 1.0;
}

// The word as a signed fraction in [-1/2, 1/2]: never 0, and with every bit kept near 0.
template <class W>
KEYRNG_INLINE auto signed_float(W word) {
  return (convert<float>(view<int32_t>(word)) + 0.5f) * 0x1p-32f;
}

template <class W>
KEYRNG_INLINE auto signed_double(W word) {
  // Each half goes into the fraction bits of 2^52, since SSE2 and AVX2 cannot convert 64-bit lanes.
  constexpr uint64_t kPower = uint64_t{0x433} << 52;
  const auto high = view<double>((word >> 32) ^ (kPower | 0x80000000u)) - (0x1p52 + 0x1p31);
  const auto low = view<double>((word & 0xffffffffu) | kPower) - (0x1p52 - 0.5);
  return (high + low * 0x1p-32) * 0x1p-32;
}

struct UniformFloat32 : Elementwise<uint32_t, uint32_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(unit_float(in.word));
  }
};

struct UniformFloat64 : Elementwise<uint64_t, uint64_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(unit_double(in.word));
  }
};

// Half precision rounds the float down, so it never reaches 1.
struct UniformBFloat16 : Elementwise<uint32_t, uint16_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return UniformFloat32::apply(in) >> 16;
  }
};

struct UniformFloat16 : Elementwise<uint32_t, uint16_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    const W normal = (UniformFloat32::apply(in) - (112u << 23)) >> 13;
    const W subnormal = (in.word >> 9) << 1;
    return subnormal < 0x400u ? subnormal : normal;
  }
};

struct SignedFloat32 : Elementwise<uint32_t, uint32_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(signed_float(in.word));
  }
};

struct SignedFloat64 : Elementwise<uint64_t, uint64_t> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(signed_double(in.word));
  }
};

}  // namespace keyrng::KEYRNG_TARGET
