// Kernels for the truncated normal.
#include "cuda/staged.h"
#include "laws/truncated.h"

namespace keyrng::KEYRNG_TARGET {

const Registration truncated_kernels = {staged_kernel<TruncatedNormal<float>>(),
                                        staged_kernel<TruncatedNormal<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
