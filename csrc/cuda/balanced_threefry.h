// ThreeFry with its additions done by the multiplier. A GPU's rotations and XORs share one
// pipeline, which bounds ThreeFry's speed, and ptxas would put a third of the additions there too.
#pragma once

#include <cuda_runtime.h>

#include "generators/threefry.h"

namespace keyrng::KEYRNG_TARGET {

// Not const, so that the compiler cannot know its value.
static __constant__ uint32_t opaque_one = 1;

struct BalancedWord {
  KEYRNG_INLINE BalancedWord(uint32_t word) : bits(word) {}

  uint32_t bits;
};

KEYRNG_INLINE BalancedWord operator+(BalancedWord a, BalancedWord b) {
#ifdef __CUDA_ARCH__
  // Written in C++, the sums of the key schedule would be regrouped and moved back into loops.
  uint32_t sum;
  asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(sum) : "r"(a.bits), "r"(opaque_one), "r"(b.bits));
  return sum;
#else
  return a.bits * opaque_one + b.bits;
#endif
}
KEYRNG_INLINE BalancedWord operator^(BalancedWord a, BalancedWord b) { return a.bits ^ b.bits; }
KEYRNG_INLINE BalancedWord rotate_left(BalancedWord word, int distance) {
  return rotate_left(word.bits, distance);
}

struct BalancedThreeFry : ThreeFry {
  static KEYRNG_INLINE Words<uint32_t, 2> block(const Words<uint32_t, 2>& key,
                                                Halves<uint32_t> counter) {
    const auto block =
        ThreeFry::block<BalancedWord>({{key.word[0], key.word[1]}}, {counter.high, counter.low});
    return {{block.word[0].bits, block.word[1].bits}};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
