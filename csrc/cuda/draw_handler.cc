// The XLA FFI handler for CUDA: picks a kernel and queues it on XLA's stream.
#include <cuda_runtime.h>

#include <mutex>
#include <set>

#include "call/decode.h"
#include "call/listing.h"
#include "cuda/kernel.h"

namespace keyrng {

namespace {

const Kernel* find_kernel(std::string_view law, XLA_FFI_DataType dtype) {
  for (const Kernel& kernel : cuda_kernels()) {
    if (kernel.signature.outputs.has(dtype) && kernel.signature.law == law) return &kernel;
  }
  return nullptr;
}

// CUDA loads a kernel at its first launch, and may then wait for the device, which breaks a graph
// capture. Asking for a kernel's attributes loads it at once, on the current device.
cudaError_t load_kernels() {
  static std::mutex mutex;
  static std::set<int> loaded_devices;
  int device;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  if (const std::lock_guard lock(mutex); loaded_devices.count(device)) return cudaSuccess;
  for (const Kernel& kernel : cuda_kernels()) {
    for (const Kernel::Variant& variant : kernel.by_generator) {
      cudaFuncAttributes attributes;
      const void* function = reinterpret_cast<const void*>(variant.function);
      if (const cudaError_t error = cudaFuncGetAttributes(&attributes, function)) return error;
    }
  }
  const std::lock_guard lock(mutex);
  loaded_devices.insert(device);
  return cudaSuccess;
}

ffi::Error failure(const std::string& what, cudaError_t error) {
  return ffi::Error::Internal("keyrng: " + what + ": " + cudaGetErrorString(error) +
                              "; backend \"jnp\" needs no kernel");
}

ffi::Error initialize(ffi::RemainingArgs, ffi::RemainingRets, ffi::Dictionary) {
  const cudaError_t error = load_kernels();
  return error == cudaSuccess ? ffi::Error::Success()
                              : failure("the CUDA kernels did not load", error);
}

// This never allocates, copies or waits, so XLA may record it in a command buffer.
cudaError_t launch(const Kernel::Variant& kernel, const Job& job, cudaStream_t stream) {
  int device, multiprocessors;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  if (const cudaError_t error =
          cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device)) {
    return error;
  }
  Plan plan = make_plan(job, kernel.element_bytes, multiprocessors);
  void* arguments[] = {&plan};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel.function), dim3(plan.thread_blocks),
                          dim3(kThreads), arguments, 0, stream);
}

ffi::Error draw(cudaStream_t stream, ffi::Buffer<ffi::U32> keys, ffi::Buffer<ffi::U32> starts,
                ffi::RemainingArgs parameters, ffi::Result<ffi::AnyBuffer> output,
                std::string_view law, std::string_view generator, ffi::Span<const int64_t> shape,
                bool is_cut) {
  const Call call = {keys, starts, parameters, *output, generator, shape, is_cut};
  const Kernel* kernel = find_kernel(law, dtype_of(call.output));
  if (!kernel) return no_kernel(law, call.output);
  Job job = {};
  if (auto error = decode(call, kernel->signature, job); error.failure() || job.rows == 0) {
    return error;
  }
  const cudaError_t error = launch(kernel->by_generator[job.generator], job, stream);
  if (error == cudaSuccess) return ffi::Error::Success();
  return failure("the CUDA kernel for " + std::string(law) + " did not launch", error);
}

}  // namespace

KEYRNG_EXPORT XLA_FFI_Error* keyrng_draw(XLA_FFI_CallFrame* frame) {
  static auto* handler = bind_call(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>())
                             .To(draw, {ffi::Traits::kCmdBufferCompatible})
                             .release();
  return handler->Call(frame);
}

// XLA calls this before it runs or records any of a program.
KEYRNG_EXPORT XLA_FFI_Error* keyrng_draw_initialize(XLA_FFI_CallFrame* frame) {
  static auto* handler = ffi::Ffi::Bind<ffi::ExecutionStage::kInitialize>()
                             .RemainingArgs()
                             .RemainingRets()
                             .Attrs()
                             .To(initialize, {ffi::Traits::kCmdBufferCompatible})
                             .release();
  return handler->Call(frame);
}

// A line "law dtype" for each kernel.
KEYRNG_EXPORT const char* keyrng_kernels() {
  static const std::string listing = [] {
    std::string lines;
    for (const Kernel& kernel : cuda_kernels()) lines += listing_of(kernel.signature);
    return lines;
  }();
  return listing.c_str();
}

}  // namespace keyrng
