// The sum tree of one row, for few draws. Only sums are stored, and each draw works out the shares
// on its own way down.
#pragma once

#include "cpu/picks/levels.h"
#include "cpu/picks/weighing.h"

namespace keyrng::KEYRNG_TARGET::picks {

// Writes a row's weights, up to a whole vector.
template <class S, class Weighing>
void weigh_row(const RowJob& job, const S* scores, const Weighing& weighing, RealFor<S>* weights) {
  constexpr int kStep = kLanesFor<S>;
  share(job, divide_up(job.length, kStep), job.length / 2, [&](int64_t first, int64_t end) {
    const Weighing weigh = weighing;
    for (int64_t i = first * kStep, length = job.length; i < end * kStep; i += kStep) {
      store(weights + i, weigh(load_scores(scores + i, length - i)));
    }
  });
}

template <class S, class Weighing>
class StoredTree {
  using T = RealFor<S>;
  using V = Vector<T>;
  static constexpr int kStep = kLanesIn<V>;
  // In a long row, the levels below this one are never stored.
  static constexpr int kFusedLevels = 3;
  // The widest vector's lanes, so that every instruction set lays a tree out alike.
  static constexpr int kPadding = 16;

 public:
  // `storage` has `stored_tree_size` reals. The first kPadding are the caller's.
  StoredTree(const RowJob& job, const S* scores, const Weighing& weigh, T* storage)
      : job_(job),
        scores_(scores),
        weigh_(weigh),
        levels_(job.length),
        lowest_(job.length >= 1024 ? kFusedLevels : 0) {
    sums_[lowest_] = storage + kPadding;
    for (int level = lowest_; level < levels_.depth; ++level) {
      sums_[level + 1] = sums_[level] + divide_up(levels_.size(level), kPadding) * kPadding;
    }
  }

  void add_up() const {
    if (lowest_) sum_lowest_levels();
    else weigh_row(job_, scores_, weigh_, sums_[0]);
    for (int level = lowest_; level < levels_.depth; ++level) {
      add_pairs<false>(sums_[level], levels_.size(level), 1, sums_[level + 1], nullptr);
    }
  }

  T total() const { return sums_[levels_.depth][0]; }

  void walk(const uint32_t* words, int64_t draws, int32_t* output) const {
    if (draws < 4) {
      for (int64_t draw = 0; draw < draws; ++draw) output[draw] = walk_one(words + 2 * draw);
      return;
    }
    share(job_, divide_up(draws, kBatch), draws * 4 * levels_.depth,
          [&](int64_t first, int64_t end) {
            for (int64_t draw = first * kBatch; draw < end * kBatch; draw += kBatch) {
              walk_batch(words + 2 * draw, lesser<int64_t>(kBatch, draws - draw), output + draw);
            }
          });
  }

 private:
  // So many draws go down together, so that their cache misses overlap.
  static constexpr int kBatch = 32;

  int32_t walk_one(const uint32_t* words) const {
    const auto level_words = LevelWords<uint32_t>::of(words[0], words[1]);
    int64_t node = 0;
    for (int level = levels_.depth - 1; level >= 0; --level) {
      if (node == 0 && levels_.is_odd(level)) continue;
      const auto sum = [&](int64_t i) {
        return level >= lowest_ ? sums_[level][i] : sum_at(level, i);
      };
      const int64_t half = levels_.half(level);
      node += half * level_words.takes_partner(level, share_of(sum(node), sum(node + half)));
    }
    return node;
  }

