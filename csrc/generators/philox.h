// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A key is Philox's two key words followed by
// the two high counter words.
#pragma once

#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

struct Philox {
  static constexpr const char* kName = "keyrng_philox";
  static constexpr int kKeyWords = 4;
  static constexpr bool kMultiplies = true;

  // A block holds 2^shift elements, which take `words_per_block` words of memory.
  static constexpr int shift(Form form) {
    return form == Form::kWord ? 2 : form == Form::kWide ? 1 : 0;
  }
  static constexpr int words_per_block(Form) { return 4; }

  template <class U>
  static KEYRNG_INLINE Words<U, 4> block(const Words<U, 4>& key, Halves<U> counter) {
    U c0 = counter.low, c1 = counter.high, c2 = key.word[2], c3 = key.word[3];
    KEYRNG_UNROLL
    for (uint32_t round = 0; round < 10; ++round) {
      const Halves<U> first = mul_wide(c0, 0xD2511F53u), second = mul_wide(c2, 0xCD9E8D57u);
      c0 = second.high ^ (c1 ^ (key.word[0] + round * 0x9E3779B9u));
      c1 = second.low;
      c2 = first.high ^ (c3 ^ (key.word[1] + round * 0xBB67AE85u));
      c3 = first.low;
    }
    return {{c0, c1, c2, c3}};
  }

  // A block's elements, as words in memory order.
  template <Form, class U>
  static KEYRNG_INLINE Words<U, 4> elements(const Words<U, 4>& block) {
    return block;
  }
};

}  // namespace keyrng::KEYRNG_TARGET
