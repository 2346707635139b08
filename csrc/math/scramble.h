// Twin of `scramble` in keyrng/_src/laws/permutation.py.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

constexpr uint32_t kScrambleFirst = 0x9E3779B1, kScrambleShift = 15, kScrambleSecond = 0x85EBCA6B;

// A multiply-xorshift-multiply hash, whose high bits depend on all of the word.
template <class U>
KEYRNG_INLINE U scramble(U word) {
  word *= kScrambleFirst;
  return (word ^ (word >> kScrambleShift)) * kScrambleSecond;
}

}  // namespace keyrng::KEYRNG_TARGET
