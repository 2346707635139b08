// Kernels for hypergeometric counts.
#include "cuda/staged.h"
#include "laws/hypergeometric.h"

namespace keyrng::KEYRNG_TARGET {

const Registration hypergeometric_kernels = {staged_kernel<Hypergeometric>()};

}  // namespace keyrng::KEYRNG_TARGET
