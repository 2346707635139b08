// The custom call's contract, for the CPU and CUDA handlers alike.
//
// Unless `is_cut`, the attribute `shape` holds the number of elements per key, and the output has
// them key after key, in any shape. Key words follow as a last axis if the law writes blocks.
// If `is_cut`, `shape` is the whole draw's shape, with m axes, and the output has the axes
// [batch..., cuts (m), pieces (m)]. Along axis j this device holds cuts[j] pieces of pieces[j]
// elements, laid out as cut 0, piece 0, cut 1, piece 1...
// The operands are keys, starts and the law's parameters. Keys and starts have one entry in all,
// one per key, or one per key and cut. A parameter has one entry in all, or broadcasts to the
// output's axes and is laid out in their order. If `is_cut`, it may instead lack the pieces' axes,
// and then a key's first cut speaks for all.
#pragma once

#include <string>
#include <string_view>

#include "call/export.h"
#include "call/job.h"
#include "generators/catalogue.h"
#include "xla/ffi/api/ffi.h"

namespace keyrng {

namespace ffi = xla::ffi;

inline XLA_FFI_DataType dtype_of(const ffi::AnyBuffer& buffer) {
  return static_cast<XLA_FFI_DataType>(buffer.element_type());
}

inline ffi::Error invalid(const std::string& reason) {
  return ffi::Error::InvalidArgument("keyrng: " + reason);
}

inline ffi::Error no_kernel(std::string_view law, const ffi::AnyBuffer& output) {
  return invalid("no kernel draws " + std::string(law) + " as " + dtype_name(dtype_of(output)));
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

// Sets the job's generator, and returns its number of key words, or 0 if there is none such.
inline int decode_generator(std::string_view name, Job& job) {
  for (job.generator = 0; job.generator < KEYRNG_TARGET::Generators::kCount; ++job.generator) {
    const int key_words = KEYRNG_TARGET::with_generator(job.generator, [&](auto generator) {
      return name == generator.kName ? generator.kKeyWords : 0;
    });
    if (key_words > 0) return key_words;
  }
  return 0;
}

// These return whether the operand fits the output.
inline bool decode_per_key(const void* data, int64_t entries, Extent extent, Operand& operand) {
  operand = {data, entries == 1 || extent.keys == 1 ? 0 : entries / extent.keys};
  return entries == 1 || entries == extent.keys || entries == extent.keys * extent.cuts;
}

// `cut_rank` is the number of axes that are cut. Neighbours merge if both or neither are broadcast.
inline bool decode_strides(ffi::Span<const int64_t> sizes, ffi::Span<const int64_t> axes,
                           int cut_rank, ParameterOperand& operand) {
  if (sizes.size() != axes.size()) return false;
  const int first_cut = int(axes.size()) - 2 * cut_rank;
  uint64_t entries = 1;
  for (int place = int(axes.size()) - 1; place >= 0; --place) {
    const int step = place - first_cut;
    const int axis = step < 0 ? place : first_cut + step / 2 + step % 2 * cut_rank;
    if (sizes[axis] != 1 && sizes[axis] != axes[axis]) return false;
    if (axes[axis] == 1) continue;
    const bool is_broadcast = sizes[axis] == 1;
    if (operand.rank == 0 || (operand.axes[operand.rank - 1].stride == 0) != is_broadcast) {
      if (operand.rank == kMaxParameterAxes) return false;
      operand.axes[operand.rank++] = {1, is_broadcast ? 0 : entries};
    }
    operand.axes[operand.rank - 1].size *= axes[axis];
    entries *= sizes[axis];
  }
  return true;
}

inline bool decode_parameter(const ffi::AnyBuffer& buffer, ffi::Span<const int64_t> axes,
                             int cut_rank, Extent extent, ParameterOperand& operand) {
  operand.rank = 0;
  const int64_t entries = buffer.element_count();
  if (entries == 1 || (cut_rank > 0 && buffer.dimensions().size() + cut_rank == axes.size())) {
    return decode_per_key(buffer.untyped_data(), entries, extent, operand);
  }
  if (!decode_strides(buffer.dimensions(), axes, cut_rank, operand)) return false;
  // One entry per key needs no strides, and takes the GPU's leaner loops.
  const bool is_per_key =
      operand.rank == 2 && operand.axes[0].stride == 0 && entries == extent.keys;
  operand.data = buffer.untyped_data();
  operand.key_stride = is_per_key;
  if (is_per_key) operand.rank = 0;
  return true;
}

}  // namespace detail

// Checks the call against the kernel's signature. An empty output gives a job of no rows.
inline ffi::Error decode(const Call& call, const Signature& signature, Job& job) {
  const int key_words = detail::decode_generator(call.generator, job);
  if (key_words == 0) return invalid("unknown generator " + std::string(call.generator));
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
  job.output = call.output.untyped_data();
  job.output_dtype = dtype_of(call.output);
  job.rows = job.row_length > 0 ? extent.keys * job.rows_per_key : 0;
  if (job.rows == 0) return ffi::Error::Success();

  bool fits = detail::decode_per_key(call.keys.untyped_data(),
                                     call.keys.element_count() / key_words, extent, job.keys) &&
              detail::decode_per_key(call.starts.untyped_data(), call.starts.element_count() / 2,
                                     extent, job.starts);
  const int cut_rank = call.is_cut ? call.shape.size() : 0;
  for (int i = 0; i < signature.parameter_count; ++i) {
    const auto buffer = call.parameters.get<ffi::AnyBuffer>(i);
    if (!buffer.has_value()) return buffer.error();
    if (const XLA_FFI_DataType wanted = signature.parameters.of[i]; dtype_of(*buffer) != wanted) {
      return invalid("parameter " + std::to_string(i) + " of " + signature.law + " must be " +
                     dtype_name(wanted));
    }
    fits = fits && detail::decode_parameter(*buffer, axes, cut_rank, extent, job.parameters[i]);
  }
  return fits ? ffi::Error::Success() : invalid("an operand's size does not fit the output");
}

}  // namespace keyrng
