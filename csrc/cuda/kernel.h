// What the handler knows of the kernels, which alone need nvcc.
#pragma once

#include "cuda/plan.h"

namespace keyrng {

struct Kernel {
  Signature signature;
  struct Variant {
    void (*function)(Plan);
    int element_bytes;
  } threefry, philox;
};

// The list ends with a kernel that has no law.
const Kernel* cuda_kernels();

}  // namespace keyrng
