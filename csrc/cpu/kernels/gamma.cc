// Kernels for the gamma law.
#include "laws/gamma.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel gamma_kernels[] = {staged_kernel<Gamma<float>>(),
                                       staged_kernel<Gamma<double>>(),
                                       staged_kernel<GammaRelativeLog<float>>(),
                                       staged_kernel<GammaRelativeLog<double>>(),
                                       {}};

}  // namespace keyrng::KEYRNG_TARGET
