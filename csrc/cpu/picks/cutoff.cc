// The least logit of each row that top-k, top-p and min-p keep. Twin of
// keyrng/_src/picks/cutoff.py.
//
// The definition bisects; this finds the same value by quickselect with several pivots.
#include "cpu/picks/selection.h"
#include "cpu/picks/weighing.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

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

// top + gap, or the next float up if rounding would let in a logit that is plainly too low.
template <class T>
T least_within(T top, Truncation<T> rule) {
  using Signed = typename Format<T>::Signed;
  const T sum = top + rule.gap;
  if (!((rule.gap - (sum - top)) * rule.scale > T(0x1p-16))) return sum;
  return bit_cast<T>(Signed(bit_cast<Signed>(sum) + (sum < 0 ? -1 : 1)));
}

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
      const ScaledGap gap(splat<Vector<T>>(top), splat<Vector<T>>(rule.scale));
      floor = select(
          left, scratch, [=](Vector<T> x) { return relative_weight(gap(x)); },
          [=](double total) { return total * rule.dropped; });
    }
  }
  return rule.gap > -kInfinity<T> ? greater(floor, least_within(top, rule)) : floor;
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
