// XLA's dtypes, their NumPy names and the C++ types that stand for them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/type_list.h"
#include "xla/ffi/api/c_api.h"

namespace keyrng {

// Kernels see half precision as its 16 bits.
struct Float16;
struct BFloat16;

// Calls ENTRY(C++ type, type in memory, XLA's name, NumPy's name) for each.
#define KEYRNG_DTYPES(ENTRY)                  \
  ENTRY(bool, uint8_t, PRED, "bool")          \
  ENTRY(int8_t, int8_t, S8, "int8")           \
  ENTRY(int16_t, int16_t, S16, "int16")       \
  ENTRY(int32_t, int32_t, S32, "int32")       \
  ENTRY(int64_t, int64_t, S64, "int64")       \
  ENTRY(uint8_t, uint8_t, U8, "uint8")        \
  ENTRY(uint16_t, uint16_t, U16, "uint16")    \
  ENTRY(uint32_t, uint32_t, U32, "uint32")    \
  ENTRY(uint64_t, uint64_t, U64, "uint64")    \
  ENTRY(Float16, uint16_t, F16, "float16")    \
  ENTRY(BFloat16, uint16_t, BF16, "bfloat16") \
  ENTRY(float, float, F32, "float32")         \
  ENTRY(double, double, F64, "float64")

template <class T>
struct Dtype;

#define KEYRNG_DESCRIBE(Type, InMemory, code, name)                    \
  template <>                                                          \
  struct Dtype<Type> {                                                 \
    using Stored = InMemory;                                           \
    static constexpr XLA_FFI_DataType kCode = XLA_FFI_DataType_##code; \
  };
KEYRNG_DTYPES(KEYRNG_DESCRIBE)
#undef KEYRNG_DESCRIBE

template <class T>
using Stored = typename Dtype<T>::Stored;

struct NamedDtype {
  XLA_FFI_DataType code;
  const char* name;
};

#define KEYRNG_NAME(Type, InMemory, code, name) {XLA_FFI_DataType_##code, name},
constexpr NamedDtype kDtypes[] = {KEYRNG_DTYPES(KEYRNG_NAME)};
#undef KEYRNG_NAME

inline const char* dtype_name(XLA_FFI_DataType code) {
  for (const NamedDtype& dtype : kDtypes) {
    if (dtype.code == code) return dtype.name;
  }
  return "this dtype";
}

class DtypeSet {
 public:
  constexpr DtypeSet() = default;
  constexpr DtypeSet(XLA_FFI_DataType only) : bits_(uint64_t{1} << only) {}
  template <class... T>
  constexpr DtypeSet(Types<T...>) : bits_((... | (uint64_t{1} << Dtype<T>::kCode))) {}

  constexpr bool has(XLA_FFI_DataType code) const {
    const unsigned bit = code;  // a later XLA may have dtypes that this one lacks
    return bit < 64 && (bits_ >> bit & 1);
  }

 private:
  uint64_t bits_ = 0;
};

}  // namespace keyrng
