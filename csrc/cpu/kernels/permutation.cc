// A keyed bijection on [0, n), for n up to 2^32. Twin of keyrng/laws/permutation.py.
#include "cpu/tile.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

constexpr uint32_t kRounds = 12;

KEYRNG_INLINE U32 scramble(U32 word) {
  word *= 0x9E3779B1u;
  return (word ^ (word >> 15)) * 0x85EBCA6Bu;
}

KEYRNG_INLINE U32 mul_high(U32 a, U32 b) {
  const U64 even = mul_low_words(U64(a), U64(b)), odd = mul_low_words(U64(a) >> 32, U64(b) >> 32);
  return U32((even >> 32) | (odd & uint64_t{0xffffffff} << 32));
}

// Each lane's Feistel network.
struct Network {
  U32 key, key_step, last, low_bits;

  KEYRNG_INLINE U32 two_rounds(U32 index, uint32_t done) const {
    const U32 high_count = (last >> low_bits) + 1, first_key = key + key_step * done;
    U32 high = index >> low_bits;
    const U32 low = (index + (scramble(high + first_key) >> (32 - low_bits))) &
                    ((splat<U32>(1u) << low_bits) - 1);
    high += mul_high(scramble(low + (first_key + key_step)), high_count);
    high = high - high_count < high ? high - high_count : high;
    return high << low_bits | low;
  }
};

// A few rounds at a time over the whole tile, so that no vector waits for its own last result.
template <class NetworkAt>
KEYRNG_INLINE void permute(uint32_t* indices, int size, uint32_t* output, NetworkAt network_at) {
  for (int i = 0; i < size; i += kLanes) {
    const U32 index = load<U32>(indices + i), last = network_at(i).last;
    store(indices + i, index < last ? index : last);
  }
  for (uint32_t done = 0; done < kRounds; done += 2) {
    for (int i = 0; i < size; i += kLanes) {
      store(indices + i, network_at(i).two_rounds(load<U32>(indices + i), done));
    }
  }
  for (int i = 0; i < size; i += kLanes) {
    const Network network = network_at(i);
    U32 image = load<U32>(indices + i);
    while (any(image > network.last)) {
      U32 next = image;
      for (uint32_t done = 0; done < kRounds; done += 2) next = network.two_rounds(next, done);
      image = image > network.last ? next : image;
    }
    store_up_to(output + i, image, size - i);
  }
}

void fill_permuted(const Tile& tile) {
  TileArray<uint32_t> indices, storage[4];
  tile.low_indices(indices);
  const Parameters<uint32_t> inputs[] = {tile.key_word(0, storage[0]), tile.key_word(1, storage[1]),
                                         tile.parameters(0, storage[2]),
                                         tile.parameters(1, storage[3])};
  const auto network_at = [&](int i) __attribute__((always_inline)) {
    return Network{inputs[0].at<U32>(i), inputs[1].at<U32>(i), inputs[2].at<U32>(i),
                   inputs[3].at<U32>(i)};
  };
  uint32_t* output = tile.output<uint32_t>();
  if (inputs[0].shared() && inputs[2].shared() && inputs[3].shared()) {
    permute(indices.at, tile.size(), output, [shared = network_at(0)](int) { return shared; });
  } else {
    permute(indices.at, tile.size(), output, network_at);
  }
}

constexpr Kernel permuted_as(XLA_FFI_DataType output) {
  return {{"permuted", output, 2, XLA_FFI_DataType_U32}, for_each_tile<fill_permuted>, 2};
}

}  // namespace

extern const Kernel permutation_kernels[] = {
    permuted_as(XLA_FFI_DataType_S32), permuted_as(XLA_FFI_DataType_U32), {}};

}  // namespace keyrng::KEYRNG_TARGET
