// Weighted picks by a walk down a tree of sums. Twin of keyrng/_src/picks/sum_tree.py.
//
// The four ways through a job that follow do the same arithmetic, so they give the same picks.
#include "cpu/picks/row_batch.h"
#include "cpu/picks/runs.h"
#include "cpu/picks/share_table.h"
#include "cpu/picks/stored_tree.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

template <class S, class Weighing>
class Picker {
  using T = RealFor<S>;
  using V = Vector<T>;
  using Batch = RowBatch<T>;
  static constexpr int kStep = kLanesIn<V>;

 public:
  Picker(const RowJob& job, const S* scores)
      : job_(job),
        scores_(scores),
        length_(job.length),
        draws_(job.output_length),
        levels_(job.length),
        words_(static_cast<const uint32_t*>(job.operands[0])),
        output_(static_cast<int32_t*>(job.output)) {}

  void run() const {
    const int64_t work = job_.rows * (length_ + work_per_draw() * draws_);
    // Many rows with few draws each can fill a vector's lanes between them.
    const bool has_lanes = job_.rows >= 4 && draws_ <= 2 * kLanes;
    if (job_.operation == RowOperation::kSumTree) {
      store_trees();
    } else if (job_.operation == RowOperation::kPickFromTree) {
      walk_stored_trees();
    } else if (has_lanes && length_ <= (draws_ < 4 ? 32 : 128)) {
      int width_bits = __builtin_ctz(kLanes);
      while (width_bits < 8 && length_ << width_bits <= 1024 && 1 << width_bits < job_.rows) {
        ++width_bits;
      }
      share(job_, divide_up(job_.rows, 1 << width_bits), work,
            [&](int64_t first, int64_t end) { short_rows(first, end, width_bits); });
    } else if (has_lanes && length_ <= Batch::kLongestRow) {
      share(job_, divide_up(job_.rows, Batch::kRows), work,
            [&](int64_t first, int64_t end) { medium_rows(first, end); });
    } else if (draws_ <= 2 + length_ / 64) {
      share(job_, job_.rows, work, [&](int64_t first, int64_t end) { few_draws(first, end); });
    } else {
      share(job_, job_.rows, work, [&](int64_t first, int64_t end) { many_draws(first, end); });
    }
  }

 private:
  int64_t work_per_draw() const { return 1 + levels_.depth; }

  // Short rows are interleaved, so that each lane works on a row of its own.
  void short_rows(int64_t first_tile, int64_t end_tile, int width_bits) const {
    const int64_t width = int64_t{1} << width_bits, length = length_;
    const Scratch<S> interleaved(job_, length * width);
    const Scratch<T> weights(job_, length * width);
    const Scratch<uint32_t> shares(job_, ShareTable::size_for(length, width_bits));
    const Scratch<Weighing> weighings(job_, width / kStep);
    if (!interleaved || !weights || !shares || !weighings) return;

    for (int64_t first = first_tile * width; first < lesser(end_tile * width, job_.rows);
         first += width) {
      const int64_t rows = lesser(width, job_.rows - first);
      interleave(scores_ + first * length, rows, width, interleaved);
      for (int64_t row = 0; row < width; row += kStep) {
        const S* column = interleaved + row;
        const auto extreme = [&](auto combine) __attribute__((always_inline)) {
          V found = load_scores(column);
          for (int64_t i = 1; i < length; ++i) {
            found = combine(found, load_scores(column + i * width));
          }
          return found;
        };
        const Weighing weigh = weighing_from(extreme, first + lesser(row, rows - 1), rows - row);
        for (int64_t i = 0; i < length * width; i += width) {
          store(weights + row + i, weigh(load_scores(column + i)));
        }
        store(weighings + row / kStep, weigh);
      }
      walk_rows(ShareTable(levels_, width_bits, +weights, shares), first, rows);
      for (int64_t row = 0; row < rows; row += kStep) {
        const Weighing& weigh = weighings[row / kStep];
        const V totals = load<V>(weights + row);
        if (!any(~weigh.is_valid(totals, job_.is_lenient) | weigh.is_greedy())) continue;
        for (int lane = 0; lane < lesser<int64_t>(kStep, rows - row); ++lane) {
          settle(first + row + lane, weigh, totals, lane);
        }
      }
    }
  }

  void interleave(const S* scores, int64_t rows, int64_t width, S* interleaved) const {
    const int64_t length = length_;
    for (int64_t i = 0; i < length; ++i, interleaved += width) {
      _Pragma("GCC unroll 8") for (int64_t row = 0; row < rows; ++row) {
        interleaved[row] = scores[row * length + i];
      }
      for (int64_t row = rows; row < width; ++row) interleaved[row] = S{};
    }
  }

