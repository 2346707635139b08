// Weighted picks by a walk down a tree of sums. Twin of keyrng/rows/tree.py.
//
// Entry i of a level pairs with entry i + size / 2; if the size is odd, entry 0 is alone. The three
// ways through a job that follow do the same arithmetic, so they give the same picks.
#include "cpu/picks/weighing.h"
#include "math/scramble.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

constexpr int kMaxDepth = 31;

// The levels of a tree. Level 0 holds the leaves, and level `depth` the total.
struct Levels {
  explicit Levels(int64_t leaves)
      : last(leaves - 1), depth(last ? 64 - __builtin_clzll(last) : 0) {}

  int64_t size(int level) const { return (last >> level) + 1; }
  int64_t half(int level) const { return size(level) / 2; }
  bool is_odd(int level) const { return size(level) % 2; }

  int64_t last;
  int depth;
};

// The partner's share of a pair, as a threshold for a random word. The lesser share is the one that
// is rounded, so that both keep their precision. The largest word stands for certainty.
template <class V>
KEYRNG_INLINE auto share_of(V own, V partner) {
  using T = Real<V>;
  const V least = lesser(own, partner) / (own + partner) * T(0x1p32) + T(0.5);
  const V words = lesser(least, splat<V>(T(0x1p31 - 0x1p7)));
  return view<uint32_t>(convert<int32_t>(partner > own ? -greater(words, splat<V>(T(1))) : words));
}

// A draw's random word for each level: scramble(scramble(first + level * step) + second). The
// multiplications that all levels share are done once.
template <class U>
struct LevelWords {
  static KEYRNG_INLINE LevelWords of(U first, U second) {
    return {first * kScrambleFirst, second * kScrambleFirst};
  }

  KEYRNG_INLINE auto takes_partner(uint32_t level, U share) const {
    U word = first + level * 0xC2B2AE35u * kScrambleFirst;
    word = (word ^ (word >> kScrambleShift)) * (kScrambleSecond * kScrambleFirst) + second;
    word = (word ^ (word >> kScrambleShift)) * kScrambleSecond;
    return lesser(word, splat<U>(0xFFFFFFFEu)) < share;
  }

  U first, second;
};

// Writes the next level's sums, and its shares if asked. Entry i of `width` rows lies at
// [i * width, (i + 1) * width). `sums` may be `level_sums`.
template <bool kWithShares, class T>
void add_pairs(const T* level_sums, int64_t size, int64_t width, T* sums, uint32_t* shares) {
  using V = Vector<T>;
  const int64_t distance = size / 2 * width, count = size * width - distance;
  const auto add = [&](int64_t i, V partner) __attribute__((always_inline)) {
    const V own = load<V>(level_sums + i);
    store(sums + i, own + partner);
    if constexpr (kWithShares) store(shares + i, share_of(own, partner));
  };
  int64_t i = 0;
  if (size % 2 && width == 1) {
    V partner = load<V>(level_sums + distance);
    partner[0] = 0;
    add(0, partner);
    i = kLanesIn<V>;
  } else if (size % 2) {
    for (; i < width; i += kLanesIn<V>) add(i, V{});
  }
  for (; i < count; i += kLanesIn<V>) add(i, load<V>(level_sums + i + distance));
}

KEYRNG_INLINE U32 gather_shares(const uint32_t* shares, U32 places) {
#if defined(__AVX512F__)
  // No place is negative. With a constant mask, GCC would make each gather wait for the last.
  const __mmask16 all = _mm512_cmpge_epi32_mask(__m512i(places), __m512i{});
  return U32(_mm512_mask_i32gather_epi32(__m512i{}, all, __m512i(places), shares, 4));
#else
  return gather(shares, places);
#endif
}

// `gather_shares` from a table of so many vectors.
template <int kVectors>
KEYRNG_INLINE U32 look_up(const uint32_t* shares, U32 places) {
  if constexpr (kVectors == 1) {
    return gather_near(shares, places & (kLanes - 1));
#if defined(__AVX512F__)
  } else if constexpr (kVectors == 2) {
    return U32(_mm512_permutex2var_epi32(load<__m512i>(shares), __m512i(places),
                                         load<__m512i>(shares + kLanes)));
#endif
  } else {
    constexpr uint32_t kHalf = kVectors / 2 * kLanes;
    const U32 low = look_up<kVectors / 2>(shares, places),
              high = look_up<kVectors / 2>(shares + kHalf, places);
    return (places & kHalf) != 0 ? high : low;
  }
}

// The shares of every pair in the trees of 2^width_bits interleaved rows.
class ShareTable {
 public:
  static constexpr int kDrawsAtOnce = 256;

  static int64_t size_for(int64_t leaves, int width_bits) {
    return ((leaves + kMaxDepth) << width_bits) + 8 * kLanes;
  }

  // Leaves the rows' totals at the start of `weights`.
  template <class T>
  ShareTable(Levels levels, int width_bits, T* weights, uint32_t* storage)
      : levels_(levels), width_bits_(width_bits) {
    for (int level = 0; level < levels.depth; ++level) {
      add_pairs<true>(weights, levels.size(level), int64_t{1} << width_bits, weights, storage);
      shares_[level] = storage;
      storage += levels.size(level + 1) << width_bits;
    }
  }

