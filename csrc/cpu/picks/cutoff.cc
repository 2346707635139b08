// The least logit of each row that top-k, top-p and min-p keep. Twin of
// keyrng/_src/picks/cutoff.py.
//
// The definition bisects; this finds the same value by quickselect with several pivots.
#include "cpu/picks/scores.h"
#include "math/scramble.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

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

// Cuts a row into about 4k groups, and writes the largest logit of each. The k-th largest of those
// is a floor that keeps the k largest logits of the row, and seldom many more.
template <class S, class T = RealFor<S>>
int64_t group_maxima(const S* scores, int64_t length, int64_t k, T* maxima) {
  constexpr int kStep = kLanesFor<S>;
  const int64_t span = length / (divide_up(4 * k, kStep) * kStep) / 2 * 2 * kStep;
  const LargerLogit larger;
  int64_t count = 0, first = 0;
  for (; first + span <= length; first += span, count += kStep) {
    Vector<T> even = load_scores(scores + first), odd = load_scores(scores + first + kStep);
    for (int64_t i = first + 2 * kStep; i < first + span; i += 2 * kStep) {
      even = larger(even, load_scores(scores + i));
      odd = larger(odd, load_scores(scores + i + kStep));
    }
    store(maxima + count, larger(even, odd));
  }
  if (first < length) maxima[count++] = extreme_of<LargerLogit>(scores + first, length - first)[0];
  return count;
}

template <class T>
struct Truncation {
  T scale;
  int64_t k;
  T dropped, gap;
};

template <class S, class T = RealFor<S>>
T cutoff_of(const RowJob& job, const S* scores, Truncation<T> rule, T* kept, T* scratch) {
  const bool has_k = rule.k > 0 && rule.k < job.length;
  const bool is_grouped = has_k && job.length >= 32 * (rule.k + kLanes);
  const int64_t groups = is_grouped ? group_maxima(scores, job.length, rule.k, kept) : 0;
  const T top = is_grouped ? extreme_of<LargerLogit>(kept, groups)[0]
                           : extreme_of_row<LargerLogit>(job, scores)[0];
  if (!(top > -kInfinity<T>)) return top;

  T floor = -kInfinity<T>;
  if (is_grouped) floor = kth_largest(collect(kept, groups, floor, false, kept), rule.k, scratch);
  if (has_k || rule.dropped > 0) {
    Candidates<T> left = collect(scores, job.length, floor, is_grouped, kept);
    if (has_k) floor = greater(floor, kth_largest(left, rule.k, scratch));
    if (rule.dropped > 0) {
      if (has_k) left = collect(kept, left.count, floor, false, kept);
      floor = select(
          left, scratch, [=](Vector<T> x) { return relative_weight((x - top) * rule.scale); },
          [=](double total) { return total * rule.dropped; });
    }
  }
  return rule.gap > -kInfinity<T> ? greater(floor, top + rule.gap) : floor;
}

template <class S, class T = RealFor<S>>
void find(const RowJob& job, const S* scores) {
  share(job, job.rows, job.rows * (job.length + 256), [&](int64_t first, int64_t end) {
    const Scratch<T> kept(job, job.length), scratch(job, job.length);
    if (!kept || !scratch) return;
    for (int64_t row = first; row < end; ++row) {
      const Truncation<T> rule{*operand_of<T>(job, 0, row), *operand_of<int32_t>(job, 1, row),
                               *operand_of<T>(job, 2, row), *operand_of<T>(job, 3, row)};
      static_cast<T*>(job.output)[row] =
          cutoff_of<S, T>(job, scores + row * job.length, rule, kept, scratch);
    }
  });
}

}  // namespace
}  // namespace picks

void find_cutoffs(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::find(job, scores); });
}

}  // namespace keyrng::KEYRNG_TARGET
