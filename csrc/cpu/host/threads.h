// Shares a handler's work among XLA's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include "cpu/kernel.h"
#include "xla/ffi/api/ffi.h"

namespace keyrng {

namespace ffi = xla::ffi;

inline ffi::Future finished(ffi::Error error) {
  ffi::CountDownPromise promise(1);
  ffi::Future future(promise);
  promise.CountDown(std::move(error));
  return future;
}

// Tasks that several threads work on. They end with the last task, whoever has yet to wake.
template <class Run>
class SharedTasks {
 public:
  SharedTasks(Run run, int64_t tasks, int64_t tasks_per_claim)
      : tasks_left(tasks), run_(std::move(run)), tasks_(tasks), claim_(tasks_per_claim) {}

  void work() {
    for (int64_t first; (first = next_task_.fetch_add(claim_)) < tasks_;) {
      const int64_t end = std::min(first + claim_, tasks_);
      run_(first, end);
      tasks_left.CountDown(end - first);
    }
  }

  ffi::CountDownPromise tasks_left;

 private:
  const Run run_;
  const int64_t tasks_, claim_;
  std::atomic<int64_t> next_task_{0};
};

// Below this much work per thread, waking a thread costs more than it saves.
constexpr int64_t kWorkPerThread = 1 << 16;

inline bool is_worth_sharing(int64_t work) { return work >= 2 * kWorkPerThread; }

// Calls `run(first, end)` on ranges that cover [0, tasks). It may outlive the handler's frame, so
// it must capture by value. `work` is the time that all tasks take, in draws of 32 bits.
template <class Run>
ffi::Future share_among_threads(ffi::ThreadPool& pool, int64_t tasks, int64_t work, Run run) {
  // Threads take this much at a time, so that one that starts late or runs slowly holds up nobody.
  constexpr int64_t kWorkPerClaim = 1 << 15;

  const int64_t threads =
      is_worth_sharing(work) ? std::min({pool.num_threads(), work / kWorkPerThread, tasks}) : 1;
  if (threads <= 1) {
    run(0, tasks);
    return finished(ffi::Error::Success());
  }
  const int64_t tasks_per_claim = divide_up(tasks, divide_up(work, kWorkPerClaim));
  const auto shared = std::make_shared<SharedTasks<Run>>(std::move(run), tasks, tasks_per_claim);
  ffi::Future future(shared->tasks_left);
  for (int64_t helper = 1; helper < threads; ++helper) pool.Schedule([shared] { shared->work(); });
  shared->work();
  return future;
}

}  // namespace keyrng
