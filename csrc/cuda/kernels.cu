// One kernel for each law, dtype and generator.
#include <cuda_runtime.h>

#include "cuda/balanced_threefry.h"
#include "cuda/filler.h"
#include "cuda/kernel.h"
#include "generators/philox.h"
#include "laws/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

// As a grid constant, the plan can be indexed without a copy to local memory. Asking room for
// just two blocks per multiprocessor keeps ptxas from spilling registers to fit more.
template <class AnyFiller>
__global__ void __launch_bounds__(kThreads, 2) fill(const __grid_constant__ Plan plan) {
  AnyFiller::run(plan, blockIdx.x, threadIdx.x);
}

template <class Law, Form kForm = kFormOf<Law>>
Kernel kernel_of(Signature signature) {
  using WithThreeFry = Filler<BalancedThreeFry, Law, kForm>;
  using WithPhilox = Filler<Philox, Law, kForm>;
  return {signature,
          {fill<WithThreeFry>, WithThreeFry::kElementBytes},
          {fill<WithPhilox>, WithPhilox::kElementBytes}};
}

}  // namespace keyrng::KEYRNG_TARGET

#define KEYRNG_KERNEL(Law, name, dtype) \
  kernel_of<Law>(signature_of<Law>(name, XLA_FFI_DataType_##dtype)),

const keyrng::Kernel* keyrng::cuda_kernels() {
  using namespace KEYRNG_TARGET;
  static const Kernel kernels[] = {kernel_of<Bits<uint32_t>, Form::kBlock>(kBlockSignature),
                                   KEYRNG_ELEMENTWISE_LAWS(KEYRNG_KERNEL){}};
  return kernels;
}
