// The CUDA library, unchanged, on a GPU of one multiprocessor whose threads run one after another.
// Its stream acts as if a graph were being captured, and refuses a kernel that is not yet loaded.
// The build includes the files of kernels before this one.
#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "cuda/draw_handler.cc"

// The tests read and write this through ctypes.
struct Controls {
  int64_t misalignment;  // bytes from a 16-byte boundary to the output
  int64_t most_threads;  // per block; a launch that asks for more fails
  int64_t forced_steps;  // if not 0, it replaces the plan's, so that small jobs take several
  int64_t device, skips_initialize;
  std::atomic<int64_t> launches, steps, loads;
};
extern "C" {
Controls controls = {0, 1024};
}

struct Stream {};

namespace {

Stream xla_stream;
std::mutex loading;
std::set<std::pair<int, const void*>> loaded;  // on which device, and which kernel

void run_block(void (*kernel)(keyrng::Plan), const keyrng::Plan& plan, unsigned block, dim3 size) {
  blockIdx.x = block;
  for (threadIdx.x = 0; threadIdx.x < size.x; ++threadIdx.x) kernel(plan);
}

}  // namespace

cudaError_t cudaGetDevice(int* device) {
  *device = controls.device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = 1;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void* kernel) {
  const std::lock_guard lock(loading);
  loaded.emplace(controls.device, kernel);
  ++controls.loads;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorStreamCaptureUnsupported) return "loaded during a capture";
  return error == cudaErrorInvalidConfiguration ? "invalid configuration" : "not XLA's stream";
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t stream) {
  if (stream != &xla_stream) return cudaErrorInvalidResourceHandle;
  if (const std::lock_guard lock(loading); !loaded.count({controls.device, kernel})) {
    return cudaErrorStreamCaptureUnsupported;
  }
  if (grid.x == 0 || block.x > controls.most_threads) return cudaErrorInvalidConfiguration;
  keyrng::Plan plan = *static_cast<const keyrng::Plan*>(arguments[0]);
  if (controls.forced_steps > 0) plan.steps = controls.forced_steps;
  ++controls.launches;
  controls.steps = plan.steps;
  for (unsigned number = 0; number < grid.x; ++number) {
    run_block(reinterpret_cast<void (*)(keyrng::Plan)>(const_cast<void*>(kernel)), plan, number,
              block);
  }
  return cudaSuccess;
}

// A handler for the CPU. It gives the CUDA handler a stream, and an output between two margins that
// must stay untouched.
KEYRNG_EXPORT XLA_FFI_Error* simulated_draw(XLA_FFI_CallFrame* original) {
  if (original->extension_start) return keyrng::keyrng_draw(original);  // XLA asks for metadata
  XLA_FFI_CallFrame frame = *original;
  XLA_FFI_Api api = *frame.api;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* request) -> XLA_FFI_Error* {
    request->stream = &xla_stream;
    return nullptr;
  };
  frame.api = &api;

  if (!controls.skips_initialize) {
    XLA_FFI_CallFrame early = frame;
    early.stage = XLA_FFI_ExecutionStage_INITIALIZE;
    if (XLA_FFI_Error* error = keyrng::keyrng_draw_initialize(&early)) return error;
  }

  constexpr size_t kMargin = 1 << 16;
  constexpr char kUntouched = 0x5a;
  XLA_FFI_Buffer output = *static_cast<XLA_FFI_Buffer*>(frame.rets.rets[0]);
  void* result = output.data;
  const size_t bytes = xla::ffi::AnyBuffer(&output).size_bytes();
  std::vector<char> memory(kMargin + bytes + kMargin, kUntouched);
  output.data = memory.data() + kMargin + controls.misalignment;
  void* outputs[] = {&output};
  frame.rets.rets = outputs;

  if (XLA_FFI_Error* error = keyrng::keyrng_draw(&frame)) return error;
  memcpy(result, output.data, bytes);
  memset(output.data, kUntouched, bytes);
  if (memory == std::vector<char>(memory.size(), kUntouched)) return nullptr;
  return xla::ffi::internal::CreateError(&api, keyrng::invalid("a write was out of bounds"));
}

// The last `count` of ThreeFry's 8-bit `bits`, in a job too large to run whole or to back with
// memory. All rows have the same key.
KEYRNG_EXPORT bool simulate_end(const uint32_t* key, int64_t rows, int64_t row_length, uint8_t* end,
                                int count) {
  using namespace keyrng;
  const size_t bytes = rows * row_length;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return false;
  const uint32_t start[2] = {};
  const Job job = {0, {key}, {start}, memory, XLA_FFI_DataType_U8, rows, row_length, 1};
  const Kernel::Variant kernel = find_kernel("bits", job.output_dtype)->by_generator[job.generator];
  const Plan plan = make_plan(job, kernel.element_bytes, 1);
  for (int back = 1; back <= 3; ++back) {
    run_block(kernel.function, plan, plan.thread_blocks - back, kThreads);
  }
  memcpy(end, static_cast<uint8_t*>(memory) + bytes - count, count);
  return munmap(memory, bytes) == 0;
}

// CMake gives the real library this list.
KEYRNG_EXPORT const char* keyrng_handlers() { return "keyrng_draw"; }

// The traits that the handler declares when XLA registers it.
KEYRNG_EXPORT bool suits_command_buffers() {
  XLA_FFI_Metadata metadata = {XLA_FFI_Metadata_STRUCT_SIZE};
  XLA_FFI_Metadata_Extension extension = {
      {XLA_FFI_Metadata_Extension_STRUCT_SIZE, XLA_FFI_Extension_Metadata}, &metadata};
  XLA_FFI_CallFrame frame = {XLA_FFI_CallFrame_STRUCT_SIZE, &extension.extension_base};
  return !keyrng::keyrng_draw(&frame) &&
         metadata.traits & XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
}