  // Makes up to kDrawsAtOnce draws. `places` holds each draw's row, up to a whole vector.
  void walk(const uint32_t* words, int count, uint32_t* places, int32_t* output) const {
    LevelWords<U32> level_words[kDrawsAtOnce / kLanes];
    for (int i = 0; i < count; i += kLanes) {
      const uint32_t* source = words + 2 * i;
      alignas(64) uint32_t padded[2 * kLanes];
      if (count - i < kLanes) {
        memset(padded, 0, sizeof padded);
        memcpy(padded, source, (count - i) * 2 * sizeof(uint32_t));
        source = padded;
      }
      const Halves<U32> pair = load_halves(source);
      level_words[i / kLanes] = LevelWords<U32>::of(pair.low, pair.high);
    }
    // One level at a time for all draws, so that their cache misses overlap.
    for (int level = levels_.depth - 1; level >= 0; --level) {
      const uint32_t* shares = shares_[level];
      const uint32_t distance = levels_.half(level) << width_bits_;
      const auto step = [&](auto share_at) __attribute__((always_inline)) {
        for (unsigned vector = 0; vector * kLanes < unsigned(count); ++vector) {
          const U32 place = load<U32>(places + vector * kLanes);
          const I32 steps = level_words[vector].takes_partner(level, share_at(place));
          store(places + vector * kLanes, steps ? place + distance : place);
        }
      };
      // A level that fits in a few registers needs no gather.
      const int64_t pairs = levels_.size(level + 1) << width_bits_;
      if (pairs <= kLanes) step([=](U32 place) { return look_up<1>(shares, place); });
      else if (kLanes > 4 && pairs <= 2 * kLanes)
        step([=](U32 place) { return look_up<2>(shares, place); });
      else if (kLanes > 8 && pairs <= 4 * kLanes)
        step([=](U32 place) { return look_up<4>(shares, place); });
      else if (kLanes > 8 && pairs <= 8 * kLanes)
        step([=](U32 place) { return look_up<8>(shares, place); });
      else step([=](U32 place) { return gather_shares(shares, place); });
    }
    for (int i = 0; i < count; i += kLanes) store(places + i, load<U32>(places + i) >> width_bits_);
    memcpy(output, places, count * sizeof(int32_t));
  }

 private:
  const Levels levels_;
  const int width_bits_;
  const uint32_t* shares_[kMaxDepth];
};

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
        scales_(static_cast<const T*>(job.operands[1])),
        floors_(static_cast<const T*>(job.operands[2])),
        output_(static_cast<int32_t*>(job.output)) {}

  void run() const {
    const int64_t work = job_.rows * (length_ + work_per_draw() * draws_);
    if (job_.rows >= 4 && length_ <= 128 && draws_ <= 2 * kLanes) {
      int width_bits = __builtin_ctz(kLanes);
      while (width_bits < 8 && length_ << width_bits <= 1024 && 1 << width_bits < job_.rows) {
        ++width_bits;
      }
      share(job_, pieces_of(job_.rows, 1 << width_bits), work,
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
        const int64_t at = first + lesser(row, rows - 1), left = job_.rows - at;
        const Weighing weigh(extreme, scales_ ? load_scores(scales_ + at, left) : splat<V>(T(1)),
                             floors_ ? load_scores(floors_ + at, left) : splat<V>(-kInfinity<T>));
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
    const Scratch<T> weights(job_, length_);
    const Scratch<uint32_t> shares(job_, ShareTable::size_for(length_, 0));
    if (!weights || !shares) return;
    for (int64_t row = first_row; row < end_row; ++row) {
      const Weighing weigh = weighing_of(row);
      weigh_row(scores_ + row * length_, weigh, weights);
      const ShareTable table(levels_, 0, +weights, shares);
      if (settle(row, weigh, splat<V>(weights[0]), 0)) continue;
      constexpr int64_t kAtOnce = ShareTable::kDrawsAtOnce;
      const auto walk = [&](int64_t first, int64_t end) {
        for (int64_t draw = first * kAtOnce; draw < end * kAtOnce; draw += kAtOnce) {
          alignas(64) uint32_t places[kAtOnce] = {};
          const int64_t at = row * draws_ + draw;
          table.walk(words_ + 2 * at, lesser(kAtOnce, draws_ - draw), places, output_ + at);
        }
      };
      share(job_, pieces_of(draws_, kAtOnce), draws_ * work_per_draw(), walk);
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
      sums[level + 1] = sums[level] + pieces_of(levels_.size(level), kStep) * kStep;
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
    return Weighing(extreme, splat<V>(scales_ ? scales_[row] : T(1)),
                    splat<V>(floors_ ? floors_[row] : -kInfinity<T>));
  }

  void weigh_row(const S* scores, const Weighing& weighing, T* weights) const {
    share(job_, pieces_of(length_, kStep), length_ / 2, [&](int64_t first, int64_t end) {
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
  const T *const scales_, *const floors_;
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
