// Weighted picks by a walk down a tree of sums. Twin of keyrng/_src/picks/sum_tree.py.
//
// The three ways through a job that follow do the same arithmetic, so they give the same picks.
#include "cpu/picks/share_table.h"
#include "cpu/picks/weighing.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

template <class S, class Weighing>
class Picker {
  using T = RealFor<S>;
  using V = Vector<T>;
  static constexpr int kStep = kLanesIn<V>;
  // In a long row with few draws, the levels below this one are never stored.
  static constexpr int kFusedLevels = 3;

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
    if (job_.rows >= 4 && length_ <= 128 && draws_ <= 2 * kLanes) {
      int width_bits = __builtin_ctz(kLanes);
      while (width_bits < 8 && length_ << width_bits <= 1024 && 1 << width_bits < job_.rows) {
        ++width_bits;
      }
      share(job_, divide_up(job_.rows, 1 << width_bits), work,
            [&](int64_t first, int64_t end) { short_rows(first, end, width_bits); });
    } else if (draws_ <= 2 + length_ / 256) {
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
        if (!any(~weigh.is_valid(totals) | weigh.is_greedy())) continue;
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

  void many_draws(int64_t first_row, int64_t end_row) const {
    // One allocation, so that a large one gets huge pages. Quads replace the weights once those
    // are summed.
    const int64_t room = divide_up(ShareTable::quad_words_for(length_), kLanes) * kLanes;
    const Scratch<T> weights(job_, room + ShareTable::size_for(length_, 0) * 4 / sizeof(T) + 1);
    if (!weights) return;
    uint32_t* const shares = reinterpret_cast<uint32_t*>(weights + room);
    for (int64_t row = first_row; row < end_row; ++row) {
      const Weighing weigh = weighing_of(row);
      weigh_row(scores_ + row * length_, weigh, weights);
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

  // Only sums are stored, and each draw works out the shares on its own way down.
  void few_draws(int64_t first_row, int64_t end_row) const {
    const int lowest = length_ >= 1024 ? kFusedLevels : 0;
    const Scratch<T> storage(job_, 2 * levels_.size(lowest) + (kMaxDepth + 1) * (kStep + 1));
    if (!storage) return;
    T* sums[kMaxDepth + 1];
    sums[lowest] = storage;
    for (int level = lowest; level < levels_.depth; ++level) {
      sums[level + 1] = sums[level] + divide_up(levels_.size(level), kStep) * kStep;
    }

    for (int64_t row = first_row; row < end_row; ++row) {
      const S* scores = scores_ + row * length_;
      const Weighing weigh = weighing_of(row);
      if (weigh.is_greedy()[0] && settle(row, weigh, V{}, 0)) continue;
      if (lowest) sum_lowest_levels(scores, weigh, storage);
      else weigh_row(scores, weigh, storage);
      for (int level = lowest; level < levels_.depth; ++level) {
        add_pairs<false>(sums[level], levels_.size(level), 1, sums[level + 1], nullptr);
      }
      if (settle(row, weigh, splat<V>(sums[levels_.depth][0]), 0)) continue;

      for (int64_t draw = row * draws_; draw < (row + 1) * draws_; ++draw) {
        const auto level_words = LevelWords<uint32_t>::of(words_[2 * draw], words_[2 * draw + 1]);
        int64_t node = 0;
        for (int level = levels_.depth - 1; level >= 0; --level) {
          if (node == 0 && levels_.is_odd(level)) continue;
          const auto sum = [&](int64_t i) {
            return level >= lowest ? sums[level][i] : sum_at(scores, weigh, level, i);
          };
          const int64_t half = levels_.half(level);
          node += half * level_words.takes_partner(level, share_of(sum(node), sum(node + half)));
        }
        output_[draw] = node;
      }
    }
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
    const auto setting = [&](int operand, T absent) __attribute__((always_inline)) {
      if (!job_.operands[operand]) return splat<V>(absent);
      const T* values = operand_of<T>(job_, operand, first);
      return rows <= 1 || job_.is_shared[operand] ? splat<V>(*values) : load_scores(values, rows);
    };
    return Weighing(extreme, setting(1, 1), setting(2, -kInfinity<T>));
  }

  void weigh_row(const S* scores, const Weighing& weighing, T* weights) const {
    share(job_, divide_up(length_, kStep), length_ / 2, [&](int64_t first, int64_t end) {
      const Weighing weigh = weighing;
      for (int64_t i = first * kStep, length = length_; i < end * kStep; i += kStep) {
        store(weights + i, weigh(load_scores(scores + i, length - i)));
      }
    });
  }

  // One entry of a level, from the scores below it.
  T sum_at(const S* scores, const Weighing& weigh, int level, int64_t node) const {
    if (level == 0) return weigh(load_scores(scores + node, length_ - node))[0];
    const T own = sum_at(scores, weigh, level - 1, node);
    if (node == 0 && levels_.is_odd(level - 1)) return own;
    return own + sum_at(scores, weigh, level - 1, node + levels_.half(level - 1));
  }

  // A vector of entries of a level, as if no entry were alone.
  template <int kLevel, class Weigh>
  static KEYRNG_INLINE V sums_at(const S* scores, const Weigh& weigh, const int64_t* halves) {
    if constexpr (kLevel == 0) return weigh(load_scores(scores));
    else
      return sums_at<kLevel - 1>(scores, weigh, halves) +
             sums_at<kLevel - 1>(scores + halves[kLevel - 1], weigh, halves);
  }

  void sum_lowest_levels(const S* scores, const Weighing& weighing, T* sums) const {
    const int64_t size = levels_.size(kFusedLevels), vectors = size / kStep;
    weighing.with_quickest([&](const auto& quickest) {
      share(job_, vectors, length_ / 2, [&](int64_t first, int64_t end) {
        // Copies stay in registers, where the stores cannot seem to change them.
        const auto weigh = quickest;
        const int64_t halves[kFusedLevels] = {levels_.half(0), levels_.half(1), levels_.half(2)};
        // The last range ends with a vector that overlaps the one before.
        for (int64_t vector = first; vector < end + (end == vectors); ++vector) {
          const int64_t i = lesser(vector * kStep, size - kStep);
          store(sums + i, sums_at<kFusedLevels>(scores + i, weigh, halves));
        }
      });
    });
    sums[0] = sum_at(scores, weighing, kFusedLevels, 0);
  }

  // Writes the picks of a row that leaves nothing to chance, and says whether it is one.
  bool settle(int64_t row, const Weighing& weigh, V totals, int lane) const {
    const bool is_valid = weigh.is_valid(totals)[lane];
    if (is_valid && !weigh.is_greedy()[lane]) return false;
    const int32_t pick = is_valid ? first_equal(scores_ + row * length_, weigh.top[lane]) : -1;
    for (int64_t draw = 0; draw < draws_; ++draw) output_[row * draws_ + draw] = pick;
    return true;
  }

  int64_t first_equal(const S* scores, T value) const {
    for (int64_t i = 0; i < length_; i += kStep) {
      const uint32_t bits = lane_bits(I32(load_scores(scores + i, length_ - i) == value));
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

template <class S>
void pick(const RowJob& job, const S* scores) {
  if (job.operation == RowOperation::kPickByLogits) Picker<S, ByLogits<S>>(job, scores).run();
  else Picker<S, ByWeights<S>>(job, scores).run();
}

}  // namespace
}  // namespace picks

void pick_from_rows(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::pick(job, scores); });
}

}  // namespace keyrng::KEYRNG_TARGET
