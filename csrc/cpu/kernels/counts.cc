// Kernels for Poisson and binomial counts.
#include "laws/counts.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel counts_kernels[] = {staged_kernel<Poisson>(), staged_kernel<Binomial>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
