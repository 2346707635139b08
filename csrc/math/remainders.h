// What is left of exp, log and log factorials beyond their leading terms, without cancelling.
// Twin of keyrng/_src/numerics/remainders.py.
#pragma once

#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

template <class F>
KEYRNG_INLINE F smaller(F a, F b) {
  return a < b ? a : b;
}

template <class F>
KEYRNG_INLINE F larger(F a, F b) {
  return a > b ? a : b;
}

// A function's value, and the distance of that from its tangent.
template <class F>
struct Remainders {
  F value, beyond_tangent;
};

// The polynomial with the coefficients `term(0)`, `term(1)` and so on. Its even and odd terms are
// summed apart, since these laws wait on long chains of operations.
template <int kTerms, class F, class Term>
KEYRNG_INLINE F paired_polynomial(F x, Term term) {
  using T = Real<F>;
  static_assert(kTerms % 2 == 0);
  const F square = x * x;
  F even = splat<F>(T(term(kTerms - 2))), odd = splat<F>(T(term(kTerms - 1)));
  KEYRNG_UNROLL
  for (int k = kTerms - 4; k >= 0; k -= 2) {
    even = mul_add(even, square, splat<F>(T(term(k))));
    odd = mul_add(odd, square, splat<F>(T(term(k + 1))));
  }
  return mul_add(odd, x, even);
}

// exp(x) - 1, and exp(x) - 1 - x, for an x that does not overflow.
template <class F>
KEYRNG_INLINE Remainders<F> exp_remainders(F x) {
  using T = Real<F>;
  using Unsigned = std::make_unsigned_t<typename Format<T>::Signed>;
  // As in `exponential`, x is exponent * log(2) + rest, so that one series serves everywhere.
  const F held = larger(x, splat<F>(T(-80)));
  const F rounded = mul_add(held, splat<F>(T(1.4426950408889634)), splat<F>(kRounder<T>));
  const F exponent = rounded - kRounder<T>;
  const F rest =
      mul_add(exponent, splat<F>(T(-kLn2Low)), mul_add(exponent, splat<F>(T(-kLn2High)), held));
  const F scale =
      bit_cast<F>((view<Unsigned>(rounded) + Format<T>::kBias) << Format<T>::kFractionBits);
  const F series =
      paired_polynomial < sizeof(T) == 8 ? 12 : 6 > (rest, [](int k) {
                                                  double coefficient = 1;
                                                  KEYRNG_UNROLL
                                                  for (int factor = 2; factor <= k + 2; ++factor)
                                                    coefficient /= factor;
                                                  return coefficient;
                                                });
  const F linear = mul_add(scale, rest, scale - T(1)), square = scale * (rest * rest);
  return {mul_add(square, series, linear), mul_add(square, series, linear - x)};
}

// log(ratio), and excess - log(ratio), given excess = ratio - 1. The ratio is positive and normal.
template <class F>
KEYRNG_INLINE Remainders<F> log_remainders(F ratio, F excess) {
  using T = Real<F>;
  using Unsigned = std::make_unsigned_t<typename Format<T>::Signed>;
  constexpr int kShift = Format<T>::kFractionBits;
  // As in `logarithm`, the ratio is 2^exponent (1 + f), so that one series serves everywhere.
  const auto bits = view<Unsigned>(ratio);
  const auto biased =
      (bits + (view<Unsigned>(T(1)) - view<Unsigned>(T(0.7071067811865476)))) >> kShift;
  const F exponent =
      bit_cast<F>(biased + view<Unsigned>(kRounder<T>)) - (kRounder<T> + Format<T>::kBias);
  const F reduced = bit_cast<F>(bits - ((biased - Format<T>::kBias) << kShift));
  const F f = exponent == T(0) ? excess : reduced - T(1);
  const F s = f / (T(2) + f), square = s * s;
  const F series = s * mul_add(T(-2) * square, atanh_excess(square), f);
  const F doublings = exponent * T(kLn2High + kLn2Low);
  return {(f - series) + doublings, series + ((excess - f) - doublings)};
}

template <class F>
KEYRNG_INLINE F log_one_plus(F x) {
  return log_remainders(Real<F>(1) + x, x).value;
}

// log(sqrt(2 pi) (middle / e)^middle / (middle - 1/2)!), within 1e-7 from 1/2 on.
template <class F>
KEYRNG_INLINE F stirling_remainder(F middle) {
  const F x = smaller(middle, splat<F>(0x1p20f));
  const F top = mul_add(x + 0.96968f, x, splat<F>(0.44507f));
  return top / mul_add(mul_add(splat<F>(24.0f), top, splat<F>(1.38605f)), x, splat<F>(1.45304f));
}

}  // namespace keyrng::KEYRNG_TARGET
