// Kernels for counts on an interval.
#include "laws/count_offsets.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel count_offsets_kernels[] = {staged_kernel<PoissonOffset>(),
                                               staged_kernel<BinomialOffset>(),
                                               staged_kernel<NegativeBinomialOffset>(),
                                               {}};

}  // namespace keyrng::KEYRNG_TARGET
