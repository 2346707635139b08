// A custom call in a program has the same attributes and shapes in every execution. So the first
// one checks them and makes a plan, which XLA keeps. The others only look up where the buffers lie.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "xla/ffi/api/ffi.h"

namespace keyrng {

namespace ffi = xla::ffi;

// The state of one call. XLA makes it while it builds the program, but shows no buffers then.
template <class Plan>
class PlanSlot {
 public:
  static inline ffi::TypeId id = {};

  ~PlanSlot() { delete plan_.load(); }

  // The handler of XLA's stage "instantiate".
  static XLA_FFI_Error* instantiate(XLA_FFI_CallFrame* frame) {
    static constexpr XLA_FFI_TypeInfo kInfo = ffi::MakeTypeInfo<PlanSlot>();
    // The address tells this library's type from that of another copy in the process.
    static const std::string name = "keyrng_plan_" + std::to_string(uintptr_t(&id));
    static XLA_FFI_Error* error = ffi::Ffi::RegisterTypeId(frame->api, name, &id, &kInfo);
    if (error) return std::exchange(error, nullptr);
    using Made = ffi::ErrorOr<std::unique_ptr<PlanSlot>>;
    static auto* handler = ffi::Ffi::BindInstantiate()
                               .To([]() -> Made { return std::make_unique<PlanSlot>(); })
                               .release();
    return handler->Call(frame);
  }

  // Returns `run(plan)`. `planner()` gives the handler that fills an empty slot. That one also
  // answers whatever else XLA asks.
  template <class Planner, class Run>
  static XLA_FFI_Error* execute(XLA_FFI_CallFrame* frame, Planner planner, Run run) {
    const PlanSlot* slot = of(frame);
    if (!slot || !slot->plan()) {
      static auto* handler = planner().release();
      if (XLA_FFI_Error* error = handler->Call(frame); error || !slot) return error;
    }
    return run(*slot->plan());
  }

  const Plan* plan() const { return plan_.load(std::memory_order_acquire); }

  // Several threads may make the first execution at once.
  void keep(const Plan& plan) {
    const Plan *none = nullptr, *copy = new Plan(plan);
    if (!plan_.compare_exchange_strong(none, copy)) delete copy;
  }

 private:
  // A bound handler would take as long to find it as a small draw takes.
  static const PlanSlot* of(XLA_FFI_CallFrame* frame) {
    const auto* extension = frame->extension_start;
    if (extension && extension->type == XLA_FFI_Extension_Metadata) return nullptr;
    ffi::DiagnosticEngine diagnostic;
    return ffi::CtxDecoding<ffi::State<PlanSlot>>::Decode(frame->api, frame->ctx, diagnostic)
        .value_or(nullptr);
  }

  std::atomic<const Plan*> plan_{nullptr};
};

}  // namespace keyrng
