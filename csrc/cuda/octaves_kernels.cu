// Kernels for Zipf and logarithmic counts.
#include "cuda/staged.h"
#include "laws/octaves.h"

namespace keyrng::KEYRNG_TARGET {

const Registration octaves_kernels = {staged_kernel<Zipf>(), staged_kernel<LogSeries>()};

}  // namespace keyrng::KEYRNG_TARGET
