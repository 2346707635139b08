// The truncated normal, by inversion. Twin of keyrng/_src/laws/truncated.py, which explains the
// method.
#pragma once

#include "laws/exponential.h"
#include "laws/normal.h"
#include "laws/staged.h"
#include "laws/truncated_tables.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET::truncated {

// The normal's density over its upper tail, less x, for x >= 0.
template <class F>
KEYRNG_INLINE F hazard_excess(F x) {
  using T = Real<F>;
  const F y = T(4) / (T(4) + x);
  if constexpr (sizeof(T) == 4) return y * polynomial(kSingleExcess, y - T(0.5));
  else return y * polynomial(kDoubleExcess, y - T(0.5));
}

// What depends on the bounds alone. Chances are in units of the tail beyond the anchor.
template <class F>
struct Interval {
  F lower, upper, anchor, anchor_excess, lower_tail, upper_tail, mass;
  F first, last;  // the extremes that may be returned; `last` is NaN for invalid bounds
};

template <class F>
KEYRNG_INLINE F made_finite(F bound) {
  const F limit = splat<F>(Format<Real<F>>::kLargest / 4);
  return bound < -limit ? -limit : bound > limit ? limit : bound;
}

template <class F>
KEYRNG_INLINE F tail_beyond(F x, F anchor, F anchor_hazard) {
  const F density = anchor_hazard * exponential((anchor - x) * (anchor + x) * Real<F>(0.5));
  return density / (x + hazard_excess(x));
}

// The largest number that is below the bound, and is not flushed to zero.
template <class F>
KEYRNG_INLINE F next_below(F bound) {
  using Unsigned = std::make_unsigned_t<typename Format<Real<F>>::Signed>;
  const auto bits = view<Unsigned>(bound);
  const F next = bound > 0 ? bit_cast<F>(bits - 1) : bit_cast<F>(bits + 1);
  const F unflushed = bound - Format<Real<F>>::kSmallest;
  return next < unflushed ? next : unflushed;
}

template <class F>
KEYRNG_INLINE Interval<F> interval_between(F lower, F upper) {
  constexpr Real<F> kLargest = Format<Real<F>>::kLargest;
  const auto is_valid = (lower <= upper) & (lower <= kLargest) & (upper >= -kLargest);
  const F above = -next_below(-lower), below = next_below(upper);
  const F first = above <= below ? above : lower;
  const F last = is_valid ? (above <= below ? below : upper) : splat<F>(Real<F>(__builtin_nan("")));

  lower = made_finite(lower);
  upper = made_finite(upper);
  const F anchor = lower > 0 ? lower : upper < 0 ? -upper : F{};
  const F excess = hazard_excess(anchor);
  const F low = tail_beyond(absolute(lower), anchor, anchor + excess);
  const F high = tail_beyond(absolute(upper), anchor, anchor + excess);
  const auto spans_zero = (lower < 0) & (upper > 0);
  const F mass = spans_zero ? (1 - low) + (1 - high) : absolute(low - high);
  return {lower, upper, anchor, excess, low, high, mass, first, last};
}

// A draw on its way from a signed uniform to a value. The steps are apart so that a processor can
// run each over many draws: together they form a chain too long for it to overlap.
template <class F>
struct Draw {
  F signed_unit;

  KEYRNG_INLINE F below() const { return signed_unit > 0 ? signed_unit : 1 + signed_unit; }
  KEYRNG_INLINE F above() const { return signed_unit > 0 ? 1 - signed_unit : -signed_unit; }

  KEYRNG_INLINE F tail_if_negative(const Interval<F>& in) const {
    return mul_add(below(), in.mass, in.lower_tail);
  }

  KEYRNG_INLINE F tail_if_positive(const Interval<F>& in) const {
    return mul_add(above(), in.mass, in.upper_tail);
  }

  KEYRNG_INLINE F tail(const Interval<F>& in) const {
    const F negative = tail_if_negative(in), positive = tail_if_positive(in);
    return negative < positive ? negative : positive;
  }

  KEYRNG_INLINE F value(F distance, const Interval<F>& in) const {
    const F exact = quantile(distance, in), raised = exact > in.first ? exact : in.first;
    return raised < in.last ? raised : in.last;
  }

  // Rounding may put this just outside the interval.
  KEYRNG_INLINE F quantile(F distance, const Interval<F>& in) const {
    using T = Real<F>;
    const F size = in.anchor + distance;
    const auto is_negative =
        (in.upper <= 0) | ((in.lower < 0) & (tail_if_negative(in) < tail_if_positive(in)));
    const F wide = is_negative ? -size : size;

    constexpr T kNarrow = sizeof(T) == 4 ? 0x1p-5 : 0x1p-13;
    const F width = in.upper - in.lower, tilt = width * (in.lower + width * T(0.5));
    const auto is_narrow = (width <= kNarrow) & (absolute(tilt) <= kNarrow);
    if (!any(is_narrow)) return wide;
    const F bend = (above() - below()) * (tilt * tilt + width * width / 2) / 6 - tilt / 2;
    const F end = signed_unit > 0 ? in.lower : in.upper;
    return is_narrow ? end + width * (signed_unit + below() * above() * bend) : wide;
  }
};

