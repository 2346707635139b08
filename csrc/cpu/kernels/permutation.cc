// The kernel for the keyed bijection. It runs the steps of `Permuted` in an order that suits a CPU.
#include "laws/permutation.h"

#include "cpu/tile.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

using Network = FeistelNetwork<U32>;

// A few rounds at a time over the whole tile, so that no vector waits for its own last result.
template <class NetworkAt>
KEYRNG_INLINE void permute(uint32_t* indices, int size, uint32_t* output, NetworkAt network_at) {
  for (int i = 0; i < size; i += kLanes) {
    const U32 index = load<U32>(indices + i), last = network_at(i).last;
    store(indices + i, index < last ? index : last);
  }
  for (uint32_t done = 0; done < Network::kRounds; done += 2) {
    for (int i = 0; i < size; i += kLanes) {
      store(indices + i, network_at(i).two_rounds(load<U32>(indices + i), done));
    }
  }
  for (int i = 0; i < size; i += kLanes) {
    const Network network = network_at(i);
    const U32 image = load<U32>(indices + i);
    store_up_to(output + i, network.walk(image, image > network.last), size - i);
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

}  // namespace

extern const Kernel permutation_kernels[] = {
    {staged_signature<Permuted>(), for_each_tile<fill_permuted>, Permuted::kCost}, {}};

}  // namespace keyrng::KEYRNG_TARGET
