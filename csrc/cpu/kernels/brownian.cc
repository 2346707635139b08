// Kernels for Brownian increments and areas.
#include "laws/brownian.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

extern const Kernel brownian_kernels[] = {staged_kernel<Brownian<float, false>>(),
                                          staged_kernel<Brownian<float, true>>(),
                                          staged_kernel<Brownian<double, false>>(),
                                          staged_kernel<Brownian<double, true>>(),
                                          staged_kernel<DeepBrownian<float, false>>(),
                                          staged_kernel<DeepBrownian<float, true>>(),
                                          staged_kernel<DeepBrownian<double, false>>(),
                                          staged_kernel<DeepBrownian<double, true>>(),
                                          {}};

}  // namespace keyrng::KEYRNG_TARGET
