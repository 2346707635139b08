// Sums of three floats. Twin of keyrng/_src/numerics/float_triples.py.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

// The rounded sum and its error, by Knuth's TwoSum.
template <class F>
KEYRNG_INLINE Halves<F> two_sum(F a, F b) {
  const F sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// Each part is below the last digit of the one before, so `high` has the sum's sign.
template <class F>
struct Triple {
  F high, middle, low;

  KEYRNG_INLINE Triple plus(F number) const {
    const Halves<F> first = two_sum(high, number), second = two_sum(first.low, middle);
    const Halves<F> top = two_sum(first.high, second.high);
    const Halves<F> rest = two_sum(top.low, second.low + low);
    return {top.high, rest.high, rest.low};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
