// An element-wise law turns one element of the stream into one value. It derives from Elementwise
// and has `static W apply(const Inputs<W>&)`, where W is one or more lanes of Word. The result
// holds the bits of the output in its low end.
#pragma once

#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

template <class WordType, class OutputType, int kParameterCount = 0, bool kTakesExtra = false>
struct Elementwise {
  using Word = WordType;      // uint32_t for Form::kWord, uint64_t for Form::kWide
  using Output = OutputType;  // an unsigned integer as wide as the result
  using Parameter = std::conditional_t<sizeof(Output) == 8, uint64_t, uint32_t>;
  static constexpr int kParameters = kParameterCount;
  static constexpr bool kExtra = kTakesExtra;
  static constexpr int kCost = 1;  // time per element, in draws of bits
};

template <class W>
struct Inputs {
  W word;
  W extra;  // the same element of attempt 0's stream, for a law with kExtra
  W parameter[2];
};

}  // namespace keyrng::KEYRNG_TARGET
