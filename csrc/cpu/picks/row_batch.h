// The sum trees of several rows, for few draws from each. A row is summed along its length, and
// the draws of all rows walk down together, since each step of a walk waits for the one before.
#pragma once

#include "cpu/picks/levels.h"

namespace keyrng::KEYRNG_TARGET::picks {

template <class T>
class RowBatch {
  using V = Vector<T>;
  static constexpr int kStep = kLanesIn<V>;

 public:
  static constexpr int kRows = 16, kLongestRow = 2048;

  static int64_t size_for(int64_t length) { return kRows * (2 * length + kLevels * kStep); }

  // Rows must have from a vector of scores up to kLongestRow.
  RowBatch(const Levels& levels, T* storage) : levels_(levels) {
    for (int level = 0; level <= levels.depth; ++level) {
      sums_[level] = storage;
      pitches_[level] = divide_up(levels.size(level), kStep) * kStep;
      storage += kRows * pitches_[level];
    }
  }

  template <class S, class Weigh>
  KEYRNG_INLINE void weigh(int row, const S* scores, const Weigh weigh) const {
    T* const weights = sums_[0] + row * pitches_[0];
    const int64_t last = levels_.size(0) - kStep;
    for (int64_t i = 0; i < last; i += kStep) store(weights + i, weigh(load_scores(scores + i)));
    store(weights + last, weigh(load_scores(scores + last)));
  }

  // Level by level, so that no load waits for a store that it only partly overlaps.
  __attribute__((flatten)) void add_up(int rows) const {
    for (int level = 0; level < levels_.depth; ++level) {
      const int64_t size = levels_.size(level), below = pitches_[level],
                    above = pitches_[level + 1];
      T *const own = sums_[level], *const next = sums_[level + 1];
      for (int row = 0; row < rows; ++row) {
        add_pairs<false>(own + row * below, size, 1, next + row * above, nullptr);
      }
    }
  }

  T total(int row) const { return sums_[levels_.depth][row * kStep]; }

  // One draw from each row. Both arrays have `draws` draws for each.
  void walk(int rows, const uint32_t* words, int64_t draws, int32_t* output) const {
    alignas(64) uint32_t pairs[2 * kRows], nodes[kRows] = {}, shares[kRows];
    alignas(64) T own[kRows], partners[kRows];
    for (int row = 0; row < kRows; ++row) {
      memcpy(pairs + 2 * row, words + 2 * draws * lesser(row, rows - 1), 2 * sizeof(uint32_t));
    }
    for (int level = levels_.depth - 1; level >= 0; --level) {
      const uint32_t half = levels_.half(level), pitch = pitches_[level];
      const T* const sums = sums_[level];
      for (int i = 0; i < kRows; i += kLanes) {
        const U32 node = load<U32>(nodes + i);
        const U32 place = lesser(lane_numbers() + i, splat<U32>(rows - 1u)) * pitch + node;
        store(own + i, gather(sums, place));
        store(partners + i, gather(sums + half, place));
      }
      for (int i = 0; i < kRows; i += kStep) {
        store(shares + i, share_of(load<V>(own + i), load<V>(partners + i)));
      }
      const uint32_t first_paired = levels_.is_odd(level);
      for (int i = 0; i < kRows; i += kLanes) {
        const Halves<U32> pair = load_halves(pairs + 2 * i);
        const U32 node = load<U32>(nodes + i);
        const I32 steps =
            LevelWords<U32>::of(pair.low, pair.high).takes_partner(level, load<U32>(shares + i));
        store(nodes + i, (steps & (node >= first_paired)) ? node + half : node);
      }
    }
    for (int row = 0; row < rows; ++row) output[row * draws] = nodes[row];
  }

 private:
  static constexpr int kLevels = 12;

  const Levels levels_;
  T* sums_[kLevels];
  int64_t pitches_[kLevels];
};

}  // namespace keyrng::KEYRNG_TARGET::picks
