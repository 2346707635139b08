// Kernels for Zipf and logarithmic counts.
#include "laws/octaves.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel octaves_kernels[] = {staged_kernel<Zipf>(), staged_kernel<LogSeries>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