  void walk_batch(const uint32_t* words, int count, int32_t* output) const {
    const int padded = divide_up(count, kLanes) * kLanes;
    alignas(64) uint32_t pairs[2 * kBatch] = {}, nodes[kBatch] = {}, shares[kBatch];
    alignas(64) T own[kBatch], partners[kBatch];
    memcpy(pairs, words, 2 * count * sizeof(uint32_t));
    for (int level = levels_.depth - 1; level >= 0; --level) {
      sums_of(level, nodes, padded, own);
      partners_of(level, nodes, padded, partners);
      for (int i = 0; i < padded; i += kStep) {
        store(shares + i, share_of(load<V>(own + i), load<V>(partners + i)));
      }
      for (int i = 0; i < padded; i += kLanes) {
        const Halves<U32> pair = load_halves(pairs + 2 * i);
        const I32 steps =
            LevelWords<U32>::of(pair.low, pair.high).takes_partner(level, load<U32>(shares + i));
        const U32 node = load<U32>(nodes + i);
        store(nodes + i, steps ? node + uint32_t(levels_.half(level)) : node);
      }
    }
    memcpy(output, nodes, count * sizeof(int32_t));
  }

  // The entries of a level at these nodes, of which there are whole vectors.
  void sums_of(int level, const uint32_t* nodes, int count, T* sums) const {
    if (level >= lowest_) {
      for (int i = 0; i < count; ++i) sums[i] = sums_[level][nodes[i]];
    } else if (level == 0) {
      alignas(64) S scores[kBatch];
      for (int i = 0; i < count; ++i) scores[i] = scores_[nodes[i]];
      for (int i = 0; i < count; i += kStep) store(sums + i, weigh_(load_scores(scores + i)));
    } else {
      alignas(64) T partners[kBatch];
      sums_of(level - 1, nodes, count, sums);
      partners_of(level - 1, nodes, count, partners);
      for (int i = 0; i < count; i += kStep)
        store(sums + i, load<V>(sums + i) + load<V>(partners + i));
    }
  }

  void partners_of(int level, const uint32_t* nodes, int count, T* sums) const {
    alignas(64) uint32_t partners[kBatch];
    for (int i = 0; i < count; i += kLanes) {
      store(partners + i, load<U32>(nodes + i) + uint32_t(levels_.half(level)));
    }
    sums_of(level, partners, count, sums);
    if (!levels_.is_odd(level)) return;
    for (int i = 0; i < count; ++i) sums[i] = nodes[i] ? sums[i] : 0;
  }

  // One entry of a level, from the scores below it.
  T sum_at(int level, int64_t node) const {
    if (level == 0) return weigh_(load_scores(scores_ + node, job_.length - node))[0];
    const T own = sum_at(level - 1, node);
    if (node == 0 && levels_.is_odd(level - 1)) return own;
    return own + sum_at(level - 1, node + levels_.half(level - 1));
  }

  // A vector of entries of a level, as if no entry were alone.
  template <int kLevel, class Weigh>
  static KEYRNG_INLINE V sums_at(const S* scores, const Weigh& weigh, const int64_t* halves) {
    if constexpr (kLevel == 0) return weigh(load_scores(scores));
    else
      return sums_at<kLevel - 1>(scores, weigh, halves) +
             sums_at<kLevel - 1>(scores + halves[kLevel - 1], weigh, halves);
  }

  void sum_lowest_levels() const {
    const int64_t size = levels_.size(kFusedLevels), vectors = size / kStep;
    weigh_.with_quickest([&](const auto& quickest) {
      share(job_, vectors, job_.length / 2, [&](int64_t first, int64_t end) {
        // Copies stay in registers, where the stores cannot seem to change them.
        const auto weigh = quickest;
        const S* const scores = scores_;
        T* const sums = sums_[kFusedLevels];
        const int64_t halves[kFusedLevels] = {levels_.half(0), levels_.half(1), levels_.half(2)};
        // The last range ends with a vector that overlaps the one before.
        for (int64_t vector = first; vector < end + (end == vectors); ++vector) {
          const int64_t i = lesser(vector * kStep, size - kStep);
          store(sums + i, sums_at<kFusedLevels>(scores + i, weigh, halves));
        }
      });
    });
    sums_[kFusedLevels][0] = sum_at(kFusedLevels, 0);
  }

  const RowJob& job_;
  const S* const scores_;
  const Weighing weigh_;
  const Levels levels_;
  const int lowest_;
  T* sums_[kMaxDepth + 1];
};

}  // namespace keyrng::KEYRNG_TARGET::picks
