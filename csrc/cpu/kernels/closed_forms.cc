// Kernels for the laws that are closed forms of one or two uniforms.
#include "cpu/staged.h"
#include "laws/geometric.h"
#include "laws/quantiles.h"
#include "laws/wald.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

template <class T>
void run_geometric(const Job& job, const Tiling& tiling, int64_t first_tile, int64_t end_tile) {
  const ParameterOperand& p = job.parameters[0];
  const bool has_runs = p.rank > 0 || p.key_stride != 0 ||
                        !(*static_cast<const T*>(p.data) >= Geometric<T>::kLeastWithoutRuns);
  if (has_runs) StagedTiles<Geometric<T>>::run(job, tiling, first_tile, end_tile);
  else StagedTiles<GeometricWithoutRuns<T>>::run(job, tiling, first_tile, end_tile);
}

template <class T>
constexpr Kernel geometric_kernel() {
  return {staged_signature<Geometric<T>>(), run_geometric<T>, Geometric<T>::kCost};
}

}  // namespace

extern const Kernel closed_forms_kernels[] = {staged_kernel<quantiles::Laplace<float>>(),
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
                                              geometric_kernel<float>(),
                                              geometric_kernel<double>(),
                                              {}};

}  // namespace keyrng::KEYRNG_TARGET
