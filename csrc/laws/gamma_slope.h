// How a gamma draw moves with its shape. Twin of keyrng/numerics/gamma_slope.py, which explains the
// three expansions. Here their recurrences are multiplied through by their denominators, since a
// division in each step would cost more than all the rest.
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

// The derivative in a of `relative_log`, which is log(x / max(a, 1)) and not -inf.
template <class F, class T = Real<F>>
KEYRNG_INLINE F relative_log_slope(F a, F x, F relative_log) {
  const MaskOf<F> is_central = (a >= kAsymptoticShape) & (absolute(relative_log) < 1);
  const F inverse_a = 1 / a;
  F slope = {};
  if (any(!is_central)) {
    const MaskOf<F> is_high = (x >= a + 2) & !is_central;
    const Series<F> low = series(a, x, a < 1 ? splat<F>(T(1)) : a, relative_log);
    slope = low.slope * inverse_a;
    if (any(is_high)) slope = is_high ? continued_fraction(a, x, low.gap + inverse_a) : slope;
    slope -= a < 1 ? F{} : inverse_a;
  }
  if (any(is_central)) {
    F central;
    if constexpr (sizeof(T) == 4) central = asymptotic(kSingleTable, inverse_a, relative_log);
    else central = asymptotic(kDoubleTable, inverse_a, relative_log);
    slope = is_central ? central : slope;
  }
  return slope > Format<T>::kLargest ? splat<F>(Format<T>::kLargest) : slope;
}

// These laws read no stream. Their parameters are a shape and a draw of it.
template <class T>
struct Stages : Staged<T, T, T> {
  static constexpr int kCost = sizeof(T);

  template <class F>
  struct Point {
    F a, scale, draw;
  };

  template <class F>
  static KEYRNG_INLINE Point<F> prepare(F a, F draw) {
    return {a, a < 1 ? splat<F>(T(1)) : a, draw};
  }
};

template <class T>
struct OfValue : Stages<T> {
  static constexpr const char* kName = "gamma_slope";

  template <class Output, class F, template <class> class Point>
  static KEYRNG_INLINE F finish(const Point<F>& at) {
    const F x = at.draw, ratio = x / at.scale;
    const F slope =
        mul_add(x, relative_log_slope(at.a, x, logarithm(ratio)), at.a < 1 ? F{} : ratio);
    return x == 0 ? F{} : at.a > Format<T>::kLargest ? splat<F>(T(1)) : slope;
  }
};

template <class T>
struct OfRelativeLog : Stages<T> {
  static constexpr const char* kName = "gamma_relative_log_slope";

  template <class Output, class F, template <class> class Point>
  static KEYRNG_INLINE F finish(const Point<F>& at) {
    // A draw's relative logarithm is far too small to overflow `exponential`.
    const F slope = relative_log_slope(at.a, at.scale * exponential(at.draw), at.draw);
    return at.draw < -Format<T>::kLargest ? F{} : slope;
  }
};

}  // namespace keyrng::KEYRNG_TARGET::gamma_slope
