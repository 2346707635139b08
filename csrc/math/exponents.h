// The binary exponents of normal floats. Twin of keyrng/_src/numerics/exponents.py.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

// floor(log2(x)) for x > 0.
template <class F>
KEYRNG_INLINE auto exponent_of(F x) {
  return (view<int32_t>(x) >> 23) - 127;
}

template <class I>
KEYRNG_INLINE auto power_of_two(I exponent) {
  return view<float>((view<uint32_t>(exponent) + 127u) << 23);
}

}  // namespace keyrng::KEYRNG_TARGET
