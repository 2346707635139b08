// Stands in for CUDA's header, so that a C++ compiler can build the kernels and their handler.
#pragma once

#include <cstddef>

#define __constant__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  dim3(unsigned size = 1) : x(size) {}
  unsigned x;
};
inline thread_local dim3 blockIdx, threadIdx;

using cudaStream_t = struct Stream*;
enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidConfiguration,
  cudaErrorInvalidResourceHandle,
  cudaErrorStreamCaptureUnsupported
};
struct cudaFuncAttributes {};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };

cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel);
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream);
const char* cudaGetErrorString(cudaError_t error);
