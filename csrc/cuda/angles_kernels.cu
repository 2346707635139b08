// Kernels for von Mises and von Mises-Fisher angles.
#include "cuda/staged.h"
#include "laws/angles.h"

namespace keyrng::KEYRNG_TARGET {

const Registration angles_kernels = {
    staged_kernel<VonMises<float>>(), staged_kernel<VonMises<double>>(),
    staged_kernel<PolarAngle<float>>(), staged_kernel<PolarAngle<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
