// One call of a kernel, after its buffers have been checked: plain data, for host and device.
#pragma once

#include <cstdint>

#include "call/dtypes.h"

namespace keyrng {

// keyrng/_src/backends/native_lowering.py keeps its calls within these.
constexpr int kMaxParameters = 11;
constexpr int kMaxAxes = 16;
constexpr int kMaxParameterAxes = 6;

// The dtype of each parameter: one for all, or a list.
struct ParameterDtypes {
  constexpr ParameterDtypes(XLA_FFI_DataType all = XLA_FFI_DataType_INVALID) : of{} {
    for (XLA_FFI_DataType& dtype : of) dtype = all;
  }
  template <class... T>
  constexpr ParameterDtypes(Types<T...>) : of{Dtype<T>::kCode...} {}

  XLA_FFI_DataType of[kMaxParameters];
};

// What a kernel reads and writes.
struct Signature {
  const char* law;
  DtypeSet outputs;
  int parameter_count = 0;
  ParameterDtypes parameters = {};
  bool writes_blocks = false;  // the output has a last axis of key words
};

struct Axis {
  int64_t size;
  uint64_t stride;
};

// Entry `key * key_stride` serves all of one key's elements.
struct Operand {
  const void* data;
  int64_t key_stride;
};

// A parameter that varies among a key's elements has axes instead of a `key_stride`. They number
// the output's elements, innermost first, and every other one is broadcast, with a stride of 0.
struct ParameterOperand : Operand {
  int rank;
  Axis axes[kMaxParameterAxes];
};

// The output is `rows` runs of `row_length` consecutive elements of a stream. A key has one row,
// unless this device holds a shard cut across a trailing axis: then the key's rows are numbered
// over the outer axes, innermost first, and a step along one skips `stride` elements of the stream.
struct Job {
  int generator;   // its place in generators/catalogue.h
  Operand keys;    // entries of the generator's key words
  Operand starts;  // entries of two words, high then low: the index of the key's first element
  void* output;
  XLA_FFI_DataType output_dtype;
  int64_t rows, row_length, rows_per_key;
  int outer_rank;
  Axis outer[kMaxAxes];
  ParameterOperand parameters[kMaxParameters];
};

}  // namespace keyrng