  void walk_rows(const ShareTable& table, int64_t first_row, int64_t rows) const {
    alignas(64) uint32_t places[ShareTable::kDrawsAtOnce];
    const float per_draw = 1.0f / draws_;
    for (int first = 0; first < rows * draws_; first += ShareTable::kDrawsAtOnce) {
      const int count = lesser<int64_t>(ShareTable::kDrawsAtOnce, rows * draws_ - first);
      for (int i = 0; i < count; i += kLanes) {
        // Floats divide these small numbers exactly enough, and vectors have no integer division.
        const F32 middle = convert<float>(I32(lane_numbers()) + (first + i)) + 0.5f;
        store(places + i, lesser(convert<int32_t>(middle * per_draw), splat<I32>(int(rows) - 1)));
      }
      const int64_t at = first_row * draws_ + first;
      table.walk(words_ + 2 * at, count, places, output_ + at);
    }
  }

  void medium_rows(int64_t first_batch, int64_t end_batch) const {
    const Scratch<T> storage(job_, Batch::size_for(length_));
    const Scratch<Weighing> weighings(job_, Batch::kRows);
    if (!storage || !weighings) return;
    const Batch batch(levels_, storage);
    for (int64_t number = first_batch; number < end_batch; ++number) {
      const int64_t first = number * Batch::kRows;
      const int rows = lesser<int64_t>(Batch::kRows, job_.rows - first);
      for (int row = 0; row < rows; ++row) store(weighings + row, weighing_of(first + row));
      for (int row = 0; row < rows; ++row) {
        weighings[row].with_quickest(
            [&](const auto& weigh) { batch.weigh(row, scores_ + (first + row) * length_, weigh); });
      }
      batch.add_up(rows);
      for (int64_t at = first * draws_; at < (first + 1) * draws_; ++at) {
        batch.walk(rows, words_ + 2 * at, draws_, output_ + at);
      }
      for (int row = 0; row < rows; ++row) {
        settle(first + row, weighings[row], splat<V>(batch.total(row)), 0);
      }
    }
  }

  void many_draws(int64_t first_row, int64_t end_row) const {
    // One allocation, so that a large one gets huge pages. Quads replace the weights once those
    // are summed.
    const int64_t room = divide_up(ShareTable::quad_words_for(length_), kLanes) * kLanes;
    const Scratch<T> weights(job_, room + ShareTable::size_for(length_, 0) * 4 / sizeof(T) + 1);
    if (!weights) return;
    uint32_t* const shares = reinterpret_cast<uint32_t*>(weights + room);
    for (int64_t row = first_row; row < end_row; ++row) {
      const Weighing weigh = weighing_of(row);
      weigh_row(job_, scores_ + row * length_, weigh, +weights);
      ShareTable table(levels_, 0, +weights, shares);
      if (settle(row, weigh, splat<V>(weights[0]), 0)) continue;
      if (draws_ >= length_ / 4) table.make_quads(job_, reinterpret_cast<uint32_t*>(+weights));
      constexpr int64_t kAtOnce = ShareTable::kDrawsAtOnce;
      const auto walk = [&](int64_t first, int64_t end) {
        for (int64_t draw = first * kAtOnce; draw < end * kAtOnce; draw += kAtOnce) {
          alignas(64) uint32_t places[kAtOnce] = {};
          const int64_t at = row * draws_ + draw;
          table.walk(words_ + 2 * at, lesser(kAtOnce, draws_ - draw), places, output_ + at);
        }
      };
      share(job_, divide_up(draws_, kAtOnce), draws_ * work_per_draw(), walk);
    }
  }

  using Tree = StoredTree<S, Weighing>;

  void few_draws(int64_t first_row, int64_t end_row) const {
    const Scratch<T> storage(job_, stored_tree_size(length_));
    if (!storage) return;
    for (int64_t row = first_row; row < end_row; ++row) {
      const Weighing weigh = weighing_of(row);
      if (weigh.is_greedy()[0] && settle(row, weigh, V{}, 0)) continue;
      const Tree tree(job_, scores_ + row * length_, weigh, storage);
      tree.add_up();
      walk(tree, weigh, row);
    }
  }

  // `few_draws` in two steps. A stored tree starts with the extremes that its row is weighed by.
  void store_trees() const {
    for (int64_t row = 0; row < job_.rows; ++row) {
      const S* scores = scores_ + row * length_;
      T *const storage = static_cast<T*>(job_.output) + row * job_.output_length, *next = storage;
      const auto recorded = [&](auto combine) {
        return splat<V>(*next++ = extreme_of_row<decltype(combine)>(job_, scores)[0]);
      };
      Tree(job_, scores, weighing_from(recorded, row, 1), storage).add_up();
    }
  }