// The distance from the anchor at which the depth is reached, within 1 %.
template <class F>
KEYRNG_INLINE F rough_distance(F depth, const Interval<F>& in) {
  using T = Real<F>;
  const F rate = in.anchor + in.anchor_excess;
  const F curvature =
      1 - (1 - rate * in.anchor_excess) * (T(4.3) + T(0.27) * depth) / (T(4.3) + depth);
  return 2 * depth / (rate + square_root(rate * rate + 2 * curvature * depth));
}

template <class T>
constexpr int kHalleySteps = sizeof(T) == 4 ? 1 : 2;

template <class F>
KEYRNG_INLINE F halley_step(F distance, F excess, F depth, const Interval<F>& in) {
  const F half = splat<F>(Real<F>(0.5)), slope = in.anchor + distance + excess;
  const F miss = mul_add(distance, mul_add(distance, half, in.anchor),
                         logarithm(slope / (in.anchor + in.anchor_excess))) -
                 depth;
  return distance - miss / (slope - miss * excess * half);
}

// The distance from the anchor at which the tail is reached, for any interval.
template <class F>
KEYRNG_INLINE F solved_distance(F tail, const Interval<F>& in) {
  const F depth = -logarithm(tail);
  F distance = rough_distance(depth, in);
  for (int step = 0; step < kHalleySteps<Real<F>>; ++step) {
    distance = halley_step(distance, hazard_excess(in.anchor + distance), depth, in);
  }
  return distance;
}

// A shortcut that the jnp form does without. Where the anchor is 0, the distance is the normal's
// own quantile, and the polynomials of laws/normal.h give it for all but the least tails.
template <class T>
constexpr T kLeastTabledTail = sizeof(T) == 4 ? 0x1p-24 : 0x1p-53;

template <class F>
KEYRNG_INLINE MaskOf<F> is_tabled(F tail, F anchor) {
  return (anchor == 0) & (tail >= kLeastTabledTail<Real<F>>);
}

// Any tail, even NaN, stays within the tables.
template <class F, class T = Real<F>>
KEYRNG_INLINE F tabled_distance(F tail) {
  const F least = splat<F>(kLeastTabledTail<T>), most = splat<F>(1 - kLeastTabledTail<T>);
  const F raised = tail > least ? tail : least, held = raised < most ? raised : most;
  if constexpr (sizeof(T) == 4) {
    const F gap = held * 0x1p31f;
    return (0x1p31f - gap) * quantile_ratio(gap);
  } else {
    const F depth = -logarithm(held * (2 - held));
    F ratio = polynomial(kCentrePolynomial, depth - 3.125);
    if (any(depth > 6.25)) {
      ratio = depth > 6.25 ? polynomial(kTailPolynomial, square_root(depth) - 4.25) : ratio;
    }
    return (1 - held) * ratio;
  }
}

// The value of the law on the whole line: a normal with the whole word in its tails.
template <class F, class T = Real<F>>
KEYRNG_INLINE F long_normal(F signed_unit) {
  const F tail = 2 * absolute(signed_unit);
  F size = tabled_distance(tail);
  if (__builtin_expect(any(tail < kLeastTabledTail<T>), 0)) {
    Interval<F> line = {};
    line.anchor_excess = hazard_excess(F{});
    size = tail < kLeastTabledTail<T> ? solved_distance(tail, line) : size;
  }
  return signed_unit > 0 ? -size : size;
}

}  // namespace keyrng::KEYRNG_TARGET::truncated

namespace keyrng::KEYRNG_TARGET {

// The parameters are the lower and the upper bound.
template <class T>
struct TruncatedNormal : Staged<T, T, T> {
  static constexpr const char* kName = "truncated_normal";
  static constexpr int kCost = sizeof(T) == 4 ? 3 : 8;
  using Reads = Types<OwnStream<sizeof(T) == 4 ? Form::kWord : Form::kWide>>;

  template <class F>
  static KEYRNG_INLINE truncated::Interval<F> prepare(F lower, F upper) {
    return truncated::interval_between(lower, upper);
  }

  template <class Output, class F, class W>
  static KEYRNG_INLINE F finish(const truncated::Interval<F>& in, W word) {
    const truncated::Draw<F> draw = {signed_unit<T>(word)};
    const F tail = draw.tail(in);
    const auto is_tabled = truncated::is_tabled(tail, in.anchor);
    F distance = truncated::tabled_distance(tail);
    if (any(!is_tabled)) distance = is_tabled ? distance : truncated::solved_distance(tail, in);
    return draw.value(distance, in);
  }
};

}  // namespace keyrng::KEYRNG_TARGET
