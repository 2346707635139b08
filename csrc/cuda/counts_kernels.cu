// Kernels for Poisson and binomial counts.
#include "cuda/staged.h"
#include "laws/counts.h"

namespace keyrng::KEYRNG_TARGET {

const Registration counts_kernels = {staged_kernel<Poisson>(), staged_kernel<Binomial>()};

}  // namespace keyrng::KEYRNG_TARGET
