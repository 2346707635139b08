// Twin of `scramble` in keyrng/laws/permutation.py.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

// A multiply-xorshift-multiply hash, whose high bits depend on all of the word.
template <class U>
KEYRNG_INLINE U scramble(U word) {
  word *= 0x9E3779B1u;
  return (word ^ (word >> 15)) * 0x85EBCA6Bu;
}

}  // namespace keyrng::KEYRNG_TARGET
