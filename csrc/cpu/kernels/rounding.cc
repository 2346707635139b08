// Stochastic rounding from float32 to bfloat16. Twin of keyrng/_src/laws/rounding.py.
#include "cpu/tile.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

constexpr uint32_t kLargest = 0x7f7f0000, kInfinity = 0x7f800000, kNan = 0x7fc0;

// A bfloat16 is the high half of a float32. The noise carries into it exactly when the word is
// below the remainder. Beyond the largest value, a fixed half step rounds to nearest instead.
KEYRNG_INLINE U32 round_to_bfloat16(U32 bits, U32 word) {
  const U32 magnitude = bits & 0x7fffffffu;
  const U32 noise = magnitude > kLargest ? splat<U32>(0x8000u) : ~word >> 16;
  return magnitude > kInfinity ? splat<U32>(kNan) : (bits + noise) >> 16;
}

void fill(const Tile& tile, const void* prefetch) {
  uint16_t* output = tile.output<uint16_t>();
  WordBuffer buffer;
  const uint32_t* words = tile.draw(Form::kWord, buffer, prefetch);
  TileArray<float> storage;
  const Parameters<float> values = tile.parameters(0, storage);
  const int size = tile.size();
  for (int i = 0; i < size; i += kLanes) {
    const U32 rounded = round_to_bfloat16(values.at<U32>(i), load<U32>(words + i));
    store_up_to(output + i, narrow<uint16_t>(rounded), size - i);
  }
}

// The input is twice the output's size, so it is the input that the draw fetches early.
void run(const Job& job, const Tiling& tiling, int64_t first_tile, int64_t end_tile) {
  Tile tile(job, tiling);
  for (int64_t number = first_tile; number < end_tile; ++number) {
    tile.move_to(number);
    // A broadcast input is shorter than this assumes, but a prefetch may name any address.
    const uintptr_t written = uintptr_t(tile.output<uint16_t>()) - uintptr_t(job.output);
    fill(tile, reinterpret_cast<const void*>(uintptr_t(job.parameters[0].data) + 2 * written));
  }
}

}  // namespace

extern const Kernel rounding_kernels[] = {
    {{"rounded", XLA_FFI_DataType_BF16, 1, XLA_FFI_DataType_F32}, run}, {}};

}  // namespace keyrng::KEYRNG_TARGET
