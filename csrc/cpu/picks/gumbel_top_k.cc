// Draws without replacement: the largest logits after adding Gumbel noise. Twin of
// keyrng/_src/picks/gumbel_top_k.py.
#include <algorithm>

#include "cpu/picks/selection.h"
#include "cpu/picks/weighing.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

// Further below the largest logit than this, rounding would swallow too much of the noise.
constexpr int kFar = -1024;

// Far entries follow all others, in the order of their unrounded sums with the noise.
template <class T>
struct Entry {
  T key, high, low;
  int32_t index;

  bool operator<(const Entry& other) const {
    if (key != other.key) return key > other.key;
    if (high != other.high) return high > other.high;
    return low != other.low ? low > other.low : index < other.index;
  }
};

template <class S>
class Ranker {
  using T = RealFor<S>;
  using V = Vector<T>;
  static constexpr int kStep = kLanesIn<V>;
  static constexpr int kFewPicks = 8;

 public:
  explicit Ranker(const RowJob& job)
      : length_(job.length),
        k_(job.width),
        groups_(
            lesser(divide_up(k_ <= kFewPicks ? 2 * k_ : 4 * k_, kStep), divide_up(length_, kStep)) *
            kStep),
        keys_(job, length_ + 2 * groups_ + 4 * kStep),
        entries_(job, length_) {}

  bool has_memory() const { return keys_ && entries_; }

  void rank(const S* logits, const ByLogits<S>& row, const T* noise, int32_t* picks) const {
    int64_t count = 0;
    if (row.is_valid(V{}, false)[0]) {
      T* const maxima = keys_ + divide_up(length_, kStep) * kStep;
      write_keys(logits, row, noise, maxima);
      count = collect_entries(logits, row, noise, floor_from(maxima));
      Entry<T>*const first = entries_, *const end = first + lesser(count, k_);
      if (count > 4 * kFewPicks && count > k_) std::nth_element(first, end, first + count);
      std::sort(first, count > 4 * kFewPicks ? end : first + count);
    }
    for (int64_t i = 0; i < k_; ++i) picks[i] = i < count ? entries_[i].index : -1;
  }

 private:
  // Entry i belongs to group i % groups_. Also writes the largest key of each group.
  void write_keys(const S* logits, const ByLogits<S> row, const T* noise, T* maxima) const {
    const V nothing = splat<V>(-kInfinity<T>);
    const bool is_greedy = row.is_greedy()[0];
    const int64_t length = length_, groups = groups_, whole = length / kStep * kStep;
    T* const keys = keys_;
    const auto key_of = [&](V x, V gumbel) __attribute__((always_inline)) {
      return x < row.floor ? nothing : is_greedy ? x : lesser(row.gap(x), V{}) + gumbel;
    };
    for (int64_t group = 0; group < groups; group += kStep) store(maxima + group, nothing);
    int64_t group = 0;
    const auto write = [&](int64_t i, V key) __attribute__((always_inline)) {
      store(keys + i, key);
      store(maxima + group, greater(key, load<V>(maxima + group)));
      group = group + kStep == groups ? 0 : group + kStep;
    };
    for (int64_t i = 0; i < whole; i += kStep)
      write(i, key_of(load_scores(logits + i), load<V>(noise + i)));
    if (const int64_t left = length - whole) {
      V key = key_of(load_scores(logits + whole, left), load_scores(noise + whole, left));
      for (int lane = left; lane < kStep; ++lane) key[lane] = -kInfinity<T>;
      write(whole, key);
    }
  }

  // A key that k entries reach, and seldom many more; or -inf.
  T floor_from(T* maxima) const {
    if (k_ > kFewPicks) {
      const auto finite = collect(maxima, groups_, -kInfinity<T>, false, maxima);
      return kth_largest(finite, k_, maxima + groups_ + kStep);
    }
    V floor = splat<V>(kInfinity<T>);
    for (int64_t found = 0; found < k_; ++found) {
      V next = splat<V>(-kInfinity<T>);
      for (int64_t group = 0; group < groups_; group += kStep) {
        const V keys = load<V>(maxima + group);
        next = keys < floor ? greater(keys, next) : next;
      }
      floor = across_lanes(next, [](V a, V b) { return greater(a, b); });
    }
    return floor[0];
  }

