// The instruction set whose kernels the handlers call.
#pragma once

namespace keyrng {

enum class Isa { kBaseline, kAvx2, kAvx512 };

Isa selected_isa();

}  // namespace keyrng

// The value of an expression in the namespace of the selected instruction set.
#define KEYRNG_FOR_SELECTED_ISA(expression) \
  (KEYRNG_IF_AVX512(expression) KEYRNG_IF_AVX2(expression) baseline::expression)

#ifdef KEYRNG_HAS_avx512
#define KEYRNG_IF_AVX512(expression) selected_isa() == Isa::kAvx512 ? avx512::expression:
#else
#define KEYRNG_IF_AVX512(expression)
#endif

#ifdef KEYRNG_HAS_avx2
#define KEYRNG_IF_AVX2(expression) selected_isa() == Isa::kAvx2 ? avx2::expression:
#else
#define KEYRNG_IF_AVX2(expression)
#endif
