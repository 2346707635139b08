// The XLA FFI handler for CPUs: picks a kernel and shares its tiles among XLA's threads.
#include "call/decode.h"
#include "call/listing.h"
#include "cpu/host/huge_pages.h"
#include "cpu/host/isa.h"
#include "cpu/host/threads.h"
#include "cpu/kernel.h"

namespace keyrng {

namespace {

const Kernel* find_kernel(std::string_view law, XLA_FFI_DataType dtype) {
  for (const Kernel* const* list = KEYRNG_FOR_SELECTED_ISA(kernel_lists()); *list; ++list) {
    for (const Kernel* kernel = *list; kernel->run; ++kernel) {
      const Signature& signature = kernel->signature;
      if (signature.outputs.has(dtype) && signature.law == law) return kernel;
    }
  }
  return nullptr;
}

ffi::Future draw(ffi::ThreadPool pool, ffi::Buffer<ffi::U32> keys, ffi::Buffer<ffi::U32> starts,
                 ffi::RemainingArgs parameters, ffi::Result<ffi::AnyBuffer> output,
                 std::string_view law, std::string_view generator, ffi::Span<const int64_t> shape,
                 bool is_cut) {
  const Kernel* kernel = find_kernel(law, dtype_of(*output));
  if (!kernel) return finished(no_kernel(law, *output));
  Job job;
  ffi::Error error =
      decode({keys, starts, parameters, *output, generator, shape, is_cut}, kernel->signature, job);
  if (error.failure() || job.rows == 0) return finished(std::move(error));

  ask_for_huge_pages(output->untyped_data(), output->size_bytes());
  const Tiling tiling = tiling_of(job);
  const int64_t work = job.rows * job.row_length * kernel->cost;
  // A small draw would notice the copy of the job that other threads need.
  if (!is_worth_sharing(work)) {
    kernel->run(job, tiling, 0, tiling.tiles);
    return finished(ffi::Error::Success());
  }
  return share_among_threads(pool, tiling.tiles, work, [=](int64_t first_tile, int64_t end_tile) {
    kernel->run(job, tiling, first_tile, end_tile);
  });
}

}  // namespace

KEYRNG_EXPORT XLA_FFI_Error* keyrng_draw(XLA_FFI_CallFrame* frame) {
  static auto* handler = bind_call(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()).To(draw).release();
  return handler->Call(frame);
}

// A line "law dtype" for each kernel.
KEYRNG_EXPORT const char* keyrng_kernels() {
  static const std::string listing = [] {
    std::string lines;
    for (const Kernel* const* list = KEYRNG_FOR_SELECTED_ISA(kernel_lists()); *list; ++list) {
      for (const Kernel* kernel = *list; kernel->run; ++kernel) {
        lines += listing_of(kernel->signature);
      }
    }
    return lines;
  }();
  return listing.c_str();
}

}  // namespace keyrng
