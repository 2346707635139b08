// The laws of integers: bits, bernoulli and randint. Twin of keyrng/_src/laws/integers.py.
#pragma once

#include "laws/law.h"

namespace keyrng::KEYRNG_TARGET {

template <class Output>
struct Bits : Elementwise<std::conditional_t<sizeof(Output) == 8, uint64_t, uint32_t>, Output> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return in.word;
  }
};

// The parameter is floor(p * 2^32), or the largest word for certainty.
struct Bernoulli : Elementwise<uint32_t, uint8_t, 1> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    const W word = in.word < 0xfffffffeu ? in.word : splat<W>(0xfffffffeu);
    return word < in.parameter[0] ? splat<W>(1u) : W{};
  }
};

// The parameters are the lowest value, and the highest less the lowest. The result is the lowest
// plus floor(x * count), where x is a 64-bit fraction.
template <class Output>
struct RandInt : Elementwise<uint64_t, Output, 2> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    // The count may be 2^32, so multiply by one less and add x.
    const W last = in.parameter[1], high = in.word >> 32;
    const W carry = (mul_low_words(in.word, last) + (in.word & 0xffffffffu)) >> 32;
    return in.parameter[0] + ((mul_low_words(high, last) + high + carry) >> 32);
  }
};

// a * b + c + d, which always fits in 128 bits.
template <class W>
KEYRNG_INLINE Halves<W> mul_add_wide(W a, W b, W c, W d) {
  constexpr uint64_t kLow = 0xffffffff;
  const W bottom = mul_low_words(a, b) + (c & kLow) + (d & kLow);
  const W left = mul_low_words(a >> 32, b) + (bottom >> 32) + (c >> 32);
  const W right = mul_low_words(a, b >> 32) + (left & kLow) + (d >> 32);
  return {mul_low_words(a >> 32, b >> 32) + (left >> 32) + (right >> 32),
          (right << 32) | (bottom & kLow)};
}

// The same with a 128-bit fraction.
template <>
struct RandInt<uint64_t> : Elementwise<uint64_t, uint64_t, 2, true> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    const W last = in.parameter[1];
    const W carry = mul_add_wide(in.extra, last, in.extra, W{}).high;
    return in.parameter[0] + mul_add_wide(in.word, last, in.word, carry).high;
  }
};

}  // namespace keyrng::KEYRNG_TARGET
