// Reading rows of scores in any float format, and finding their extremes.
#pragma once

#include <cstdlib>

#include "cpu/host/huge_pages.h"
#include "cpu/kernel.h"
#include "cpu/picks/job.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET::picks {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The type that scores stored as S are computed in.
template <class S>
using RealFor = std::conditional_t<std::is_same_v<S, double>, double, float>;

template <class T>
constexpr T kInfinity = T(__builtin_inf());

template <class V>
KEYRNG_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
KEYRNG_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

// Calls `run` with the job's scores as a typed pointer.
template <class Run>
void with_scores(const RowJob& job, Run run) {
  switch (job.type) {
    case ScoreType::kFloat16: return run(static_cast<const Float16*>(job.scores));
    case ScoreType::kBFloat16: return run(static_cast<const BFloat16*>(job.scores));
    case ScoreType::kFloat32: return run(static_cast<const float*>(job.scores));
    case ScoreType::kFloat64: return run(static_cast<const double*>(job.scores));
  }
}

// Where a row's values start in an operand that has `length` of them.
template <class T>
const T* operand_of(const RowJob& job, int operand, int64_t row, int64_t length = 1) {
  return static_cast<const T*>(job.operands[operand]) + (job.is_shared[operand] ? 0 : row * length);
}

// `Threads::share` for a lambda.
template <class Run>
void share(const RowJob& job, int64_t tasks, int64_t work, const Run& run) {
  const auto call = [](const void* context, int64_t first, int64_t end) {
    (*static_cast<const Run*>(context))(first, end);
  };
  job.threads->share(tasks, work, call, &run);
}

// Uninitialised memory, with room for a vector past its end. It is null if there is none to be had.
template <class T>
class Scratch {
 public:
  Scratch(const RowJob& job, int64_t count)
      : memory_(std::malloc(count * sizeof(T) + 2 * kAlignment)) {
    if (!memory_) job.threads->report_out_of_memory();
    else ask_for_huge_pages(memory_, count * sizeof(T));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::free(memory_); }

  operator T*() const {
    return reinterpret_cast<T*>((reinterpret_cast<uintptr_t>(memory_) + kAlignment - 1) &
                                ~(kAlignment - 1));
  }

 private:
  static constexpr uintptr_t kAlignment = 64;
  void* const memory_;
};

KEYRNG_INLINE U32 load_16_bit_words(const void* source) {
#if defined(__AVX512F__)
  return U32(_mm512_cvtepu16_epi32(load<__m256i>(source)));
#elif defined(__AVX2__)
  return U32(_mm256_cvtepu16_epi32(load<__m128i>(source)));
#else
  return convert<uint32_t>(load<LanesOf<uint16_t, U32>>(source));
#endif
}

KEYRNG_INLINE F32 load_scores(const float* source) { return load<F32>(source); }
KEYRNG_INLINE F64 load_scores(const double* source) { return load<F64>(source); }
KEYRNG_INLINE F32 load_scores(const BFloat16* source) {
  return view<float>(load_16_bit_words(source) << 16);
}

KEYRNG_INLINE F32 load_scores(const Float16* source) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(load<__m256i>(source));
#else
  const U32 bits = load_16_bit_words(source);
  const I32 size = I32(bits & 0x7fff);
  const I32 normal = (size << 13) + (size < 0x7c00 ? splat<I32>(112 << 23) : 224 << 23);
  const F32 value = size < 0x400 ? convert<float>(size) * 0x1p-24f : view<float>(normal);
  return view<float>(view<uint32_t>(value) | (bits >> 15 << 31));
#endif
}

template <class S>
using VectorFor = Vector<RealFor<S>>;

template <class S>
constexpr int kLanesFor = kLanesIn<VectorFor<S>>;

// Where fewer than a vector of scores are left, the last one fills the other lanes.
template <class S>
KEYRNG_INLINE VectorFor<S> load_scores(const S* source, int64_t left) {
  if (__builtin_expect(left >= kLanesFor<S>, 1)) return load_scores(source);
  S padded[kLanesFor<S>];
  for (int lane = 0; lane < kLanesFor<S>; ++lane) {
    padded[lane] = source[lesser<int64_t>(lane, left - 1)];
  }
  return load_scores(padded);
}

template <int kDistance>
struct Rotate {
  static constexpr int source(int lane) { return (lane + kDistance) % kLanes; }
};

