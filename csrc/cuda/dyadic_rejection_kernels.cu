// Kernels for Zipf and logarithmic counts.
#include "cuda/staged.h"
#include "laws/dyadic_rejection.h"

namespace keyrng::KEYRNG_TARGET {

const Registration dyadic_rejection_kernels = {staged_kernel<Zipf>(), staged_kernel<LogSeries>()};

}  // namespace keyrng::KEYRNG_TARGET
