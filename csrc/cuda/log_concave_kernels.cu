// Kernels for gamma and beta values on an interval.
#include "cuda/staged.h"
#include "laws/log_concave.h"

namespace keyrng::KEYRNG_TARGET {

const Registration log_concave_kernels = {
    staged_kernel<LogGammaOffset<float>>(), staged_kernel<LogGammaOffset<double>>(),
    staged_kernel<LogitBetaOffset<float>>(), staged_kernel<LogitBetaOffset<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
