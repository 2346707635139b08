// How logits and weights become the leaves of a tree of sums. Twin of
// keyrng/_src/picks/weighing.py.
//
// Each lane may belong to another row. A weighing is built from `extreme`, which reduces the rows
// by the operation that it is given, and from the rows' scales and floors.
#pragma once

#include "cpu/picks/scores.h"

namespace keyrng::KEYRNG_TARGET::picks {

// (logit - top) * scale. The difference comes first, so that large logits keep their spacing. Under
// a small scale both terms are halved, since their difference could overflow.
template <class V>
struct ScaledGap {
  using T = Real<V>;

  KEYRNG_INLINE ScaledGap(V top, V scale)
      : half(scale < T(1) ? splat<V>(T(0.5)) : T(1)), offset(-top * half), rate(scale / half) {}

  KEYRNG_INLINE V operator()(V logits) const { return mul_add(logits, half, offset) * rate; }

  V half, offset, rate;
};

// The scales (0) or floors (1) of `rows` rows from `first` on. The last fills any further lanes.
template <class T>
KEYRNG_INLINE Vector<T> scaling_of(const RowJob& job, int which, int64_t first, int64_t rows = 1) {
  const T* values = static_cast<const T*>(job.scaling[which]);
  if (!values) return splat<Vector<T>>(which == 0 ? T(1) : -kInfinity<T>);
  if (job.is_scaling_shared[which]) return splat<Vector<T>>(*values);
  return rows <= 1 ? splat<Vector<T>>(values[first]) : load_scores(values + first, rows);
}

template <class S>
struct ByLogits {
  using T = RealFor<S>;
  using V = Vector<T>;

  template <class Extreme>
  KEYRNG_INLINE ByLogits(Extreme extreme, V scales, V floors)
      : top(extreme(LargerLogit{})), scale(scales), floor(floors), gap(top, scale) {}

  KEYRNG_INLINE V operator()(V logits) const {
    return logits < floor ? V{} : relative_weight(gap(logits));
  }

  // Calls `run` with the quickest function that weighs one row as this does.
  template <class Run>
  KEYRNG_INLINE void with_quickest(Run run) const {
    if (scale[0] != 1 || floor[0] != -kInfinity<T> || top[0] == kInfinity<T>) return run(*this);
    run([top = top](V logits) __attribute__((always_inline)) { return exp_of_gap(logits - top); });
  }

  KEYRNG_INLINE MaskOf<V> is_valid(V /*total*/, bool /*is_lenient*/) const {
    return (top > -kInfinity<T>)&(scale > 0) & (floor <= top);
  }
  KEYRNG_INLINE MaskOf<V> is_greedy() const { return scale == kInfinity<T>; }

  V top, scale, floor;
  ScaledGap<V> gap;
};

// Weights are compared as integers, since XLA's threads read subnormal floats as 0. The largest
// signed one is the largest weight, and the largest unsigned one is the most negative, if any is.
template <class Integer>
struct LargerBits {
  template <class V>
  KEYRNG_INLINE V operator()(V a, V b) const {
    return V(greater(view<Integer>(a), view<Integer>(b)));
  }
};

template <class S>
struct ByWeights {
  using T = RealFor<S>;
  using V = Vector<T>;
  using Signed = typename Format<T>::Signed;

  // The share of the total by which rounding may have made a weight negative.
  static constexpr T kRounding = std::is_same_v<S, BFloat16>  ? 0x1p-6
                                 : std::is_same_v<S, Float16> ? 0x1p-9
                                                              : 0x1p-19;

  template <class Extreme>
  KEYRNG_INLINE ByWeights(Extreme extreme, V /*scales*/, V /*floors*/)
      : top(extreme(LargerBits<Signed>{})) {
    const V least = extreme(LargerBits<std::make_unsigned_t<Signed>>{});
    is_tiny = top < T(0x1p-64);
    factor = is_tiny ? splat<V>(T(0x1p64)) : top > T(0x1p64) ? splat<V>(T(0x1p-64)) : T(1);
    reciprocal = T(1) / rescaled(top);
    deficit = view<Signed>(least) < 0 ? rescaled(absolute(least)) * reciprocal : V{};
  }

  KEYRNG_INLINE V operator()(V weights) const {
    return view<Signed>(weights) > 0 ? rescaled(weights) * reciprocal : V{};
  }

  template <class Run>
  KEYRNG_INLINE void with_quickest(Run run) const {
    run(*this);
  }

  // A lenient job takes every negative weight for 0. A NaN fails either way.
  KEYRNG_INLINE MaskOf<V> is_valid(V total, bool is_lenient) const {
    const V allowed =
        is_lenient ? splat<V>(kInfinity<T>) : lesser(total * kRounding, splat<V>(T(0.25)));
    return (view<Signed>(top) > 0) & (top < kInfinity<T>)&(deficit <= allowed);
  }
  KEYRNG_INLINE MaskOf<V> is_greedy() const { return MaskOf<V>{}; }

  // An exact product with the power of two that brings the row into the range of normal floats.
  KEYRNG_INLINE V rescaled(V weights) const {
    constexpr T kLifted = Format<T>::kSmallest * T(0x1p64);
    const V subnormal = V(view<Signed>(weights) | view<Signed>(kLifted)) - kLifted;
    return (is_tiny & (weights < Format<T>::kSmallest)) ? subnormal : weights * factor;
  }

  V top, factor, reciprocal, deficit;
  MaskOf<V> is_tiny;
};

}  // namespace keyrng::KEYRNG_TARGET::picks
