// Kernels for Zipf and logarithmic counts.
#include "laws/dyadic_rejection.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel dyadic_rejection_kernels[] = {
    staged_kernel<Zipf>(), staged_kernel<LogSeries>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
