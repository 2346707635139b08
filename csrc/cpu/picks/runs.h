// Sorted ancestors from a mark at the start of each run of equal ones.
#pragma once

#include "cpu/picks/scores.h"

namespace keyrng::KEYRNG_TARGET::picks {

template <int kDistance>
struct FromEarlierLane {
  static constexpr int source(int lane) { return lane < kDistance ? lane : lane - kDistance; }
};

template <int kDistance = 1>
KEYRNG_INLINE I32 running_maximum(I32 lanes) {
  if constexpr (kDistance == kLanes) return lanes;
  else
    return running_maximum<2 * kDistance>(
        greater(lanes, I32(shuffle<FromEarlierLane<kDistance>>(U32(lanes), U32(lanes)))));
}

// Marks must ascend, and gaps hold 0.
inline void fill_gaps_from_the_left(int32_t* ancestors, int64_t count) {
  I32 carried{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const I32 lanes = running_maximum(load<I32>(ancestors + i));
    store(ancestors + i, greater(lanes, carried));
    carried = greater(carried, splat<I32>(lanes[kLanes - 1]));
  }
  for (int32_t last = carried[0]; i < count; ++i) ancestors[i] = last = greater(last, ancestors[i]);
}

}  // namespace keyrng::KEYRNG_TARGET::picks