  void walk_stored_trees() const {
    for (int64_t row = 0; row < job_.rows; ++row) {
      const T *const storage = operand_of<T>(job_, 1, row, stored_tree_size(length_)),
                     *next = storage;
      const Weighing weigh = weighing_from([&](auto) { return splat<V>(*next++); }, row, 1);
      walk(Tree(job_, scores_ + row * length_, weigh, const_cast<T*>(storage)), weigh, row);
    }
  }

  void walk(const Tree& tree, const Weighing& weigh, int64_t row) const {
    if (settle(row, weigh, splat<V>(tree.total()), 0)) return;
    const int64_t first = row * draws_;
    tree.walk(words_ + 2 * first, draws_, output_ + first);
  }

  Weighing weighing_of(int64_t row) const {
    const auto extreme = [&](auto combine) {
      return extreme_of_row<decltype(combine)>(job_, scores_ + row * length_);
    };
    return weighing_from(extreme, row, 1);
  }

  // With one row in each lane, from `first` on. The last of the `rows` fills any further lanes.
  template <class Extreme>
  KEYRNG_INLINE Weighing weighing_from(Extreme extreme, int64_t first, int64_t rows) const {
    return Weighing(extreme, scaling_of<T>(job_, 0, first, rows),
                    scaling_of<T>(job_, 1, first, rows));
  }

  // Writes the picks of a row that leaves nothing to chance, and says whether it is one.
  bool settle(int64_t row, const Weighing& weigh, V totals, int lane) const {
    const bool is_valid = weigh.is_valid(totals, job_.is_lenient)[lane];
    if (is_valid && !weigh.is_greedy()[lane]) return false;
    const T top = weigh.top[lane];
    const int32_t pick = is_valid          ? first_where(row, [top](V x) { return x == top; })
                         : job_.is_lenient ? lenient_pick(row)
                                           : -1;
    for (int64_t draw = 0; draw < draws_; ++draw) output_[row * draws_ + draw] = pick;
    return true;
  }

  // The first NaN, or else the first infinity, or else 0.
  int64_t lenient_pick(int64_t row) const {
    const int64_t nan = first_where(row, [](V x) { return x != x; });
    if (nan >= 0) return nan;
    return greater<int64_t>(first_where(row, [](V x) { return x == kInfinity<T>; }), 0);
  }

  template <class Condition>
  int64_t first_where(int64_t row, Condition holds) const {
    for (int64_t i = 0; i < length_; i += kStep) {
      const V scores = load_scores(scores_ + row * length_ + i, length_ - i);
      const uint32_t bits = lane_bits(I32(holds(scores)));
      if (bits) return i + __builtin_ctz(bits) / (kLanes / kStep);
    }
    return -1;
  }

  const RowJob& job_;
  const S* const scores_;
  const int64_t length_, draws_;
  const Levels levels_;
  const uint32_t* const words_;
  int32_t* const output_;
};

// A counting sort, since there are about as many picks as scores.
void sort_runs(const RowJob& job) {
  const int64_t runs = job.rows * job.output_length / job.width;
  share(job, runs, runs * (job.length + job.width), [&](int64_t first, int64_t end) {
    const int64_t length = job.length, width = job.width;
    const Scratch<int32_t> scratch(job, length);
    if (!scratch) return;
    int32_t* const counts = scratch;
    for (int64_t run = first; run < end; ++run) {
      int32_t* const picks = static_cast<int32_t*>(job.output) + run * width;
      memset(counts, 0, length * sizeof(int32_t));
      for (int64_t i = 0; i < width; ++i) ++counts[picks[i]];
      memset(picks, 0, width * sizeof(int32_t));
      // An entry that was never picked leaves a mark too, which the next one overwrites.
      for (int64_t i = 0, place = 0; place < width; place += counts[i++]) picks[place] = i;
      fill_gaps_from_the_left(picks, width);
    }
  });
}

template <class S>
void pick(const RowJob& job, const S* scores) {
  if (job.are_weights) Picker<S, ByWeights<S>>(job, scores).run();
  else Picker<S, ByLogits<S>>(job, scores).run();
}

}  // namespace
}  // namespace picks

void pick_from_rows(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::pick(job, scores); });
  // Without memory, the picks were never written.
  const bool has_picks = !job.threads->is_out_of_memory();
  if (job.operation == RowOperation::kSortedPick && has_picks) picks::sort_runs(job);
}

}  // namespace keyrng::KEYRNG_TARGET
