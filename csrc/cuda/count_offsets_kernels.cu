// Kernels for counts on an interval.
#include "cuda/staged.h"
#include "laws/count_offsets.h"

namespace keyrng::KEYRNG_TARGET {

const Registration count_offsets_kernels = {staged_kernel<PoissonOffset>(),
                                            staged_kernel<BinomialOffset>(),
                                            staged_kernel<NegativeBinomialOffset>()};

}  // namespace keyrng::KEYRNG_TARGET
