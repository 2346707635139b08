// What the generators have in common. docs/reproducibility.md describes the counter space.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

template <class U, int kCount>
struct Words {
  U word[kCount];
};

// What one element of a stream is.
enum class Form {
  kWord,   // 32 bits
  kWide,   // 64 bits, the low word first in memory
  kBlock,  // the generator's whole output, which is a child key
};

// The block at counter (tag, n) is the key of the n-th part, or of a law's n-th further stream.
constexpr uint32_t kPartTag = 0xC0000004, kAttemptTag = 0xC0000005;

}  // namespace keyrng::KEYRNG_TARGET
