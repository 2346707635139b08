// The vector forms of the operations in lanes.h: the only code that names an instruction set.
#pragma once

#include "math/lanes.h"

#if defined(__SSE2__)
// GCC 12 takes the unused lanes in its own AVX-512 headers for uninitialised variables.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace keyrng::KEYRNG_TARGET {

template <class T, int kCount>
struct VectorType {
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class V>
using LaneType = std::decay_t<decltype(std::declval<V>()[0])>;

template <class V>
constexpr int kLanesIn = sizeof(V) / sizeof(LaneType<V>);

template <class T, class Like>
struct Rebind<T, Like, std::void_t<LaneType<Like>>> : VectorType<T, kLanesIn<Like>> {};

// One register of T.
template <class T>
using Vector = typename VectorType<T, KEYRNG_VECTOR_BYTES / sizeof(T)>::type;

using U32 = Vector<uint32_t>;
using I32 = Vector<int32_t>;
using F32 = Vector<float>;
using U64 = Vector<uint64_t>;
using I64 = Vector<int64_t>;
using F64 = Vector<double>;
constexpr int kLanes = kLanesIn<U32>;

template <class V>
KEYRNG_INLINE V load(const void* source) {
  V lanes;
  memcpy(&lanes, source, sizeof lanes);
  return lanes;
}

template <class V>
KEYRNG_INLINE void store(void* target, V lanes) {
  memcpy(target, &lanes, sizeof lanes);
}

template <class T, class V, class = LaneType<V>>
KEYRNG_INLINE LanesOf<T, V> convert(V lanes) {
  return __builtin_convertvector(lanes, LanesOf<T, V>);
}

// `convert` between unsigned types, for the cases that compilers would take lane by lane.
template <class T, class V>
KEYRNG_INLINE LanesOf<T, V> widen(V lanes) {
  using Result = LanesOf<T, V>;
  if constexpr (sizeof(Result) == sizeof(V)) return lanes;
#if defined(__AVX512F__)
  else return Result(_mm512_cvtepu32_epi64(__m256i(lanes)));
#elif defined(__AVX2__)
  else return Result(_mm256_cvtepu32_epi64(__m128i(lanes)));
#else
  else return convert<T>(lanes);
#endif
}

template <class T, class V>
KEYRNG_INLINE LanesOf<T, V> narrow(V lanes) {
  using Result [[maybe_unused]] = LanesOf<T, V>;
  constexpr int kFrom = sizeof(LaneType<V>), kTo = sizeof(T);
  if constexpr (kFrom == kTo) return lanes;
#if defined(__AVX512F__)
  else if constexpr (kFrom == 4 && kTo == 1) return Result(_mm512_cvtepi32_epi8(__m512i(lanes)));
  else if constexpr (kFrom == 8 && kTo == 1) return Result(_mm512_cvtepi64_epi8(__m512i(lanes))[0]);
#elif defined(__AVX2__)
  else if constexpr (kFrom == 4 && kTo == 1 && sizeof(V) == 32) {
    const __m128i halves = __m128i(convert<uint16_t>(lanes & 0xff));
    return Result(_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
  }
#endif
  else if constexpr (kFrom > 2 * kTo) {
    return narrow<T>(convert<std::conditional_t<kFrom == 8, uint32_t, uint16_t>>(lanes));
  } else {
    return convert<T>(lanes);
  }
}

// Lane i of the result is lane `Pattern::source(i)` of a and b laid end to end.
template <class Pattern, int... kLane>
KEYRNG_INLINE U32 shuffle(U32 a, U32 b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(kLane)...);
#else
  return __builtin_shuffle(a, b, U32{Pattern::source(kLane)...});
#endif
}

template <class Pattern>
KEYRNG_INLINE U32 shuffle(U32 a, U32 b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes>{});
}

template <int kHalf>
struct Zip {
  static constexpr int source(int lane) {
    return kHalf * kLanes / 2 + lane / 2 + lane % 2 * kLanes;
  }
};

template <int kParity>
struct Unzip {
  static constexpr int source(int lane) { return 2 * lane + kParity; }
};

// a0 b0 a1 b1 ..., whose first half is `low`.
KEYRNG_INLINE Halves<U32> zip(U32 a, U32 b) {
  return {shuffle<Zip<1>>(a, b), shuffle<Zip<0>>(a, b)};
}

// The halves of as many 64-bit words as U32 has lanes.
KEYRNG_INLINE Halves<U32> load_halves(const void* source) {
  const U32 first = load<U32>(source), second = load<U32>(static_cast<const U32*>(source) + 1);
  return {shuffle<Unzip<1>>(first, second), shuffle<Unzip<0>>(first, second)};
}

KEYRNG_INLINE U32 lane_numbers() {
  constexpr uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<U32>(numbers);
}

// Each lane of the result is `table[index]`.
template <class T>
KEYRNG_INLINE LanesOf<T, U32> gather(const T* table, U32 index) {
  LanesOf<T, U32> picked{};
  KEYRNG_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) picked[lane] = table[index[lane]];
  return picked;
}

// `gather` for indices below kLanes, which one permutation can serve.
template <class T>
KEYRNG_INLINE Vector<T> gather_near(const T* table, U32 index) {
#if defined(__AVX512F__)
  return Vector<T>(_mm512_permutexvar_ps(__m512i(index), load<__m512>(table)));
#elif defined(__AVX2__)
  return Vector<T>(_mm256_permutevar8x32_ps(load<__m256>(table), __m256i(index)));
#else
  return gather(table, index);
#endif
}

// Bit i is set where lane i of a comparison holds.
KEYRNG_INLINE uint32_t lane_bits(I32 condition) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__m512i(condition));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(condition));
#elif defined(__SSE2__)
  return _mm_movemask_ps(__m128(condition));
