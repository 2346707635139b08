// Kernels for the derivatives of gamma draws.
#include "laws/gamma_slope.h"

#include "cpu/staged.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

// Few floats need the continued fraction, but most vectors hold one. So those are packed together,
// and finished afterwards.
template <class Law>
__attribute__((flatten)) void fill_floats(const Tile& tile) {
  typename Preparer<Law>::Storage storage;
  const Preparer<Law> preparer(tile, storage);
  float* output = tile.output<float>();
  const int size = tile.size();
  TileArray<uint32_t> positions, gaps;
  int count = 0;
  for (int i = 0; i < size; i += kLanes) {
    const auto at = preparer.at(i);
    const auto partial = gamma_slope::slope_unless_high(at.a, at.x, at.relative_log);
    store_up_to(output + i, Law::result(at, partial.slope), size - i);
    const U32 own = lane_numbers() + uint32_t(i);
    const I32 is_left = partial.is_high & (I32(own) < size);
    store_where(gaps.at + count, view<uint32_t>(partial.gap), is_left);
    count += store_where(positions.at + count, own, is_left);
  }
  store(positions.at + count, U32{});
  store(gaps.at + count, U32{});
  for (int i = 0; i < count; i += kLanes) {
    const auto at = preparer.at(static_cast<const uint32_t*>(positions.at + i));
    const F32 values = Law::result(at, gamma_slope::high_slope(at.a, at.x, load<F32>(gaps.at + i)));
    for (int lane = 0; lane < kLanes && i + lane < count; ++lane) {
      output[positions.at[i + lane]] = values[lane];
    }
  }
}

template <class Law>
constexpr Kernel float_kernel() {
  return {staged_signature<Law>(), for_each_tile<fill_floats<Law>>, Law::kCost};
}

}  // namespace

extern const Kernel gamma_slope_kernels[] = {float_kernel<gamma_slope::OfValue<float>>(),
                                             staged_kernel<gamma_slope::OfValue<double>>(),
                                             float_kernel<gamma_slope::OfRelativeLog<float>>(),
                                             staged_kernel<gamma_slope::OfRelativeLog<double>>(),
                                             {}};

}  // namespace keyrng::KEYRNG_TARGET