// Combines all lanes by an associative operation, and leaves the result in every lane.
template <int kWords = kLanes / 2, class V, class Combine>
KEYRNG_INLINE V across_lanes(V lanes, Combine combine) {
  if constexpr (kWords * 4 < sizeof(LaneType<V>)) {
    return lanes;
  } else {
    const V rotated = V(shuffle<Rotate<kWords>>(U32(lanes), U32(lanes)));
    return across_lanes<kWords / 2>(combine(lanes, rotated), combine);
  }
}

// The larger of two logits, or NaN if either is.
struct LargerLogit {
  template <class V>
  KEYRNG_INLINE V operator()(V a, V b) const {
    return b == b ? greater(b, a) : b;
  }
};

// The scores of a non-empty range, combined by an operation that may see a score twice. The result
// is in every lane.
template <class Combine, class S>
VectorFor<S> extreme_of(const S* scores, int64_t count) {
  constexpr int kStep = kLanesFor<S>, kChains = 4;
  const Combine combine;
  VectorFor<S> extreme = load_scores(scores, count);
  int64_t i = kStep;
  if (count > 2 * kChains * kStep) {
    VectorFor<S> chains[kChains] = {extreme, extreme, extreme, extreme};
    for (; i + kChains * kStep <= count; i += kChains * kStep) {
      KEYRNG_UNROLL
      for (int c = 0; c < kChains; ++c) {
        chains[c] = combine(chains[c], load_scores(scores + i + c * kStep));
      }
    }
    extreme = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  }
  for (; i < count; i += kStep) {
    extreme = combine(extreme, load_scores(scores + lesser(i, count - kStep)));
  }
  return across_lanes(extreme, combine);
}

// `extreme_of` one of the job's rows, on several threads if it is long.
template <class Combine, class S>
VectorFor<S> extreme_of_row(const RowJob& job, const S* row) {
  constexpr int64_t kRanges = 16;
  if (job.length < 1 << 19) return extreme_of<Combine>(row, job.length);
  RealFor<S> extremes[kRanges];
  share(job, kRanges, job.length / 2, [&](int64_t first, int64_t end) {
    for (int64_t range = first; range < end; ++range) {
      const int64_t from = job.length * range / kRanges, to = job.length * (range + 1) / kRanges;
      extremes[range] = extreme_of<Combine>(row + from, to - from)[0];
    }
  });
  return extreme_of<Combine>(extremes, kRanges);
}

KEYRNG_INLINE F64 exp_of_gap(F64 x) { return exponential(x); }

// `exponential` in fewer steps and good to 2e-7, since a long row spends most of its time here.
KEYRNG_INLINE F32 exp_of_gap(F32 x) {
  // The minimax polynomial for the relative error on [-ln(2) / 2, ln(2) / 2] that gives 1 at 0.
  constexpr float kCoefficients[] = {0.008290307f, 0.041897975f, 0.16667637f,
                                     0.4999915f,   0.9999997f,   1.0f};
  const F32 rounded = mul_add(x, splat<F32>(1.44269504f), splat<F32>(kRounder<float>));
  const F32 exponent = rounded - kRounder<float>;
#if defined(__FMA__) || defined(__aarch64__)
  const F32 rest = mul_add(exponent, splat<F32>(float(-kLn2High - kLn2Low)), x);
#else
  const F32 rest = x - exponent * float(kLn2High) - exponent * float(kLn2Low);
#endif
  const F32 fraction = polynomial(kCoefficients, rest);
  constexpr float kLeast = -87.33f;  // its exponential is about the smallest normal float
#if defined(__AVX512F__)
  const __mmask16 is_normal = _mm512_cmp_ps_mask(x, splat<F32>(kLeast), _CMP_GT_OQ);
  return _mm512_maskz_scalef_ps(is_normal, fraction, exponent);
#else
  return x > kLeast ? view<float>(view<uint32_t>(fraction) + (view<uint32_t>(rounded) << 23))
                    : F32{};
#endif
}

// exp(difference), where the NaN that two infinite logits leave counts as no difference.
template <class V>
KEYRNG_INLINE V relative_weight(V difference) {
  return exp_of_gap(lesser(difference, V{}));
}

}  // namespace keyrng::KEYRNG_TARGET::picks
