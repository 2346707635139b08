// Kernels for the gamma law.
#include "cuda/staged.h"
#include "laws/gamma.h"

namespace keyrng::KEYRNG_TARGET {

const Registration gamma_kernels = {staged_kernel<Gamma<float>>(), staged_kernel<Gamma<double>>(),
                                    staged_kernel<GammaRelativeLog<float>>(),
                                    staged_kernel<GammaRelativeLog<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
