// How a gamma draw moves with its shape. Twin of keyrng/_src/numerics/gamma_slope.py, which
// explains the three expansions. Here their recurrences are multiplied through by their
// denominators, since a division in each step would cost more than all the rest.
#pragma once

#include "laws/gamma_slope_tables.h"
#include "laws/staged.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET::gamma_slope {

constexpr int kAsymptoticShape = 10;

template <class T>
constexpr int kSeriesTerms = sizeof(T) == 4 ? 24 : 40;
template <class T>
constexpr int kFractionDepth = sizeof(T) == 4 ? 10 : 34;

template <class F>
struct Series {
  F slope, gap;  // D, and log x - digamma(a + 1)
};

// `log_ratio` is log(x / scale).
template <class F, class T = Real<F>>
KEYRNG_INLINE Series<F> series(F a, F x, F scale, F log_ratio) {
  constexpr int kTerms = kSeriesTerms<T>;
  constexpr T kDigammaTail[] = {T(1) / 252, T(-1) / 120, T(1) / 12};
  const F far = a + T(kTerms + 1), unit = 1 / far;
  const F tail = polynomial(kDigammaTail, unit * unit);
  const F far_gap =
      (log_ratio + logarithm(scale * unit)) + mul_add(tail, unit, splat<F>(T(0.5))) * unit;
  // Each factor a + n is taken in units of `far`, so that their product cannot overflow.
  const F a_in_units = a * unit, x_in_units = x * unit;
  F gap = far_gap, total = far_gap, product = unit;
  KEYRNG_UNROLL
  for (int n = kTerms; n > 0; --n) {
    const F factor = mul_add(splat<F>(T(n)), unit, a_in_units);
    gap = mul_add(gap, factor, product);
    total = mul_add(total, x_in_units, gap);
    product *= factor;
  }
  const F inverse = unit / product;
  return {-total * inverse, gap * inverse};
}

// Legendre's fraction as a ratio of two terms of one recurrence, each with its derivative in a.
template <class F, class T = Real<F>>
KEYRNG_INLINE F continued_fraction(F a, F x, F gap) {
  constexpr int kDepth = kFractionDepth<T>;
  const F excess = x - a;
  F top = excess + T(2 * kDepth + 1), bottom = splat<F>(T(1));
  F top_slope = splat<F>(T(-1)), bottom_slope = F{};
  KEYRNG_UNROLL
  for (int n = kDepth; n > 0; --n) {
    const F b = excess + T(2 * n - 1), c = mul_add(a, splat<F>(T(n)), splat<F>(T(-n * n)));
    const F rest = mul_add(c, bottom_slope, mul_add(splat<F>(T(n)), bottom, -top));
    const F next = mul_add(b, top, c * bottom), next_slope = mul_add(b, top_slope, rest);
    bottom = top;
    bottom_slope = top_slope;
    top = next;
    top_slope = next_slope;
  }
  const F inverse = 1 / top;
  return (mul_add(-top_slope, inverse, gap) * bottom + bottom_slope) * inverse;
}

// D - 1/a for large a.
template <class F, class T, int kOrders>
KEYRNG_INLINE F asymptotic(const T (&table)[kOrders][kOrders + 1], F inverse_a, F relative_log) {
  F sum = {};
  KEYRNG_UNROLL
  for (int order = kOrders - 1; order >= 0; --order) {
    F row = splat<F>(table[order][kOrders - order]);
    KEYRNG_UNROLL
    for (int power = kOrders - order - 1; power >= 0; --power) {
      row = mul_add(row, relative_log, splat<F>(table[order][power]));
    }
    sum = (sum + row) * inverse_a;
  }
  return sum;
}

// The derivative in a of log(x / max(a, 1)), but for the lanes that need the continued fraction.
template <class F>
struct Partial {
  F slope, gap;  // `gap` is what `high_slope` takes
  MaskOf<F> is_high;
};

template <class F, class T = Real<F>>
KEYRNG_INLINE Partial<F> slope_unless_high(F a, F x, F relative_log) {
  const MaskOf<F> is_central = (a >= kAsymptoticShape) & (absolute(relative_log) < 1);
  const F inverse_a = 1 / a;
  F slope = {}, gap = {};
  if (any(!is_central)) {
    const Series<F> low = series(a, x, a < 1 ? splat<F>(T(1)) : a, relative_log);
    slope = low.slope * inverse_a - (a < 1 ? F{} : inverse_a);
    slope = slope > Format<T>::kLargest ? splat<F>(Format<T>::kLargest) : slope;
    gap = low.gap + inverse_a;
  }
  if (any(is_central)) {
    F central;
    if constexpr (sizeof(T) == 4) central = asymptotic(kSingleTable, inverse_a, relative_log);
    else central = asymptotic(kDoubleTable, inverse_a, relative_log);
    slope = is_central ? central : slope;
  }
  const MaskOf<F> is_high = (x >= a + 2) & !is_central;
  return {slope, gap, is_high};
}

template <class F>
KEYRNG_INLINE F high_slope(F a, F x, F gap) {
  return continued_fraction(a, x, gap) - (a < 1 ? F{} : 1 / a);
}

template <class F>
struct Point {
  F a, x, relative_log;
  F ratio;  // x / max(a, 1)
};

// These laws read no stream. Their parameters are a shape and a draw of it. Each has `result`,
// its value given the derivative of the relative logarithm.
template <class Law, class T>
struct Stages : Staged<T, T, T> {
  static constexpr int kCost = sizeof(T);

  template <class Output, class F>
  static KEYRNG_INLINE F finish(const Point<F>& at) {
    const Partial<F> partial = slope_unless_high(at.a, at.x, at.relative_log);
    F slope = partial.slope;
    if (any(partial.is_high)) slope = partial.is_high ? high_slope(at.a, at.x, partial.gap) : slope;
    return Law::result(at, slope);
  }
};

template <class T>
struct OfValue : Stages<OfValue<T>, T> {
  static constexpr const char* kName = "gamma_slope";

  template <class F>
  static KEYRNG_INLINE Point<F> prepare(F a, F x) {
    const F ratio = x / (a < 1 ? splat<F>(T(1)) : a);
    return {a, x, logarithm(ratio), ratio};
  }

  template <class F>
  static KEYRNG_INLINE F result(const Point<F>& at, F slope) {
    const F of_value = mul_add(at.x, slope, at.a < 1 ? F{} : at.ratio);
    return at.x == 0 ? F{} : at.a > Format<T>::kLargest ? splat<F>(T(1)) : of_value;
  }
};

template <class T>
struct OfRelativeLog : Stages<OfRelativeLog<T>, T> {
  static constexpr const char* kName = "gamma_relative_log_slope";

  // A draw's relative logarithm is far too small to overflow `exponential`.
  template <class F>
  static KEYRNG_INLINE Point<F> prepare(F a, F relative_log) {
    const F ratio = exponential(relative_log);
    return {a, a < 1 ? ratio : a * ratio, relative_log, ratio};
  }

  template <class F>
  static KEYRNG_INLINE F result(const Point<F>& at, F slope) {
    return at.relative_log < -Format<T>::kLargest ? F{} : slope;
  }
};

}  // namespace keyrng::KEYRNG_TARGET::gamma_slope
