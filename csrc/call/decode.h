// The custom call's contract, for the CPU and CUDA handlers alike.
//
// Unless `is_cut`, the attribute `shape` holds the number of elements per key, and the output has
// them key after key, in any shape. Key words follow as a last axis if the law writes blocks.
// If `is_cut`, `shape` is the whole draw's shape, with m axes, and the output has the axes
// [batch..., cuts (m), pieces (m)]. Along axis j this device holds cuts[j] pieces of pieces[j]
// elements, laid out as cut 0, piece 0, cut 1, piece 1...
// The operands are keys, starts and the law's parameters. Each has one entry in all, one per key,
// or one per key and cut; a parameter may also have one per element.
#pragma once

#include <string>
#include <string_view>

#include "call/export.h"
#include "call/job.h"
#include "xla/ffi/api/ffi.h"

namespace keyrng {

namespace ffi = xla::ffi;

// The NumPy name.
inline std::string_view dtype_name(XLA_FFI_DataType dtype) {
  switch (dtype) {
    case XLA_FFI_DataType_PRED: return "bool";
    case XLA_FFI_DataType_S8: return "int8";
    case XLA_FFI_DataType_S16: return "int16";
    case XLA_FFI_DataType_S32: return "int32";
    case XLA_FFI_DataType_S64: return "int64";
    case XLA_FFI_DataType_U8: return "uint8";
    case XLA_FFI_DataType_U16: return "uint16";
    case XLA_FFI_DataType_U32: return "uint32";
    case XLA_FFI_DataType_U64: return "uint64";
    case XLA_FFI_DataType_F16: return "float16";
    case XLA_FFI_DataType_BF16: return "bfloat16";
    case XLA_FFI_DataType_F32: return "float32";
    case XLA_FFI_DataType_F64: return "float64";
    default: return "this dtype";
  }
}

inline XLA_FFI_DataType dtype_of(const ffi::AnyBuffer& buffer) {
  return static_cast<XLA_FFI_DataType>(buffer.element_type());
}

inline ffi::Error invalid(const std::string& reason) {
  return ffi::Error::InvalidArgument("keyrng: " + reason);
}

inline ffi::Error no_kernel(std::string_view law, const ffi::AnyBuffer& output) {
  return invalid("no kernel draws " + std::string(law) + " as " +
                 std::string(dtype_name(dtype_of(output))));
}

// The arguments of one custom call.
struct Call {
  ffi::Buffer<ffi::U32> keys, starts;
  ffi::RemainingArgs parameters;
  ffi::AnyBuffer output;
  std::string_view generator;
  ffi::Span<const int64_t> shape;
  bool is_cut;
};

// Binds what `Call` holds, and the law's name, after the handler's own context.
template <class Binding>
auto bind_call(Binding binding) {
  return std::move(binding)
      .template Arg<ffi::Buffer<ffi::U32>>()
      .template Arg<ffi::Buffer<ffi::U32>>()
      .RemainingArgs()
      .template Ret<ffi::AnyBuffer>()
      .template Attr<std::string_view>("law")
      .template Attr<std::string_view>("generator")
      .template Attr<ffi::Span<const int64_t>>("shape")
      .template Attr<bool>("is_cut");
}

namespace detail {

inline bool ends_in(ffi::Span<const int64_t> dimensions, int64_t size) {
  return dimensions.size() > 0 && dimensions.back() == size;
}

// How many keys the output has, and how many cuts of each.
struct Extent {
  int64_t keys = 1, cuts = 1;
};

// These two fill in the job's rows and their extent, given the output's axes before any key words.
inline ffi::Error decode_whole(ffi::Span<const int64_t> axes, ffi::Span<const int64_t> shape,
                               Job& job, Extent& extent) {
  int64_t elements = 1;
  for (const int64_t size : axes) elements *= size;
  if (shape.size() != 1 || (elements > 0 && (shape[0] < 1 || elements % shape[0] != 0))) {
    return invalid("the output's size does not fit `shape`");
  }
  job.row_length = shape[0];
  job.rows_per_key = 1;
  job.outer_rank = 0;
  extent.keys = elements > 0 ? elements / shape[0] : 0;
  return ffi::Error::Success();
}

inline ffi::Error decode_cuts(ffi::Span<const int64_t> axes, ffi::Span<const int64_t> shape,
                              Job& job, Extent& extent) {
  const int rank = shape.size(), batch_rank = int(axes.size()) - 2 * rank;
  if (rank > kMaxAxes || batch_rank < 0) return invalid("the output's rank does not fit `shape`");
  for (int axis = 0; axis < batch_rank + rank; ++axis) {
    (axis < batch_rank ? extent.keys : extent.cuts) *= axes[axis];
  }
  const int64_t* cuts = axes.begin() + batch_rank;
  job.row_length = job.rows_per_key = 1;
  job.outer_rank = 0;
  bool contiguous = true;
  uint64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const int64_t held = cuts[axis] * cuts[rank + axis];
    if (held > shape[axis]) return invalid("the output is larger than `shape`");
    if (contiguous) {
      job.row_length *= held;
    } else {
      job.outer[job.outer_rank++] = {held, stride};
      job.rows_per_key *= held;
    }
    contiguous = contiguous && held == shape[axis];
    stride *= shape[axis];
  }
  return ffi::Error::Success();
}

}  // namespace detail

