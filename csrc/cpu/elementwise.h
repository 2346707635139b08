// Makes a CPU kernel of an element-wise law. laws/law.h describes the form.
#pragma once

#include "cpu/tile.h"
#include "laws/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

template <class Law>
KEYRNG_INLINE void fill_elementwise(const Tile& tile) {
  using Word = typename Law::Word;
  using Output = typename Law::Output;
  using Parameter = typename Law::Parameter;
  using W = Vector<Word>;
  constexpr Form kForm = sizeof(Word) == 4 ? Form::kWord : Form::kWide;
  constexpr int kElementWords = sizeof(Word) / 4;

  Output* output = tile.output<Output>();
  WordBuffer buffer, extra_buffer;
  const uint32_t* words = tile.draw(kForm, buffer, output);
  const uint32_t* extras = Law::kExtra ? tile.draw_attempt(0, kForm, extra_buffer) : words;
  TileArray<Parameter> storage[2];
  Parameters<Parameter> parameters[2];
  for (int p = 0; p < Law::kParameters; ++p) parameters[p] = tile.parameters(p, storage[p]);

  const auto values_at = [&](int i) __attribute__((always_inline)) {
    Inputs<W> in = {load<W>(words + i * kElementWords), load<W>(extras + i * kElementWords), {}};
    for (int p = 0; p < Law::kParameters; ++p) {
      in.parameter[p] = widen<Word>(parameters[p].template at<LanesOf<Parameter, W>>(i));
    }
    return narrow<Output>(Law::apply(in));
  };
  const int size = tile.size();
  int i = 0;
  for (; i + kLanesIn<W> <= size; i += kLanesIn<W>) store(output + i, values_at(i));
  if (i < size) store_up_to(output + i, values_at(i), size - i);
}

template <class Law>
constexpr Kernel elementwise_kernel(const char* name, XLA_FFI_DataType output) {
  return {signature_of<Law>(name, output), for_each_tile<fill_elementwise<Law>>, Law::kCost};
}

}  // namespace keyrng::KEYRNG_TARGET