#else
  const I32 bits = condition & I32{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

template <class Mask, class = LaneType<Mask>>
KEYRNG_INLINE bool any(Mask condition) {
  return lane_bits(bit_cast<I32>(condition)) != 0;
}

// For each mask of eight lanes, the numbers of those that are set, one in each byte.
struct SetLanes {
  constexpr SetLanes() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int lane = 7; lane >= 0; --lane) {
        if (mask >> lane & 1) of[mask] = of[mask] << 8 | lane;
      }
    }
  }

  uint64_t of[256] = {};
};

// Appends the lanes where the condition holds, and returns their number. May write kLanes words.
KEYRNG_INLINE int store_where(uint32_t* target, U32 lanes, I32 condition) {
  const uint32_t bits = lane_bits(condition);
#if defined(__AVX512F__)
  store(target, _mm512_maskz_compress_epi32(bits, __m512i(lanes)));
  return __builtin_popcount(bits);
#elif defined(__AVX2__)
  static constexpr SetLanes kSetLanes;
  const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetLanes.of[bits]));
  store(target, _mm256_permutevar8x32_epi32(__m256i(lanes), order));
  return __builtin_popcount(bits);
#else
  int count = 0;
  KEYRNG_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    target[count] = lanes[lane];
    count += (bits >> lane) & 1;
  }
  return count;
#endif
}

#if defined(__AVX512F__)
#define KEYRNG_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define KEYRNG_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define KEYRNG_X86(name) _mm_##name
#endif

// Whether a wide multiplication reads every other lane.
#ifdef KEYRNG_X86
constexpr bool kMultipliesEvenLanes = true;
#else
constexpr bool kMultipliesEvenLanes = false;
#endif

// Rounds once where the processor can, and twice on SSE2.
template <class F, class T = LaneType<F>>
KEYRNG_INLINE F mul_add(F a, F b, F c) {
#if defined(__FMA__)
  if constexpr (sizeof(T) == 4) return KEYRNG_X86(fmadd_ps)(a, b, c);
  else return KEYRNG_X86(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
  if constexpr (sizeof(T) == 4) return vfmaq_f32(c, a, b);
  else return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

template <class F, class T = LaneType<F>>
KEYRNG_INLINE F square_root(F x) {
#if defined(KEYRNG_X86)
  if constexpr (sizeof(T) == 4) return KEYRNG_X86(sqrt_ps)(x);
  else return KEYRNG_X86(sqrt_pd)(x);
#else
  for (int lane = 0; lane < kLanesIn<F>; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
#endif
}

KEYRNG_INLINE U64 mul_low_words(U64 a, U64 b) {
#if defined(KEYRNG_X86)
  using Integers = Vector<long long>;
  return U64(KEYRNG_X86(mul_epu32)(Integers(a), Integers(b)));
#else
  return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

KEYRNG_INLINE U32 mul_high(U32 a, U32 b) {
  const U64 even = mul_low_words(U64(a), U64(b)), odd = mul_low_words(U64(a) >> 32, U64(b) >> 32);
  return U32((even >> 32) | (odd & uint64_t{0xffffffff} << 32));
}

KEYRNG_INLINE Halves<U32> mul_wide(U32 a, uint32_t factor) {
#if defined(KEYRNG_X86)
  const U64 wide_factor = splat<U64>(uint64_t{factor});
  const U64 even = mul_low_words(U64(a), wide_factor);
  const U64 odd = mul_low_words(U64(a) >> 32, wide_factor);
#endif
#if defined(__AVX512F__)
  return {U32(_mm512_mask_shuffle_epi32(__m512i(odd), 0x5555, __m512i(even), _MM_PERM_CDAB)),
          U32(_mm512_mask_shuffle_epi32(__m512i(even), 0xaaaa, __m512i(odd), _MM_PERM_CDAB))};
#elif defined(__AVX2__)
  return {U32(_mm256_blend_epi32(_mm256_shuffle_epi32(__m256i(even), 0xb1), __m256i(odd), 0xaa)),
          U32(_mm256_blend_epi32(__m256i(even), _mm256_shuffle_epi32(__m256i(odd), 0xb1), 0xaa))};
#elif defined(__SSE2__)
  const Halves<U32> pairs = zip(U32(even), U32(odd));
  return {U32(_mm_unpackhi_epi64(__m128i(pairs.low), __m128i(pairs.high))),
          U32(_mm_unpacklo_epi64(__m128i(pairs.low), __m128i(pairs.high)))};
#elif defined(__aarch64__)
  const U32 first = U32(vmull_n_u32(vget_low_u32(a), factor));
  const U32 second = U32(vmull_high_n_u32(a, factor));
  return {shuffle<Unzip<1>>(first, second), shuffle<Unzip<0>>(first, second)};
#else
  return {convert<uint32_t>((convert<uint64_t>(a) * factor) >> 32), a * factor};
#endif
}

template <int kTerms, int kColumns>
KEYRNG_INLINE F32 column_polynomial(const float (&table)[kTerms][kColumns], U32 column, F32 x) {
  const auto evaluate = [&](auto coefficients) {
    F32 sum = coefficients(table[0]);
    KEYRNG_UNROLL
    for (int term = 1; term < kTerms; ++term) sum = mul_add(sum, x, coefficients(table[term]));
    return sum;
  };
  // Tables put their common columns first.
  if (kLanes > 4 && __builtin_expect(!any(view<int32_t>(column) >= kLanes), 1)) {
    return evaluate([&](const float* row) { return gather_near(row, column); });
  }
  return evaluate([&](const float* row) { return gather(row, column); });
}

}  // namespace keyrng::KEYRNG_TARGET