// Checks the call against the kernel's signature. An empty output gives a job of no rows.
inline ffi::Error decode(const Call& call, const Signature& signature, Job& job) {
  if (call.generator != "threefry2x32" && call.generator != "keyrng_philox") {
    return invalid("unknown generator " + std::string(call.generator));
  }
  job.generator = call.generator == "threefry2x32" ? Generator::kThreeFry : Generator::kPhilox;
  const int key_words = job.generator == Generator::kThreeFry ? 2 : 4;
  const auto dimensions = call.output.dimensions();
  if (!detail::ends_in(call.keys.dimensions(), key_words) ||
      (signature.writes_blocks && !detail::ends_in(dimensions, key_words))) {
    return invalid("keys must end in an axis of " + std::to_string(key_words) + " words");
  }
  if (!detail::ends_in(call.starts.dimensions(), 2)) {
    return invalid("starts must end in an axis of 2 words");
  }
  if (int(call.parameters.size()) != signature.parameter_count) {
    return invalid("the law takes " + std::to_string(signature.parameter_count) + " parameters");
  }
  const ffi::Span<const int64_t> axes(dimensions.begin(),
                                      dimensions.size() - signature.writes_blocks);
  const auto decode_rows = call.is_cut ? detail::decode_cuts : detail::decode_whole;
  detail::Extent extent;
  if (auto error = decode_rows(axes, call.shape, job, extent); error.failure()) return error;
  const int64_t keys = extent.keys, cuts = extent.cuts;
  job.output = call.output.untyped_data();
  job.rows = job.row_length > 0 ? keys * job.rows_per_key : 0;
  if (job.rows == 0) return ffi::Error::Success();

  bool fits = true;
  const auto operand = [&](const void* data, int64_t entries, bool may_be_per_element) -> Operand {
    if (entries == 1) return {data, 0, false};
    if (may_be_per_element && entries == job.rows * job.row_length) return {data, 0, true};
    fits = fits && (entries == keys || entries == keys * cuts);
    return {data, entries / keys, false};
  };
  job.keys = operand(call.keys.untyped_data(), call.keys.element_count() / key_words, false);
  job.starts = operand(call.starts.untyped_data(), call.starts.element_count() / 2, false);
  for (int i = 0; i < signature.parameter_count; ++i) {
    const auto buffer = call.parameters.get<ffi::AnyBuffer>(i);
    if (!buffer.has_value()) return buffer.error();
    if (dtype_of(*buffer) != signature.parameter) {
      return invalid("parameters must be " + std::string(dtype_name(signature.parameter)));
    }
    job.parameters[i] = operand(buffer->untyped_data(), buffer->element_count(), true);
  }
  return fits ? ffi::Error::Success() : invalid("an operand's size does not fit the output");
}

}  // namespace keyrng
