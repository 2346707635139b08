// Kernels for gamma and beta values on an interval.
#include "laws/log_concave.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel log_concave_kernels[] = {staged_kernel<LogGammaOffset<float>>(),
                                             staged_kernel<LogGammaOffset<double>>(),
                                             staged_kernel<LogitBetaOffset<float>>(),
                                             staged_kernel<LogitBetaOffset<double>>(),
                                             {}};

}  // namespace keyrng::KEYRNG_TARGET
