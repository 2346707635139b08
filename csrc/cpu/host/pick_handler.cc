// The XLA FFI handler for the kernels that work on rows of scores. cpu/picks/job.h lists their
// operands. All buffers share their leading axes, and have one further axis.
#include <initializer_list>
#include <optional>
#include <string_view>
#include <thread>

#include "call/export.h"
#include "cpu/host/huge_pages.h"
#include "cpu/host/isa.h"
#include "cpu/host/plans.h"
#include "cpu/host/threads.h"
#include "cpu/picks/job.h"

namespace keyrng {

namespace {

class PoolThreads final : public Threads {
 public:
  explicit PoolThreads(ffi::ThreadPool& pool) : pool_(pool) {}

  void share(int64_t tasks, int64_t work, Run run, const void* context) override {
    if (tasks == 1 || work < kLeastSharedWork) return run(context, 0, tasks);
    std::atomic<int64_t> done{0};
    share_among_threads(pool_, tasks, work, [=, &done](int64_t first, int64_t end) {
      run(context, first, end);
      done += end - first;
    });
    // This thread took every task that no other had begun, so the wait is short and cannot
    // deadlock.
    while (done < tasks) std::this_thread::yield();
  }

  void report_out_of_memory() override { is_out_of_memory_ = true; }
  bool is_out_of_memory() const override { return is_out_of_memory_; }

 private:
  // Small jobs skip even the making of a future.
  static constexpr int64_t kLeastSharedWork = 1 << 16;
  ffi::ThreadPool& pool_;
  std::atomic<bool> is_out_of_memory_{false};
};

std::optional<ScoreType> score_type(ffi::DataType dtype) {
  switch (dtype) {
    case ffi::F16: return ScoreType::kFloat16;
    case ffi::BF16: return ScoreType::kBFloat16;
    case ffi::F32: return ScoreType::kFloat32;
    case ffi::F64: return ScoreType::kFloat64;
    default: return std::nullopt;
  }
}

int64_t row_length(const ffi::AnyBuffer& buffer) {
  return buffer.dimensions().size() ? buffer.dimensions().back() : 0;
}

struct RowType {
  ffi::DataType dtype;
  int64_t length;

