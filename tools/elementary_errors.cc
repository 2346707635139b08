// Prints the largest errors of csrc/math/elementary.h in ULP, against long double on x86-64.
// Build it once as below, and once with -mavx2 -mfma and vectors of 32 bytes:
//   g++ -O2 -std=c++17 -ffp-contract=off -Icsrc -DKEYRNG_VECTOR_BYTES=16 tools/elementary_errors.cc
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>

#include "cpu/simd.h"
#include "math/elementary.h"

using namespace keyrng::KEYRNG_TARGET;

constexpr int kSamples = 10'000'000;

// Sizes between `least` and `most`: half of them spread evenly, and half evenly in the logarithm.
template <class T, class Ours, class Exact>
void measure(const char* name, double least, double most, int sign, Ours ours, Exact exact) {
  std::mt19937_64 engine;
  std::uniform_real_distribution<double> even(least, most), power(log(least), log(most));
  long double largest = 0;
  for (int i = 0; i < kSamples; ++i) {
    const T x = T(sign * (i % 2 ? even(engine) : exp(power(engine))));
    const long double truth = exact(x);
    if (truth == 0 || std::isinf(truth)) continue;
    const long double ulp = ldexpl(std::numeric_limits<T>::epsilon(), ilogbl(truth));
    largest = std::max(largest, fabsl(ours(splat<Vector<T>>(x))[0] - truth) / ulp);
  }
  printf("%-18s float%zu, sizes %9.3g to %9.3g, sign %+d: %.2Lf\n", name, 8 * sizeof(T), least,
         most, sign, largest);
}

long double exact_atanh_excess(long double square) {
  long double sum = 0;
  for (int k = 14; k > 0; --k) sum = sum * square + 1.0L / (2 * k + 1);
  return sum;
}

template <class T>
void measure_all() {
  const double smallest = Format<T>::kSmallest, tiny = 1e-20;
  const auto log_of = [](auto x) { return logarithm(x); };
  const auto shifted = [](auto x) { return shifted_logarithm(x, x > -1); };
  const auto exp_of = [](auto x) { return exponential(x); };
  const auto excess = [](auto x) { return atanh_excess(x); };
  measure<T>("atanh_excess", tiny, 0.172 * 0.172, 1, excess, exact_atanh_excess);
  measure<T>("logarithm", smallest, Format<T>::kLargest, 1, log_of, logl);
  measure<T>("logarithm", 0.25, 4, 1, log_of, logl);
  measure<T>("shifted_logarithm", tiny, 1, -1, shifted, log1pl);
  for (double most : {1, 8}) measure<T>("shifted_logarithm", tiny, most, 1, shifted, log1pl);
  measure<T>("exponential", tiny, -log(smallest) - 1e-3, -1, exp_of, expl);
}

int main() {
  measure_all<float>();
  measure_all<double>();
}
