// The operations that the algorithms are written in. Each works on a plain number, as one CUDA
// thread needs, and on a vector of lanes, so that an algorithm is written once for both.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

// Code is compiled once per target into a namespace of its own, so that the linker can never give
// one processor another's instructions.
#ifndef KEYRNG_TARGET
#define KEYRNG_TARGET scalar
#endif

#ifdef __CUDACC__
#define KEYRNG_INLINE __device__ __forceinline__
#define KEYRNG_TABLE __device__ constexpr
#define KEYRNG_UNROLL _Pragma("unroll")
#define KEYRNG_ROLLED _Pragma("unroll 1")
#else
// A build that only checks the code defines KEYRNG_INLINE itself, so as to compile quickly.
#ifdef KEYRNG_INLINE
#define KEYRNG_UNROLL
#else
#define KEYRNG_INLINE inline __attribute__((always_inline))
#define KEYRNG_UNROLL _Pragma("GCC unroll 32")
#endif
#define KEYRNG_TABLE alignas(64) constexpr
#define KEYRNG_ROLLED
#endif

namespace keyrng::KEYRNG_TARGET {

template <class T, class Like, class = void>
struct Rebind {
  using type = T;
};

// As many lanes of T as Like has.
template <class T, class Like>
using LanesOf = typename Rebind<T, Like>::type;

// The result of comparing lanes.
template <class F>
using MaskOf = decltype(F{} < F{});

template <class U>
struct Halves {
  U high, low;
};

template <class To, class From>
KEYRNG_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The same bits, read as lanes of T.
template <class T, class V>
KEYRNG_INLINE LanesOf<T, V> view(V lanes) {
  return bit_cast<LanesOf<T, V>>(lanes);
}

// One number in every lane.
template <class V, class T>
KEYRNG_INLINE V splat(T value) {
  return value - V{};
}

template <class T>
using IfScalar = std::enable_if_t<std::is_arithmetic_v<T>, int>;

template <class T, class From, IfScalar<From> = 0>
KEYRNG_INLINE T convert(From value) {
  return static_cast<T>(value);
}

KEYRNG_INLINE bool any(bool condition) { return condition; }
KEYRNG_INLINE float mul_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
KEYRNG_INLINE double mul_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
KEYRNG_INLINE float square_root(float x) { return __builtin_sqrtf(x); }
KEYRNG_INLINE double square_root(double x) { return __builtin_sqrt(x); }

// The full product of the low 32 bits of each factor.
KEYRNG_INLINE uint64_t mul_low_words(uint64_t a, uint64_t b) {
  return uint64_t{uint32_t(a)} * uint32_t(b);
}

KEYRNG_INLINE Halves<uint32_t> mul_wide(uint32_t a, uint32_t b) {
  const uint64_t product = mul_low_words(a, b);
  return {uint32_t(product >> 32), uint32_t(product)};
}

KEYRNG_INLINE uint32_t mul_high(uint32_t a, uint32_t b) { return mul_wide(a, b).high; }

// A table of coefficients, arranged for a thread that reads one column: four terms come in one
// load, and eight neighbouring columns share a cache line.
template <int kTerms, int kColumns>
struct alignas(128) ColumnTable {
  constexpr explicit ColumnTable(const float (&table)[kTerms][kColumns]) {
    static_assert(kTerms % 4 == 0);
    for (int term = 0; term < kTerms; ++term) {
      for (int i = 0; i < kColumns; ++i) quads[term / 4][i].term[term % 4] = table[term][i];
    }
  }

  struct alignas(16) Quad {
    float term[4];
  } quads[kTerms / 4][kColumns] = {};
};

// The polynomial whose coefficients are one column of the table, highest degree first.
template <int kTerms, int kColumns>
KEYRNG_INLINE float column_polynomial(const ColumnTable<kTerms, kColumns>& table, uint32_t column,
                                      float x) {
  float sum = 0;
  KEYRNG_UNROLL
  for (int first = 0; first < kTerms; first += 4) {
    const auto quad = table.quads[first / 4][column];
    KEYRNG_UNROLL
    for (int i = 0; i < 4; ++i) sum = first + i == 0 ? quad.term[0] : mul_add(sum, x, quad.term[i]);
  }
  return sum;
}

template <class U>
KEYRNG_INLINE U rotate_left(U word, int distance) {
  return (word << distance) | (word >> (32 - distance));
}

}  // namespace keyrng::KEYRNG_TARGET

#ifdef KEYRNG_VECTOR_BYTES
#include "cpu/simd.h"
#endif
