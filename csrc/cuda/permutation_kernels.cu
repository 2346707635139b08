// The kernel for the keyed bijection.
#include "cuda/staged.h"
#include "laws/permutation.h"

namespace keyrng::KEYRNG_TARGET {

const Registration permutation_kernels = {staged_kernel<Permuted>()};

}  // namespace keyrng::KEYRNG_TARGET
