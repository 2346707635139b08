// Kernels for the laws that turn one element of the stream into one value.
#include "cuda/elementwise.h"
#include "laws/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

#define KEYRNG_KERNEL(Law, name, dtype) elementwise_kernel<Law>(name, XLA_FFI_DataType_##dtype),

const Registration elementwise_kernels = {
    kernel_of<ElementwiseFiller, Blocks>(kBlockSignature, Generators{}),
    KEYRNG_ELEMENTWISE_LAWS(KEYRNG_KERNEL)};

}  // namespace keyrng::KEYRNG_TARGET
