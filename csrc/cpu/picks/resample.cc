// Systematic and stratified resampling. Twin of keyrng/_src/picks/ancestors.py.
//
// The particles share the line from 0 to `num` by weight, and ancestor j is the one that holds the
// point j + u. Places on the line are fixed-point numbers with 32 bits of fraction.
#include "cpu/picks/runs.h"
#include "cpu/picks/scores.h"

namespace keyrng::KEYRNG_TARGET {

namespace picks {
namespace {

// Particles are weighed a block at a time. Each block's place is found in double precision, so
// rounding to fixed point builds up within one block only.
constexpr int kBlock = 1024;
constexpr int kDoubles = kLanesIn<F64>;

// The larger of two log-weights, of which a NaN is the least.
struct LargerNumber {
  template <class V>
  KEYRNG_INLINE V operator()(V a, V b) const {
    return a == a ? greater(b, a) : b;
  }
};

// Writes the weights, then zeros up to a whole vector, and returns their sum. A NaN has no weight.
// If `top` is -inf, all weights are equal.
template <class S>
double weigh_block(const S* log_weights, int count, double top, double* weights) {
  constexpr int kStep = kLanesFor<S>;
  for (int i = 0; i < count; i += kStep) {
    using V = VectorFor<S>;
    using Wide = LanesOf<double, V>;
    const V given = load_scores(log_weights + i, count - i);
    const V numbers = greater(given, splat<V>(-kInfinity<RealFor<S>>));
    const Wide wide = __builtin_convertvector(numbers, Wide) - top;
    memcpy(weights + i, &wide, sizeof wide);
  }
  store(weights + count, splat<F64>(-kInfinity<double>));
  F64 sums{};
  for (int i = 0; i < count; i += kDoubles) {
    const F64 lanes = relative_weight(load<F64>(weights + i));
    store(weights + i, lanes);
    sums += lanes;
  }
  return across_lanes(sums, [](F64 a, F64 b) { return a + b; })[0];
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

// One row's blocks, each with its place on the line.
template <class S>
class Line {
 public:
  Line(const RowJob& job, int64_t draws)
      : job_(job),
        blocks_(divide_up(job.length, kBlock)),
        // Weights are computed anew for each block, unless several draws will read them.
        keeps_weights_(draws > 1 || blocks_ == 1),
        starts_(job, blocks_ + 1),
        weights_(job, keeps_weights_ ? blocks_ * kStride : 0) {}

  bool has_memory() const { return starts_ && weights_; }

  void measure(const S* log_weights) {
    log_weights_ = log_weights;
    top_ = greater<double>(extreme_of_row<LargerNumber>(job_, log_weights)[0], -kInfinity<double>);
    share(job_, blocks_, job_.length, [&](int64_t first, int64_t end) {
      alignas(64) double buffer[kStride];
      for (int64_t block = first; block < end; ++block) {
        starts_[block + 1] = weigh(block, keeps_weights_ ? weights_ + block * kStride : buffer);
      }
    });
    starts_[0] = 0;
    for (int64_t block = 0; block < blocks_; ++block) starts_[block + 1] += starts_[block];
  }

  template <class PointsBelow>
  void place(PointsBelow points_below, int32_t* ancestors) const {
    const double total = starts_[blocks_], line = job_.width * 0x1p32;
    const auto place_of = [&](int64_t block) { return uint64_t(starts_[block] / total * line); };
    share(job_, blocks_, 2 * job_.length + job_.width, [&](int64_t first, int64_t end) {
      alignas(64) double buffer[kStride];
      for (int64_t block = first; block < end; ++block) {
        const int64_t end_point = points_below(place_of(block + 1));
        if (points_below(place_of(block)) == end_point) continue;
        if (!keeps_weights_) weigh(block, buffer);
        place_block(keeps_weights_ ? weights_ + block * kStride : buffer, size_of(block),
                    block * kBlock, line / total, place_of(block), end_point, points_below,
                    ancestors);
      }
    });
  }

 private:
  static constexpr int kStride = kBlock + kLanes;

  int size_of(int64_t block) const { return lesser<int64_t>(kBlock, job_.length - block * kBlock); }
  double weigh(int64_t block, double* weights) const {
    return weigh_block(log_weights_ + block * kBlock, size_of(block), top_, weights);
  }

  const RowJob& job_;
  const int64_t blocks_;
  const bool keeps_weights_;
  const Scratch<double> starts_, weights_;
  const S* log_weights_ = nullptr;
  double top_ = 0;
};

template <class S>
void resample(const RowJob& job, const S* log_weights) {
  const int64_t num = job.width, draws = job.output_length / num;
  const int64_t words_per_draw = job.first_operand_length / draws;
  const int64_t work_per_row = draws * (2 * job.length + num + 128);
  share(job, job.rows, job.rows * (job.length + work_per_row), [&](int64_t first, int64_t end) {
    Line<S> line(job, draws);
    if (!line.has_memory()) return;
    for (int64_t row = first; row < end; ++row) {
      line.measure(log_weights + row * job.length);
      share(job, draws, work_per_row, [&](int64_t first_draw, int64_t end_draw) {
        for (int64_t draw = row * draws + first_draw; draw < row * draws + end_draw; ++draw) {
          const auto* words = operand_of<uint32_t>(job, 0, draw, words_per_draw);
          int32_t* const ancestors = static_cast<int32_t*>(job.output) + draw * num;
          if (words_per_draw == 1) line.place(Systematic{words[0]}, ancestors);
          else line.place(Stratified{words, uint64_t(num - 1)}, ancestors);
        }
      });
    }
  });
}

}  // namespace
}  // namespace picks

void resample_rows(const RowJob& job) {
  picks::with_scores(job, [&](auto* scores) { picks::resample(job, scores); });
}

}  // namespace keyrng::KEYRNG_TARGET
