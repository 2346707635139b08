// ThreeFry2x32-20 (Salmon, Moraes, Dror and Shaw, 2011), in JAX's partitionable layout.
#pragma once

#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

struct ThreeFry {
  static constexpr const char* kName = "threefry2x32";
  static constexpr int kKeyWords = 2;
  static constexpr bool kMultiplies = false;

  // A block holds 2^shift elements, which take `words_per_block` words of memory.
  static constexpr int shift(Form) { return 0; }
  static constexpr int words_per_block(Form form) { return form == Form::kWord ? 1 : 2; }

  template <class U>
  static KEYRNG_INLINE Words<U, 2> block(const Words<U, 2>& key, Halves<U> counter) {
    constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const U schedule[] = {key.word[0], key.word[1], key.word[0] ^ key.word[1] ^ 0x1BD11BDAu};
    U a = counter.high + schedule[0], b = counter.low + schedule[1];
    KEYRNG_UNROLL
    for (uint32_t round = 0; round < 20; ++round) {
      a = a + b;
      b = rotate_left(b, kRotations[round % 8]) ^ a;
      if (round % 4 == 3) {
        const uint32_t injection = round / 4 + 1;
        a = a + schedule[injection % 3];
        b = b + (schedule[(injection + 1) % 3] + injection);
      }
    }
    return {{a, b}};
  }

  // A block's elements, as words in memory order.
  template <Form kForm, class U>
  static KEYRNG_INLINE auto elements(const Words<U, 2>& block) {
    if constexpr (kForm == Form::kWord) return Words<U, 1>{{block.word[0] ^ block.word[1]}};
    else if constexpr (kForm == Form::kWide) return Words<U, 2>{{block.word[1], block.word[0]}};
    else return block;
  }
};

}  // namespace keyrng::KEYRNG_TARGET
