// One call of a kernel, after its buffers have been checked: plain data, for host and device.
#pragma once

#include <cstdint>

#include "xla/ffi/api/c_api.h"

namespace keyrng {

constexpr int kMaxParameters = 4;
constexpr int kMaxAxes = 16;

enum class Generator { kThreeFry, kPhilox };

// What a kernel reads and writes.
struct Signature {
  const char* law;
  XLA_FFI_DataType output;
  int parameter_count = 0;
  XLA_FFI_DataType parameter = XLA_FFI_DataType_INVALID;
  bool writes_blocks = false;  // the output has a last axis of key words
};

// Entry `key * key_stride` serves all of one key's elements, unless each element has its own.
struct Operand {
  const void* data;
  int64_t key_stride;
  bool per_element;
};

// The output is `rows` runs of `row_length` consecutive elements of a stream. A key has one row,
// unless this device holds a shard cut across a trailing axis: then the key's rows are numbered
// over the outer axes, innermost first, and a step along one skips `stride` elements of the stream.
struct Job {
  Generator generator;
  Operand keys;    // entries of two or four words
  Operand starts;  // entries of two words, high then low: the index of the key's first element
  Operand parameters[kMaxParameters];
  void* output;
  int64_t rows, row_length, rows_per_key;
  int outer_rank;
  struct Axis {
    int64_t size;
    uint64_t stride;
  } outer[kMaxAxes];
};

}  // namespace keyrng
