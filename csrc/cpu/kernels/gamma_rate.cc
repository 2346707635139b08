// Kernels for the rates of negative binomial counts.
#include "laws/gamma_rate.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel gamma_rate_kernels[] = {staged_kernel<GammaRate>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