  bool describes(const ffi::AnyBuffer& buffer, int64_t rows) const {
    return buffer.element_type() == dtype && row_length(buffer) == length &&
           int64_t(buffer.element_count()) == rows * length;
  }
};

struct PickPlan {
  RowJob job;  // without its buffers and threads
  int operand_count;
  bool is_scaled;
};

// Completes the plan, if the buffers are those of the named operation.
bool decode(std::string_view name, ffi::RemainingArgs operands, const ffi::AnyBuffer& output,
            PickPlan& plan) {
  RowJob& job = plan.job;
  const RowType real{job.type == ScoreType::kFloat64 ? ffi::F64 : ffi::F32, 1};
  const auto fits = [&](size_t i, RowType type, bool& is_shared) {
    const auto operand = operands.get<ffi::AnyBuffer>(i);
    if (!operand) return false;
    is_shared = type.length == 1 && operand->element_count() == 1;
    return type.describes(*operand, is_shared ? 1 : job.rows);
  };
  const auto accepts = [&](RowOperation operation, std::initializer_list<RowType> types,
                           RowType result, bool takes_scaling = false) {
    const size_t count = plan.operand_count = types.size();
    plan.is_scaled = takes_scaling && !job.are_weights && operands.size() == count + 2;
    if (!(plan.is_scaled || operands.size() == count) || !result.describes(output, job.rows)) {
      return false;
    }
    for (size_t i = 0; i < count; ++i) {
      if (!fits(i, types.begin()[i], job.is_shared[i])) return false;
    }
    for (size_t i = 0; plan.is_scaled && i < 2; ++i) {
      if (!fits(count + i, real, job.is_scaling_shared[i])) return false;
    }
    // The logarithms of weights are read like scores, so one number cannot serve all rows.
    if (operation == RowOperation::kGumbelTopK && job.is_shared[1] && job.rows > 1) return false;
    job.operation = operation;
    job.first_operand_length = count ? types.begin()->length : 0;
    return true;
  };

  const RowType tree{real.dtype, stored_tree_size(job.length)};
  if (name == "sum_tree") return accepts(RowOperation::kSumTree, {}, tree, true);
  if (name == "cutoff") {
    return accepts(RowOperation::kCutoff, {real, {ffi::S32, 1}, real, real}, real);
  }
  if (job.width < 1 || job.width > INT32_MAX || job.output_length % job.width) return false;
  const int64_t count = job.output_length, draws = count / job.width;
  const RowType two_words_each{ffi::U32, 2 * count}, indices{ffi::S32, count};
  if (name == "pick") return accepts(RowOperation::kPick, {two_words_each}, indices, true);
  if (name == "sorted_pick") {
    return job.is_lenient && accepts(RowOperation::kSortedPick, {two_words_each}, indices);
  }
  if (name == "pick_from_tree") {
    return accepts(RowOperation::kPickFromTree, {two_words_each, tree}, indices, true);
  }
  if (name == "gumbel_top_k") {
    const RowType noise{real.dtype, draws * job.length}, logarithms{real.dtype, job.length};
    return job.are_weights ? accepts(RowOperation::kGumbelTopK, {noise, logarithms}, indices)
                           : accepts(RowOperation::kGumbelTopK, {noise}, indices, true);
  }
  return name == "resample" && (accepts(RowOperation::kResample, {{ffi::U32, draws}}, indices) ||
                                accepts(RowOperation::kResample, {{ffi::U32, count}}, indices));
}

using PickSlot = PlanSlot<PickPlan>;

// An empty output gives a job of no rows.
ffi::Error plan_pick(PickSlot* slot, ffi::AnyBuffer scores, ffi::RemainingArgs operands,
                     ffi::Result<ffi::AnyBuffer> output, std::string_view operation, int64_t width,
                     bool are_weights, bool is_lenient) {
  PickPlan plan = {};
  if (output->element_count() == 0) {
    slot->keep(plan);
    return ffi::Error::Success();
  }
  const std::optional<ScoreType> type = score_type(scores.element_type());
  const int64_t length = row_length(scores);
  if (!type || length < 1 || length > INT32_MAX) {
    return ffi::Error::InvalidArgument("keyrng: scores must be rows of 1 to 2^31 - 1 floats");
  }
  RowJob& job = plan.job;
  job.type = *type;
  job.rows = scores.element_count() / length;
  job.length = length;
  job.output_length = row_length(*output);
  job.width = width;
  job.are_weights = are_weights;
  job.is_lenient = is_lenient;
  if (!decode(operation, operands, *output, plan)) {
    return ffi::Error::InvalidArgument("keyrng: these buffers do not suit the operation " +
                                       std::string(operation));
  }
  slot->keep(plan);
  return ffi::Error::Success();
}

ffi::Error pick(ffi::ThreadPool pool, PickSlot* slot, ffi::RemainingArgs operands,
                ffi::Result<ffi::AnyBuffer> output) {
  const PickPlan* plan = slot->plan();
  if (plan->job.rows == 0) return ffi::Error::Success();
  PoolThreads threads(pool);
  RowJob job = plan->job;
  int next = 0;
  const auto data = [&] { return operands.get<ffi::AnyBuffer>(next++)->untyped_data(); };
  job.scores = data();
  for (int i = 0; i < plan->operand_count; ++i) job.operands[i] = data();
  for (int i = 0; plan->is_scaled && i < 2; ++i) job.scaling[i] = data();
  job.output = output->untyped_data();
  job.threads = &threads;

  ask_for_huge_pages(job.output, output->size_bytes());
  switch (job.operation) {
    case RowOperation::kPick:
    case RowOperation::kSortedPick:
    case RowOperation::kSumTree:
    case RowOperation::kPickFromTree: KEYRNG_FOR_SELECTED_ISA(pick_from_rows(job)); break;
    case RowOperation::kGumbelTopK: KEYRNG_FOR_SELECTED_ISA(pick_distinct(job)); break;
    case RowOperation::kCutoff: KEYRNG_FOR_SELECTED_ISA(find_cutoffs(job)); break;
    case RowOperation::kResample: KEYRNG_FOR_SELECTED_ISA(resample_rows(job)); break;
  }
  if (!threads.is_out_of_memory()) return ffi::Error::Success();
  return ffi::Error(ffi::ErrorCode::kResourceExhausted,
                    "keyrng: out of memory for a row of scores");
}

}  // namespace

KEYRNG_EXPORT XLA_FFI_Error* keyrng_pick_instantiate(XLA_FFI_CallFrame* frame) {
  return PickSlot::instantiate(frame);
}

KEYRNG_EXPORT XLA_FFI_Error* keyrng_pick(XLA_FFI_CallFrame* frame) {
  const auto planner = [] {
    return ffi::Ffi::Bind()
        .Ctx<ffi::State<PickSlot>>()
        .Arg<ffi::AnyBuffer>()
        .RemainingArgs()
        .Ret<ffi::AnyBuffer>()
        .Attr<std::string_view>("operation")
        .Attr<int64_t>("width")
        .Attr<bool>("are_weights")
        .Attr<bool>("is_lenient")
        .To(plan_pick);
  };
  static auto* handler = ffi::Ffi::Bind()
                             .Ctx<ffi::ThreadPool>()
                             .Ctx<ffi::State<PickSlot>>()
                             .RemainingArgs()
                             .Ret<ffi::AnyBuffer>()
                             .To(pick)
                             .release();
  return PickSlot::execute(frame, planner, [=](const PickPlan&) { return handler->Call(frame); });
}

}  // namespace keyrng
