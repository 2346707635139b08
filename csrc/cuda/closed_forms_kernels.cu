// Kernels for the laws that are closed forms of one or two uniforms.
#include "cuda/staged.h"
#include "laws/geometric.h"
#include "laws/quantiles.h"
#include "laws/wald.h"

namespace keyrng::KEYRNG_TARGET {

const Registration closed_forms_kernels = {staged_kernel<quantiles::Laplace<float>>(),
                                           staged_kernel<quantiles::Laplace<double>>(),
                                           staged_kernel<quantiles::Logistic<float>>(),
                                           staged_kernel<quantiles::Logistic<double>>(),
                                           staged_kernel<quantiles::Rayleigh<float>>(),
                                           staged_kernel<quantiles::Rayleigh<double>>(),
                                           staged_kernel<quantiles::Pareto<float>>(),
                                           staged_kernel<quantiles::Pareto<double>>(),
                                           staged_kernel<quantiles::Weibull<float>>(),
                                           staged_kernel<quantiles::Weibull<double>>(),
                                           staged_kernel<quantiles::LogNormal<float>>(),
                                           staged_kernel<quantiles::LogNormal<double>>(),
                                           staged_kernel<Wald<float>>(),
                                           staged_kernel<Wald<double>>(),
                                           staged_kernel<Geometric<float>>(),
                                           staged_kernel<Geometric<double>>()};

}  // namespace keyrng::KEYRNG_TARGET