  int64_t collect_entries(const S* logits, const ByLogits<S>& row, const T* noise, T floor) const {
    const bool is_greedy = row.is_greedy()[0];
    if (floor < kFar && !is_greedy) floor = -kInfinity<T>;
    const T spread = lesser(greater(1 / row.scale[0], T(0x1p-100)), T(0x1p100));
    const T* const keys = keys_;
    Entry<T>* next = entries_;
    for (int64_t first = 0, length = length_; first < length; first += kStep) {
      constexpr int kWords = kLanes / kStep;
      for (uint32_t bits = lane_bits(I32(load<V>(keys + first) >= floor)); bits;) {
        const int64_t i = first + __builtin_ctz(bits) / kWords;
        for (int word = 0; word < kWords; ++word) bits &= bits - 1;
        if (i >= length) break;
        if (is_greedy ? keys[i] > -kInfinity<T> : keys[i] >= kFar) {
          *next++ = {keys[i], 0, 0, int32_t(i)};
        } else if (const T x = load_scores(logits + i, length - i)[0];
                   x > -kInfinity<T> && x >= row.floor[0]) {
          const T jitter = noise[i] * spread, high = x + jitter;
          *next++ = {-kInfinity<T>, high, (x - high) + jitter, int32_t(i)};
        }
      }
    }
    return next - entries_;
  }

  const int64_t length_, k_, groups_;
  const Scratch<T> keys_;
  const Scratch<Entry<T>> entries_;
};

template <class S, class T = RealFor<S>>
bool are_valid_weights(const RowJob& job, const S* weights) {
  using V = Vector<T>;
  const ByWeights<S> weigh(
      [&](auto combine) { return extreme_of_row<decltype(combine)>(job, weights); }, V{}, V{});
  // Only a negative weight is judged by the total.
  double total = 0;
  for (int64_t i = 0; weigh.deficit[0] > 0 && i < job.length; ++i) {
    total += weigh(load_scores(weights + i, 1))[0];
  }
  return weigh.is_valid(splat<V>(T(total)), false)[0];
}

template <class S, class IsValid, class T = RealFor<S>>
void rank_rows(const RowJob& job, const S* all_logits, IsValid is_valid) {
  const int64_t per_row = job.output_length / job.width, draws = job.rows * per_row;
  share(job, draws, draws * 2 * (job.length + 32 * job.width), [&](int64_t first, int64_t end) {
    const Ranker<S> ranker(job);
    if (!ranker.has_memory()) return;
    for (int64_t row = first / per_row, draw = first; draw < end; ++row) {
      const S* logits = all_logits + row * job.length;
      // A scale of 0 marks a row as invalid.
      const ByLogits<S> weighing([&](auto) { return extreme_of_row<LargerLogit>(job, logits); },
                                 is_valid(row) ? scaling_of<T>(job, 0, row) : Vector<T>{},
                                 scaling_of<T>(job, 1, row));
      for (; draw < lesser(end, (row + 1) * per_row); ++draw) {
        const T* noise = operand_of<T>(job, 0, draw, job.length);
        ranker.rank(logits, weighing, noise, static_cast<int32_t*>(job.output) + draw * job.width);
      }
    }
  });
}

template <class S, class T = RealFor<S>>
void rank(const RowJob& job, const S* scores) {
  if (!job.are_weights) return rank_rows(job, scores, [](int64_t) { return true; });
  rank_rows(job, static_cast<const T*>(job.operands[1]),
            [&](int64_t row) { return are_valid_weights(job, scores + row * job.length); });
}

}  // namespace
}  // namespace picks

void pick_distinct(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::rank(job, scores); });
}

}  // namespace keyrng::KEYRNG_TARGET
