// Kernels for the derivatives of gamma draws.
#include "cuda/staged.h"
#include "laws/gamma_slope.h"

namespace keyrng::KEYRNG_TARGET {

const Registration gamma_slope_kernels = {staged_kernel<gamma_slope::OfValue<float>>(),
                                          staged_kernel<gamma_slope::OfValue<double>>(),
                                          staged_kernel<gamma_slope::OfRelativeLog<float>>(),
                                          staged_kernel<gamma_slope::OfRelativeLog<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
