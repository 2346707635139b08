// Kernels for the laws that turn one element of the stream into one value.
#include "cpu/elementwise.h"

#include "laws/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

void fill_blocks(const Tile& tile) {
  uint32_t* output = tile.output<uint32_t>(tile.key_words());
  WordBuffer buffer;
  memcpy(output, tile.draw(Form::kBlock, buffer, output), tile.size() * tile.key_words() * 4);
}

}  // namespace

#define KEYRNG_KERNEL(Law, name, dtype) elementwise_kernel<Law>(name, XLA_FFI_DataType_##dtype),

extern const Kernel elementwise_kernels[] = {{kBlockSignature, for_each_tile<fill_blocks>, 2},
                                             KEYRNG_ELEMENTWISE_LAWS(KEYRNG_KERNEL){}};

}  // namespace keyrng::KEYRNG_TARGET
