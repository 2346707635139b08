// Kernels for hypergeometric counts.
#include "laws/hypergeometric.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel hypergeometric_kernels[] = {staged_kernel<Hypergeometric>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
