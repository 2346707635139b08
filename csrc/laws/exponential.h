// The exponential and Gumbel laws. Twin of keyrng/_src/laws/exponential.py.
#pragma once

#include "laws/uniform.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

// The signed uniform of a 32-bit or a 64-bit word.
template <class Word, class W>
KEYRNG_INLINE auto signed_unit(W word) {
  if constexpr (sizeof(Word) == 4) return signed_float(word);
  else return signed_double(word);
}

// -log(1 - u), to full relative precision at both ends.
template <class F>
KEYRNG_INLINE F exponential_quantile(F signed_unit) {
  return -shifted_logarithm(-signed_unit, signed_unit > 0);
}

template <class Word>
struct Exponential : Elementwise<Word, Word> {
  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(exponential_quantile(signed_unit<Word>(in.word)));
  }
};

template <class Word>
struct Gumbel : Elementwise<Word, Word> {
  static constexpr int kCost = 3;

  template <class W>
  static KEYRNG_INLINE W apply(const Inputs<W>& in) {
    return bit_cast<W>(-logarithm(exponential_quantile(-signed_unit<Word>(in.word))));
  }
};

}  // namespace keyrng::KEYRNG_TARGET
