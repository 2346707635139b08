// Functions of floats and doubles. Their errors are the largest in tools/elementary_errors.cc.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

template <class T>
struct Format;

template <>
struct Format<float> {
  using Signed = int32_t;
  static constexpr int kFractionBits = 23, kBias = 127;
  static constexpr int kAtanhTerms = 5, kExpDegree = 7;
  static constexpr float kSmallest = 0x1p-126f,
                         kLargest = 0x1.fffffep127f;  // of the normal numbers
};

template <>
struct Format<double> {
  using Signed = int64_t;
  static constexpr int kFractionBits = 52, kBias = 1023;
  static constexpr int kAtanhTerms = 10, kExpDegree = 13;
  static constexpr double kSmallest = 0x1p-1022, kLargest = 0x1.fffffffffffffp1023;
};

// float or double: the type of F's lanes.
template <class F>
using Real = std::conditional_t<std::is_same_v<F, LanesOf<float, F>>, float, double>;

// ln 2 in two terms, the first so short that its product with any exponent is exact.
constexpr double kLn2High = 0.693359375, kLn2Low = -2.1219444005469058e-4;

// Coefficients run from the highest degree down.
template <class F, class T, int kTerms>
KEYRNG_INLINE F polynomial(const T (&coefficients)[kTerms], F x) {
  F sum = splat<F>(coefficients[0]);
  KEYRNG_UNROLL
  for (int term = 1; term < kTerms; ++term) sum = mul_add(sum, x, splat<F>(coefficients[term]));
  return sum;
}

template <class F>
KEYRNG_INLINE F absolute(F x) {
  using Signed = typename Format<Real<F>>::Signed;
  return bit_cast<F>(view<Signed>(x) & Signed(std::make_unsigned_t<Signed>(-1) >> 1));
}

// Adding this rounds a small number to a whole one, and leaves that integer in the low bits.
template <class T>
constexpr T kRounder = T(3) * T(int64_t{1} << (Format<T>::kFractionBits - 1));

// (atanh(s) - s) / s^3 from s^2, for |s| <= 0.172. Error: 1.3 ULP.
template <class F>
KEYRNG_INLINE F atanh_excess(F square) {
  using T = Real<F>;
  F sum = splat<F>(T(1) / (2 * Format<T>::kAtanhTerms + 1));
  KEYRNG_UNROLL
  for (int k = Format<T>::kAtanhTerms - 1; k > 0; --k) {
    sum = mul_add(sum, square, splat<F>(T(1) / (2 * k + 1)));
  }
  return sum;
}

// For positive, normal, finite x. Error: 1.0 ULP.
template <class F>
KEYRNG_INLINE F logarithm(F x) {
  using T = Real<F>;
  using Signed = typename Format<T>::Signed;
  using Unsigned = std::make_unsigned_t<Signed>;
  constexpr int kShift = Format<T>::kFractionBits;
  // x = 2^exponent * m, with m within a factor sqrt(2) of 1.
  const auto bits = view<Unsigned>(x);
  const auto biased =
      (bits + (view<Unsigned>(T(1)) - view<Unsigned>(T(0.7071067811865476)))) >> kShift;
  const F m = bit_cast<F>(bits - ((biased - Format<T>::kBias) << kShift));
  const F exponent =
      bit_cast<F>(biased + view<Unsigned>(kRounder<T>)) - (kRounder<T> + Format<T>::kBias);
  // log(1 + f) = 2 atanh(s), and 2s = f - s f.
  const F f = m - T(1), s = f / (m + T(1)), square = s * s;
  const F correction = s * mul_add(square + square, atanh_excess(square), -f);
  const F small = f + mul_add(exponent, splat<F>(T(kLn2Low)), correction);
  return mul_add(exponent, splat<F>(T(kLn2High)), small);
}

// log(1 + x) where `shifted` holds, and log(x) elsewhere, for the price of one logarithm.
// Error in shifted lanes: 1.7 ULP on (-1, 1], and 2.3 ULP up to 8. Beyond that it grows with x.
template <class F, class Mask>
KEYRNG_INLINE F shifted_logarithm(F x, Mask shifted) {
  const F sum = x + Real<F>(1), rounded_away = x - (sum - Real<F>(1));
  return logarithm(shifted ? sum : x) + (shifted ? rounded_away : F{});
}

// For x <= 0. Results below the smallest normal number, and that of -inf, are 0. Error: 1.3 ULP.
template <class F>
KEYRNG_INLINE F exponential(F x) {
  using T = Real<F>;
  using Unsigned = std::make_unsigned_t<typename Format<T>::Signed>;
  const F rounded = mul_add(x, splat<F>(T(1.4426950408889634)), splat<F>(kRounder<T>));
  const F exponent = rounded - kRounder<T>;
  const F rest =
      mul_add(exponent, splat<F>(T(-kLn2Low)), mul_add(exponent, splat<F>(T(-kLn2High)), x));
  double coefficient = 1;
  KEYRNG_UNROLL
  for (int k = 2; k <= Format<T>::kExpDegree; ++k) coefficient /= k;
  F sum = splat<F>(T(coefficient));
  KEYRNG_UNROLL
  for (int k = Format<T>::kExpDegree; k > 0; --k) {
    coefficient *= k;
    sum = mul_add(sum, rest, splat<F>(T(coefficient)));
  }
  const auto scale = (view<Unsigned>(rounded) + Format<T>::kBias) << Format<T>::kFractionBits;
  return x > T((1 - Format<T>::kBias) * (kLn2High + kLn2Low)) ? sum * bit_cast<F>(scale) : F{};
}

}  // namespace keyrng::KEYRNG_TARGET
