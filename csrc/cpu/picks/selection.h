// Quickselect with several pivots, by count or by mass.
#pragma once

#include "cpu/picks/scores.h"
#include "math/scramble.h"

namespace keyrng::KEYRNG_TARGET::picks {

// Values in memory that has room for a vector of NaN after them, which no comparison selects.
template <class T>
struct Candidates {
  using V = Vector<T>;

  KEYRNG_INLINE void append(V lanes, MaskOf<V> condition) {
    if constexpr (sizeof(T) == 4) {
      if (kLanes < 8 && !any(condition)) return;
      count += store_where(reinterpret_cast<uint32_t*>(values + count), U32(lanes), condition);
    } else {
      for (int lane = 0; lane < kLanesIn<V>; ++lane) {
        values[count] = lanes[lane];
        count -= condition[lane];
      }
    }
  }

  Candidates& padded() {
    store(values + count, splat<V>(T(__builtin_nan(""))));
    return *this;
  }

  T* values;
  int64_t count = 0;
};

template <class V>
KEYRNG_INLINE double sum_of_lanes(const V& lanes) {
  double sum = 0;
  for (int lane = 0; lane < kLanesIn<V>; ++lane) sum += lanes[lane];
  return sum;
}

constexpr int kPivots = 5;

// Some of the values, in rising order. Hashed places keep any pattern in a row from mattering.
template <class T>
void choose_pivots(Candidates<T> from, T (&pivots)[kPivots]) {
  for (uint32_t chosen = 0; chosen < kPivots; ++chosen) {
    const uint32_t hash = scramble(uint32_t(from.count) * kPivots + chosen);
    T pivot = from.values[from.count <= kPivots ? chosen % from.count : hash * from.count >> 32];
    for (uint32_t i = 0; i < chosen; ++i) {
      const T other = pivots[i];
      pivots[i] = lesser(other, pivot);
      pivot = greater(other, pivot);
    }
    pivots[chosen] = pivot;
  }
}

// The mass below each pivot, and then that of all values.
template <class T, class Weigh>
void measure(Candidates<T> from, const T (&pivots)[kPivots], const Weigh weigh,
             double (&masses)[kPivots + 1]) {
  using V = Vector<T>;
  // Each lane adds this many weights before its sum moves on to double precision.
  constexpr int64_t kBlock = 32 * kLanesIn<V>;
  using Doubles = LanesOf<double, V>;
  Doubles totals[kPivots + 1] = {};
  for (int64_t first = 0; first < from.count; first += kBlock) {
    V sums[kPivots + 1] = {};
    for (int64_t i = first; i < lesser(first + kBlock, from.count); i += kLanesIn<V>) {
      const V values = load<V>(from.values + i), weights = weigh(values);
      KEYRNG_UNROLL
      for (int p = 0; p < kPivots; ++p) sums[p] = values < pivots[p] ? sums[p] + weights : sums[p];
      sums[kPivots] = values == values ? sums[kPivots] + weights : sums[kPivots];
    }
    KEYRNG_UNROLL
    for (int p = 0; p <= kPivots; ++p) totals[p] += __builtin_convertvector(sums[p], Doubles);
  }
  for (int p = 0; p <= kPivots; ++p) masses[p] = sum_of_lanes(totals[p]);
}

// The largest of the values, all above -inf, below which lies a mass of `allowance(total)` at most.
template <class T, class Weigh, class Allowance>
T select(Candidates<T> left, T* scratch, Weigh weigh, Allowance allowance) {
  using V = Vector<T>;
  T best = -kInfinity<T>;
  double allowed = 0;
  for (bool is_first = true; left.count && allowed >= 0; is_first = false) {
    T pivots[kPivots];
    double masses[kPivots + 1];
    choose_pivots(left, pivots);
    measure(left, pivots, weigh, masses);
    if (is_first) allowed = allowance(masses[kPivots]);
    int passed = 0;
    while (passed < kPivots && masses[passed] <= allowed) ++passed;
    if (passed) best = pivots[passed - 1];

    // What lies strictly between the best value and the next pivot is still in question.
    const V limit = splat<V>(passed < kPivots ? pivots[passed] : T(__builtin_nan("")));
    Candidates<T> between{scratch};
    MaskOf<V> ties{};
    for (int64_t i = 0; i < left.count; i += kLanesIn<V>) {
      const V values = load<V>(left.values + i);
      ties -= values == best;
      between.append(values, (values > best) & ~(values >= limit));
    }
    if (passed) allowed -= masses[passed - 1] + sum_of_lanes(ties) * weigh(splat<V>(best))[0];
    left = between.padded();
  }
  return best;
}

template <class T>
T kth_largest(Candidates<T> values, int64_t k, T* scratch) {
  if (values.count <= k) return -kInfinity<T>;
  return select(
      values, scratch, [](Vector<T>) { return splat<Vector<T>>(T(1)); },
      [k](double count) { return count - k; });
}

// The scores that are at least `floor`, without those of -inf. `target` may be `scores`.
template <class S, class T = RealFor<S>>
Candidates<T> collect(const S* scores, int64_t count, T floor, bool are_few, T* target) {
  constexpr int kStep = kLanesFor<S>;
  floor = greater(floor, -Format<T>::kLargest);
  Candidates<T> kept{target};
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    const Vector<T> values = load_scores(scores + i);
    if (!are_few || any(values >= floor)) kept.append(values, values >= floor);
  }
  if (i < count) {
    const Vector<T> values = load_scores(scores + i, count - i);
    for (int lane = 0; lane < count - i; ++lane) {
      if (values[lane] >= floor) kept.values[kept.count++] = values[lane];
    }
  }
  return kept.padded();
}

}  // namespace keyrng::KEYRNG_TARGET::picks
