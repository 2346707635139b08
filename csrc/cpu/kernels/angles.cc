// Kernels for von Mises and von Mises-Fisher angles.
#include "laws/angles.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel angles_kernels[] = {staged_kernel<VonMises<float>>(),
                                        staged_kernel<VonMises<double>>(),
                                        staged_kernel<PolarAngle<float>>(),
                                        staged_kernel<PolarAngle<double>>(),
                                        {}};

}  // namespace keyrng::KEYRNG_TARGET
