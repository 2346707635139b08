// What the handler knows of the kernels, which alone need nvcc.
#pragma once

#include <initializer_list>
#include <vector>

#include "cuda/plan.h"
#include "generators/catalogue.h"

namespace keyrng {

struct Kernel {
  Signature signature;
  struct Variant {
    void (*function)(Plan);
    int element_bytes;
  } by_generator[KEYRNG_TARGET::Generators::kCount];
};

inline std::vector<Kernel>& cuda_kernels() {
  static std::vector<Kernel> kernels;
  return kernels;
}

// Each file NAME_kernels.cu defines one of these, which lists its kernels when the library loads.
struct Registration {
  Registration(std::initializer_list<Kernel> kernels) {
    cuda_kernels().insert(cuda_kernels().end(), kernels);
  }
};

}  // namespace keyrng
