// Rejection sampling over a tile. The rejected elements are packed together before each further
// attempt, so that no lane idles while another retries.
#pragma once

#include "cpu/tile.h"

namespace keyrng::KEYRNG_TARGET {

// The positions in a tile that have no value yet.
class Pending {
 public:
  // Adds those of the positions from `first` on that were rejected and lie before `end`.
  KEYRNG_INLINE void add(int first, int end, I32 rejected) {
    const U32 positions = lane_numbers() + uint32_t(first);
    count_ += store_where(positions_.at + count_, positions, rejected & (I32(positions) < end));
  }

  // Calls `attempt(positions, wides)` with attempts 0, 1, ... of every pending element, until it is
  // accepted or `attempts` have been made. The call stores its proposals and returns the rejected
  // lanes. Spare lanes repeat a position, so they store the same value again.
  // With two draws, call n is `attempt(positions, wides of stream 2n, wides of stream 2n + 1)`.
  template <int kDraws = 1, class Attempt>
  KEYRNG_INLINE void retry(const Tile& tile, uint32_t attempts, Attempt attempt) {
    static_assert(kDraws == 1 || kDraws == 2);
    TileArray<uint32_t> high[kDraws], low[kDraws];
    for (uint32_t number = 0; number < attempts && count_ > 0; ++number) {
      const int tried = count_;
      store(positions_.at + tried, splat<U32>(positions_.at[tried - 1]));
      for (int draw = 0; draw < kDraws; ++draw) {
        tile.draw_attempt_at(kDraws * number + draw, positions_.at, tried, high[draw].at,
                             low[draw].at);
      }
      count_ = 0;
      for (int i = 0; i < tried; i += kLanes) {
        const U32 positions = load<U32>(positions_.at + i);
        const auto wides = [&](int draw) {
          return Halves<U32>{load<U32>(high[draw].at + i), load<U32>(low[draw].at + i)};
        };
        I32 rejected;
        if constexpr (kDraws == 1) rejected = attempt(positions, wides(0));
        else rejected = attempt(positions, wides(0), wides(1));
        count_ += store_where(positions_.at + count_, positions,
                              rejected & (I32(lane_numbers()) < tried - i));
      }
    }
  }

 private:
  TileArray<uint32_t> positions_;
  int count_ = 0;
};

// The inverse of `gather`.
template <class T, class V>
KEYRNG_INLINE void scatter(T* table, U32 index, V lanes) {
  KEYRNG_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) table[index[lane]] = lanes[lane];
}

}  // namespace keyrng::KEYRNG_TARGET
