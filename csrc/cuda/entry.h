// Makes a kernel, for every generator, of a filler: the class that does one thread's work.
#pragma once

#include <cuda_runtime.h>

#include "cuda/balanced_threefry.h"
#include "cuda/kernel.h"

namespace keyrng::KEYRNG_TARGET {

// Asking room for few blocks per multiprocessor keeps ptxas from spilling registers to fit more.
template <class Filler>
constexpr int kLeastBlocks = 2;

// As a grid constant, the plan can be indexed without a copy to local memory.
template <class Filler>
__global__ void __launch_bounds__(kThreads, kLeastBlocks<Filler>)
    fill(const __grid_constant__ Plan plan) {
  Filler::run(plan, blockIdx.x, threadIdx.x);
}

template <class Gen>
using TunedForGpu = std::conditional_t<std::is_same_v<Gen, ThreeFry>, BalancedThreeFry, Gen>;

template <template <class, class> class Filler, class Law, class... Gen>
Kernel kernel_of(const Signature& signature, Types<Gen...>) {
  return {signature,
          {Kernel::Variant{fill<Filler<TunedForGpu<Gen>, Law>>,
                           Filler<TunedForGpu<Gen>, Law>::kElementBytes}...}};
}

}  // namespace keyrng::KEYRNG_TARGET
