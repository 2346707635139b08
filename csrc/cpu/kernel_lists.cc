// Gathers one instruction set's kernels. Each file kernels/NAME.cc defines the list NAME_kernels.
#include "cpu/kernel.h"
#include "kernel_files.h"

namespace keyrng::KEYRNG_TARGET {

#define KEYRNG_DECLARE(name) extern const Kernel name##_kernels[];
KEYRNG_KERNEL_FILES(KEYRNG_DECLARE)

const Kernel* const* kernel_lists() {
#define KEYRNG_LIST(name) name##_kernels,
  static const Kernel* const lists[] = {KEYRNG_KERNEL_FILES(KEYRNG_LIST) nullptr};
  return lists;
}

}  // namespace keyrng::KEYRNG_TARGET
