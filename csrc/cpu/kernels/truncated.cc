// Kernels for the truncated normal. They run the steps of `TruncatedNormal` in an order that suits
// a CPU.
#include "laws/truncated.h"

#include "cpu/tile.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

using truncated::Draw;
using truncated::Interval;

// Each step runs over this many vectors before the next begins.
constexpr int kVectorsPerPass = 8;

template <class T>
KEYRNG_INLINE Draw<Vector<T>> draw_at(const uint32_t* words, int position) {
  if constexpr (sizeof(T) == 4) return {signed_float(load<U32>(words + position))};
  else return {signed_double(load<U64>(words + 2 * position))};
}

template <class T, bool kShared>
void fill_between(const Tile& tile, Parameters<T> lower, Parameters<T> upper) {
  using F = Vector<T>;
  T* output = tile.output<T>();
  WordBuffer buffer;
  const uint32_t* words = tile.draw(sizeof(T) == 4 ? Form::kWord : Form::kWide, buffer, output);

  Interval<F> intervals[kShared ? 1 : kVectorsPerPass];
  const auto interval_at = [&](int i) {
    return truncated::interval_between(lower.template at<F>(i), upper.template at<F>(i));
  };
  if (kShared) intervals[0] = interval_at(0);

  const int size = tile.size();
  for (int first = 0; first < size; first += kVectorsPerPass * kLanesIn<F>) {
    const auto pass = [&](auto step) __attribute__((always_inline)) {
      for (int v = 0, i = first; v < kVectorsPerPass && i < size; ++v, i += kLanesIn<F>) {
        step(v, i, intervals[kShared ? 0 : v]);
      }
    };
    F tail[kVectorsPerPass], depth[kVectorsPerPass], distance[kVectorsPerPass];
    F excess[kVectorsPerPass];
    if (!kShared) pass([&](int, int i, auto& in) { in = interval_at(i); });
    MaskOf<F> needs_solving = {};
    pass([&](int v, int i, auto& in) {
      tail[v] = draw_at<T>(words, i).tail(in);
      needs_solving |= !truncated::is_tabled(tail[v], in.anchor);
    });
    const auto write = [&](auto distance_at) __attribute__((always_inline)) {
      pass([&](int v, int i, auto& in) {
        store_up_to(output + i, draw_at<T>(words, i).value(distance_at(v, in), in), size - i);
      });
    };
    if (!any(needs_solving)) {
      write([&](int v, auto&) { return truncated::tabled_distance(tail[v]); });
      continue;
    }
    pass([&](int v, int, auto&) { depth[v] = -logarithm(tail[v]); });
    pass([&](int v, int, auto& in) { distance[v] = truncated::rough_distance(depth[v], in); });
    for (int step = 0; step < truncated::kHalleySteps<T>; ++step) {
      pass([&](int v, int, auto& in) {
        excess[v] = truncated::hazard_excess(in.anchor + distance[v]);
      });
      pass([&](int v, int, auto& in) {
        distance[v] = truncated::halley_step(distance[v], excess[v], depth[v], in);
      });
    }
    write([&](int v, auto& in) {
      const auto is_tabled = truncated::is_tabled(tail[v], in.anchor);
      if (!any(is_tabled)) return distance[v];
      return is_tabled ? truncated::tabled_distance(tail[v]) : distance[v];
    });
  }
}

template <class T>
void fill(const Tile& tile) {
  TileArray<T> storage[2];
  const auto lower = tile.parameters(0, storage[0]), upper = tile.parameters(1, storage[1]);
  if (lower.shared() && upper.shared()) fill_between<T, true>(tile, lower, upper);
  else fill_between<T, false>(tile, lower, upper);
}

template <class T>
constexpr Kernel kernel() {
  using Law = TruncatedNormal<T>;
  return {staged_signature<Law>(), for_each_tile<fill<T>>, Law::kCost};
}

}  // namespace

extern const Kernel truncated_kernels[] = {kernel<float>(), kernel<double>(), {}};

}  // namespace keyrng::KEYRNG_TARGET
