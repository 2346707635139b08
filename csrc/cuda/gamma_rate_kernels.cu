// Kernels for the rates of negative binomial counts.
#include "cuda/staged.h"
#include "laws/gamma_rate.h"

namespace keyrng::KEYRNG_TARGET {

const Registration gamma_rate_kernels = {staged_kernel<GammaRate>()};

}  // namespace keyrng::KEYRNG_TARGET
