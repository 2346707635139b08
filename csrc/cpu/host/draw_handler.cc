// The XLA FFI handler for CPUs: picks a kernel and shares its tiles among XLA's threads.
#include <optional>

#include "call/decode.h"
#include "call/listing.h"
#include "cpu/host/huge_pages.h"
#include "cpu/host/isa.h"
#include "cpu/host/plans.h"
#include "cpu/host/threads.h"
#include "cpu/kernel.h"

namespace keyrng {

namespace {

// Every instruction set lists its kernels in the same order.
struct KernelPlace {
  int list, number;

  const Kernel& kernel() const { return KEYRNG_FOR_SELECTED_ISA(kernel_lists())[list][number]; }
};

std::optional<KernelPlace> find_kernel(std::string_view law, XLA_FFI_DataType dtype) {
  const Kernel* const* lists = KEYRNG_FOR_SELECTED_ISA(kernel_lists());
  for (int list = 0; lists[list]; ++list) {
    for (int number = 0; lists[list][number].run; ++number) {
      const Signature& signature = lists[list][number].signature;
      if (signature.outputs.has(dtype) && signature.law == law) return {{list, number}};
    }
  }
  return std::nullopt;
}

struct DrawPlan {
  KernelPlace place;
  int parameter_count;
  Tiling tiling;
  int64_t work;
  Job job;  // with the first execution's buffers

  // Copies only what the job uses, since a small draw would notice the rest.
  template <class Data>
  void fill_in(Job& target, Data operand, void* output) const {
    target.generator = job.generator;
    target.keys = {operand(0), job.keys.key_stride};
    target.starts = {operand(1), job.starts.key_stride};
    target.output = output;
    target.output_dtype = job.output_dtype;
    target.rows = job.rows;
    target.row_length = job.row_length;
    target.rows_per_key = job.rows_per_key;
    target.outer_rank = job.outer_rank;
    if (job.outer_rank > 0) std::copy_n(job.outer, job.outer_rank, target.outer);
    for (int i = 0; i < parameter_count; ++i) {
      target.parameters[i] = job.parameters[i];
      target.parameters[i].data = operand(2 + i);
    }
  }
};

using DrawSlot = PlanSlot<DrawPlan>;

ffi::Error plan_draw(DrawSlot* slot, ffi::Buffer<ffi::U32> keys, ffi::Buffer<ffi::U32> starts,
                     ffi::RemainingArgs parameters, ffi::Result<ffi::AnyBuffer> output,
                     std::string_view law, std::string_view generator,
                     ffi::Span<const int64_t> shape, bool is_cut) {
  const std::optional<KernelPlace> place = find_kernel(law, dtype_of(*output));
  if (!place) return no_kernel(law, *output);
  const Kernel& kernel = place->kernel();
  DrawPlan plan = {*place, kernel.signature.parameter_count};
  const Call call = {keys, starts, parameters, *output, generator, shape, is_cut};
  if (auto error = decode(call, kernel.signature, plan.job); error.failure()) return error;
  plan.work = plan.job.rows * plan.job.row_length * kernel.cost;
  if (plan.work > 0) plan.tiling = tiling_of(plan.job);
  slot->keep(plan);
  return ffi::Error::Success();
}

ffi::Future draw_on_threads(ffi::ThreadPool pool, DrawSlot* slot, ffi::RemainingArgs operands,
                            ffi::Result<ffi::AnyBuffer> output) {
  const DrawPlan& plan = *slot->plan();
  Job job;
  const auto operand = [&](int i) { return operands.get<ffi::AnyBuffer>(i)->untyped_data(); };
  plan.fill_in(job, operand, output->untyped_data());
  ask_for_huge_pages(job.output, output->size_bytes());
  const auto run = [job, tiling = plan.tiling, kernel = plan.place.kernel().run](
                       int64_t first, int64_t end) { kernel(job, tiling, first, end); };
  return share_among_threads(pool, plan.tiling.tiles, plan.work, run);
}

// A small draw ends on this thread, and would notice even the making of a future.
XLA_FFI_Error* draw(XLA_FFI_CallFrame* frame, const DrawPlan& plan) {
  if (is_worth_sharing(plan.work)) {
    static auto* handler = ffi::Ffi::Bind()
                               .Ctx<ffi::ThreadPool>()
                               .Ctx<ffi::State<DrawSlot>>()
                               .RemainingArgs()
                               .Ret<ffi::AnyBuffer>()
                               .To(draw_on_threads)
                               .release();
    return handler->Call(frame);
  }
  const auto data = [](void* buffer) { return static_cast<XLA_FFI_Buffer*>(buffer)->data; };
  Job job;
  plan.fill_in(
      job, [&](int i) { return data(frame->args.args[i]); }, data(frame->rets.rets[0]));
  plan.place.kernel().run(job, plan.tiling, 0, plan.tiling.tiles);
  return nullptr;
}

}  // namespace

KEYRNG_EXPORT XLA_FFI_Error* keyrng_draw_instantiate(XLA_FFI_CallFrame* frame) {
  return DrawSlot::instantiate(frame);
}

KEYRNG_EXPORT XLA_FFI_Error* keyrng_draw(XLA_FFI_CallFrame* frame) {
  const auto planner = [] {
    return bind_call(ffi::Ffi::Bind().Ctx<ffi::State<DrawSlot>>()).To(plan_draw);
  };
  return DrawSlot::execute(frame, planner, [=](const DrawPlan& plan) { return draw(frame, plan); });
}

// A line "law dtype" for each kernel.
KEYRNG_EXPORT const char* keyrng_kernels() {
  static const std::string listing = [] {
    std::string lines;
    for (const Kernel* const* list = KEYRNG_FOR_SELECTED_ISA(kernel_lists()); *list; ++list) {
      for (const Kernel* kernel = *list; kernel->run; ++kernel) {
        lines += listing_of(kernel->signature);
      }
    }
    return lines;
  }();
  return listing.c_str();
}

}  // namespace keyrng
