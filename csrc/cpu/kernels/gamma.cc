// Kernels for the gamma law. A cheap test settles nearly all of a tile; the rest take the full one.
#include "laws/gamma.h"

#include "cpu/rejection.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

using gamma::Trial;

// How a precision reads the stream. kLanes elements fill kRegisters registers, and an attempt takes
// as many 64-bit draws.
template <class T>
struct Precision;

template <>
struct Precision<float> {
  static constexpr int kRegisters = 1;
  static constexpr Form kForm = Form::kWord;
  static constexpr auto kDtype = XLA_FFI_DataType_F32;

  static KEYRNG_INLINE F32 uniform(const uint32_t* words) { return signed_float(load<U32>(words)); }
  static KEYRNG_INLINE I32 joined(const I32 (&masks)[1]) { return masks[0]; }
  static KEYRNG_INLINE Trial<F32> trial(int, Halves<U32> wides) {
    return {gamma::fine_normal(wides.high), signed_float(wides.low)};
  }
  static KEYRNG_INLINE Trial<F32> trial_at(const uint32_t* const (&draws)[1], int position) {
    return trial(0, load_halves(draws[0] + 2 * position));
  }
};

template <>
struct Precision<double> {
  static constexpr int kRegisters = 2;
  static constexpr Form kForm = Form::kWide;
  static constexpr auto kDtype = XLA_FFI_DataType_F64;

  static KEYRNG_INLINE F64 uniform(const uint32_t* words) {
    return signed_double(load<U64>(words));
  }
  static KEYRNG_INLINE I32 joined(const I64 (&masks)[2]) {
    return I32(shuffle<Unzip<0>>(U32(masks[0]), U32(masks[1])));
  }
  static KEYRNG_INLINE Trial<F64> trial(int half, Halves<U32> first, Halves<U32> second) {
    const auto long_words = [half](Halves<U32> wides) {
      const Halves<U32> zipped = zip(wides.low, wides.high);
      return U64(half == 0 ? zipped.low : zipped.high);
    };
    return {normal_double(long_words(first)), signed_double(long_words(second))};
  }
  static KEYRNG_INLINE Trial<F64> trial_at(const uint32_t* const (&draws)[2], int position) {
    return {normal_double(load<U64>(draws[0] + 2 * position)), uniform(draws[1] + 2 * position)};
  }
};

// Finds each element's accepted y.
template <class T>
void find_accepted(const Tile& tile, Parameters<T> shapes, T* ys) {
  using P = Precision<T>;
  using F = Vector<T>;
  using Mask = Vector<typename Format<T>::Signed>;
  constexpr int kWidth = kLanesIn<F>;
  const int size = tile.size();

  TileArray<T> storage;
  const Parameters<T> spreads = {storage.at, shapes.mask};
  for (int i = 0; i < (shapes.shared() ? 1 : size); i += kLanes) {
    for (int at = i; at < i + kLanes; at += kWidth) {
      store(storage.at + at, gamma::spread(shapes.template at<F>(at)));
    }
  }

  WordBuffer buffers[P::kRegisters];
  const uint32_t* draws[P::kRegisters];
  for (int n = 0; n < P::kRegisters; ++n) draws[n] = tile.draw_attempt(n, Form::kWide, buffers[n]);
  const T* output = tile.output<T>();
  Pending pending;
  for (int i = 0; i < size; i += kLanes) {
    Mask accepted[P::kRegisters];
    KEYRNG_UNROLL
    for (int half = 0; half < P::kRegisters; ++half) {
      const int at = i + half * kWidth;
      __builtin_prefetch(output + at, 1);
      const Trial<F> trial = P::trial_at(draws, at);
      const F y = spreads.template at<F>(at) * trial.z;
      store(ys + at, y);
      accepted[half] = gamma::is_plainly_accepted(trial, y);
    }
    pending.add(i, size, ~P::joined(accepted));
  }

  pending.retry<P::kRegisters>(tile, gamma::kAttempts, [&](U32 positions, auto... wides) {
    T values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] = storage.at[positions[lane] & shapes.mask];
    }
    Mask accepted[P::kRegisters];
    KEYRNG_UNROLL
    for (int half = 0; half < P::kRegisters; ++half) {
      const Trial<F> trial = P::trial(half, wides...);
      const F y = load<F>(values + half * kWidth) * trial.z;
      accepted[half] = gamma::is_accepted(trial, y);
      store(values + half * kWidth, accepted[half] ? y : F{});
    }
    scatter(ys, positions, values);
    return ~P::joined(accepted);
  });
}

template <class Law, class T>
void fill(const Tile& tile) {
  using P = Precision<T>;
  using F = Vector<T>;
  const int size = tile.size();
  TileArray<T> storage, ys;
  const Parameters<T> shapes = tile.parameters(0, storage);
  find_accepted(tile, shapes, ys.at);

  T* output = tile.output<T>();
  const auto write = [&](auto value_at) __attribute__((always_inline)) {
    for (int i = 0; i < size; i += kLanesIn<F>) {
      const F a = shapes.template at<F>(i);
      const F value = value_at(i, a, Law::of(a, load<F>(ys.at + i)));
      store_up_to(output + i, gamma::is_valid(a) ? value : splat<F>(T(__builtin_nan(""))),
                  size - i);
    }
  };
  bool shrinks = false;
  for (int i = 0; i < (shapes.shared() ? 1 : size) && !shrinks; i += kLanesIn<F>) {
    shrinks = any(shapes.template at<F>(i) < 1);
  }
  if (!shrinks) return write([](int, F, F value) { return value; });
  WordBuffer buffer;
  const uint32_t* words = tile.draw(P::kForm, buffer);
  write([&](int i, F a, F value) {
    return Law::shrunk(value, gamma::log_shrinkage(a, P::uniform(words + i * P::kRegisters)));
  });
}

template <class Law, class T>
constexpr Kernel kernel(const char* name) {
  using P = Precision<T>;
  return {{name, P::kDtype, 1, P::kDtype}, for_each_tile<fill<Law, T>>, 4 * P::kRegisters};
}

}  // namespace

extern const Kernel gamma_kernels[] = {kernel<gamma::Value, float>("gamma"),
                                       kernel<gamma::Value, double>("gamma"),
                                       kernel<gamma::RelativeLog, float>("gamma_relative_log"),
                                       kernel<gamma::RelativeLog, double>("gamma_relative_log"),
                                       {}};

}  // namespace keyrng::KEYRNG_TARGET
