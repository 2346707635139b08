// The element-wise laws by name and dtype, for every device that has kernels for them.
#pragma once

#include "call/job.h"
#include "laws/exponential.h"
#include "laws/integers.h"
#include "laws/normal.h"
#include "laws/uniform.h"

namespace keyrng::KEYRNG_TARGET {

template <class Law>
constexpr Signature signature_of(const char* law, XLA_FFI_DataType output) {
  const bool wide = sizeof(typename Law::Parameter) == 8;
  return {law, output, Law::kParameters, wide ? XLA_FFI_DataType_U64 : XLA_FFI_DataType_U32};
}

constexpr Signature kBlockSignature = {"block", XLA_FFI_DataType_U32, 0, XLA_FFI_DataType_INVALID,
                                       true};

// Calls ENTRY(law, name, output dtype) for each.
#define KEYRNG_ELEMENTWISE_LAWS(ENTRY)             \
  ENTRY(Bits<uint8_t>, "bits", U8)                 \
  ENTRY(Bits<uint16_t>, "bits", U16)               \
  ENTRY(Bits<uint32_t>, "bits", U32)               \
  ENTRY(Bits<uint32_t>, "bits", F32)               \
  ENTRY(Bits<uint64_t>, "bits", U64)               \
  ENTRY(UniformFloat16, "uniform", F16)            \
  ENTRY(UniformBFloat16, "uniform", BF16)          \
  ENTRY(UniformFloat32, "uniform", F32)            \
  ENTRY(UniformFloat64, "uniform", F64)            \
  ENTRY(NormalFloat16, "normal", F16)              \
  ENTRY(NormalBFloat16, "normal", BF16)            \
  ENTRY(NormalFloat32, "normal", F32)              \
  ENTRY(NormalFloat64, "normal", F64)              \
  ENTRY(SignedFloat32, "signed", F32)              \
  ENTRY(SignedFloat64, "signed", F64)              \
  ENTRY(Exponential<uint32_t>, "exponential", F32) \
  ENTRY(Exponential<uint64_t>, "exponential", F64) \
  ENTRY(Gumbel<uint32_t>, "gumbel", F32)           \
  ENTRY(Gumbel<uint64_t>, "gumbel", F64)           \
  ENTRY(Bernoulli, "bernoulli", PRED)              \
  ENTRY(RandInt<uint8_t>, "randint", S8)           \
  ENTRY(RandInt<uint8_t>, "randint", U8)           \
  ENTRY(RandInt<uint16_t>, "randint", S16)         \
  ENTRY(RandInt<uint16_t>, "randint", U16)         \
  ENTRY(RandInt<uint32_t>, "randint", S32)         \
  ENTRY(RandInt<uint32_t>, "randint", U32)         \
  ENTRY(RandInt<uint64_t>, "randint", S64)         \
  ENTRY(RandInt<uint64_t>, "randint", U64)

}  // namespace keyrng::KEYRNG_TARGET
