// Systematic and stratified resampling. Twin of keyrng/_src/picks/ancestors.py.
//
// The particles share the line from 0 to `num` by weight, and ancestor j is the one that holds the
// point j + u. Places on the line are fixed-point numbers with 32 bits of fraction.
#include "cpu/picks/scores.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

// Particles are weighed a block at a time. Each block's place is found in double precision, so
// rounding to fixed point builds up within one block only.
constexpr int kBlock = 1024;
constexpr int kDoubles = kLanesIn<F64>;

// Writes the weights, then zeros up to a whole vector, and returns their sum.
template <class S>
double weigh_block(const S* log_weights, int count, double top, double* weights) {
  constexpr int kStep = kLanesFor<S>;
  for (int i = 0; i < count; i += kStep) {
    const auto wide = __builtin_convertvector(load_scores(log_weights + i, count - i),
                                              LanesOf<double, VectorFor<S>>);
    memcpy(weights + i, &wide, sizeof wide);
  }
  store(weights + count, splat<F64>(-kInfinity<double>));
  F64 sums{};
  for (int i = 0; i < count; i += kDoubles) {
    const F64 lanes = relative_weight(load<F64>(weights + i) - top);
    store(weights + i, lanes);
    sums += lanes;
  }
  return across_lanes(sums, [](F64 a, F64 b) { return a + b; })[0];
}

template <int kDistance>
struct FromEarlierLane {
  static constexpr int source(int lane) { return lane < kDistance ? lane : lane - kDistance; }
};

template <int kDistance = 1>
KEYRNG_INLINE I32 running_maximum(I32 lanes) {
  if constexpr (kDistance == kLanes) return lanes;
  else
    return running_maximum<2 * kDistance>(
        greater(lanes, I32(shuffle<FromEarlierLane<kDistance>>(U32(lanes), U32(lanes)))));
}

void fill_gaps_from_the_left(int32_t* ancestors, int64_t count) {
  I32 carried{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const I32 lanes = running_maximum(load<I32>(ancestors + i));
    store(ancestors + i, greater(lanes, carried));
    carried = greater(carried, splat<I32>(lanes[kLanes - 1]));
  }
  for (int32_t last = carried[0]; i < count; ++i) ancestors[i] = last = greater(last, ancestors[i]);
}

// How many of the points lie below a place.
struct Systematic {
  uint32_t word;
  KEYRNG_INLINE int64_t operator()(uint64_t place) const { return (place + ~word) >> 32; }
};

struct Stratified {
  const uint32_t* words;
  uint64_t last;
  KEYRNG_INLINE int64_t operator()(uint64_t place) const {
    return Systematic{words[lesser(place >> 32, last)]}(place);
  }
};

// Writes the ancestors from `points_below(place)` to `end`, for particles numbered from `first` on.
template <class PointsBelow>
void place_block(const double* weights, int count, int32_t first, double unit, uint64_t place,
                 int64_t end, const PointsBelow points_below, int32_t* ancestors) {
  // Rounding may leave a point over at the end, which must not go to a particle of no weight.
  while (count > 1 && weights[count - 1] == 0) --count;
  alignas(64) int64_t lengths[kBlock];
  for (int i = 0; i < count; i += kDoubles) {
    store(lengths + i, convert<int64_t>(load<F64>(weights + i) * unit + 0.5));
  }
  const int64_t begin = points_below(place);
  memset(ancestors + begin, 0, (end - begin) * sizeof(int32_t));
  // Each particle marks its first point. If it holds none, the next overwrites the mark.
  _Pragma("GCC unroll 4") for (int i = 0; i < count; ++i) {
    const int64_t point = points_below(place);
    if (point >= end) break;
    ancestors[point] = first + i;
    place += lengths[i];
  }
  fill_gaps_from_the_left(ancestors + begin, end - begin);
}

// `starts` has room for one number more than there are blocks.
template <class S, class PointsBelow>
void resample_row(const RowJob& job, const S* log_weights, PointsBelow points_below, double* starts,
                  int32_t* ancestors) {
  const int64_t num = job.output_length, blocks = divide_up(job.length, kBlock);
  const double top = extreme_of_row<LargerLogit>(job, log_weights)[0];
  if (!(top > -kInfinity<double>)) {
    memset(ancestors, -1, num * sizeof(int32_t));
    return;
  }
  const auto size_of = [&](int64_t block) {
    return int(lesser<int64_t>(kBlock, job.length - block * kBlock));
  };
  share(job, blocks, job.length, [&](int64_t first, int64_t end) {
    alignas(64) double weights[kBlock + kLanes];
    for (int64_t block = first; block < end; ++block) {
      starts[block + 1] = weigh_block(log_weights + block * kBlock, size_of(block), top, weights);
    }
  });
  starts[0] = 0;
  for (int64_t block = 0; block < blocks; ++block) starts[block + 1] += starts[block];

  const double total = starts[blocks], line = num * 0x1p32;
  const auto place_of = [&](int64_t block) { return uint64_t(starts[block] / total * line); };
  share(job, blocks, 2 * job.length + num, [&](int64_t first, int64_t end) {
    alignas(64) double weights[kBlock + kLanes];
    for (int64_t block = first; block < end; ++block) {
      const int64_t end_point = points_below(place_of(block + 1));
      if (points_below(place_of(block)) == end_point) continue;
      weigh_block(log_weights + block * kBlock, size_of(block), top, weights);
      place_block(weights, size_of(block), block * kBlock, line / total, place_of(block), end_point,
                  points_below, ancestors);
    }
  });
}

template <class S>
void resample(const RowJob& job, const S* log_weights) {
  const int64_t num = job.output_length;
  share(job, job.rows, job.rows * (3 * job.length + num + 128), [&](int64_t first, int64_t end) {
    const Scratch<double> starts(job, divide_up(job.length, kBlock) + 1);
    if (!starts) return;
    for (int64_t row = first; row < end; ++row) {
      const auto* words = operand_of<uint32_t>(job, 0, row, job.first_operand_length);
      const auto run = [&](auto points_below) {
        resample_row(job, log_weights + row * job.length, points_below, starts,
                     static_cast<int32_t*>(job.output) + row * num);
      };
      if (job.first_operand_length == 1) run(Systematic{words[0]});
      else run(Stratified{words, uint64_t(num - 1)});
    }
  });
}

}  // namespace
}  // namespace picks

void resample_rows(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::resample(job, scores); });
}

}  // namespace keyrng::KEYRNG_TARGET
