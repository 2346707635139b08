// Kernels for the derivatives of gamma draws.
#include "laws/gamma_slope.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel gamma_slope_kernels[] = {staged_kernel<gamma_slope::OfValue<float>>(),
                                             staged_kernel<gamma_slope::OfValue<double>>(),
                                             staged_kernel<gamma_slope::OfRelativeLog<float>>(),
                                             staged_kernel<gamma_slope::OfRelativeLog<double>>(),
                                             {}};

}  // namespace keyrng::KEYRNG_TARGET
