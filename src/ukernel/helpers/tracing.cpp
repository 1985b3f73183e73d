// Helpers for trampolines and for the programs on them, and the stand-in for what is unresolved.

#include "ukernel/helpers/define.h"
#include "ukernel/hooks/detours.h"
#include "ukernel/hooks/signature.h"
#include "ukernel/hooks/tracer.h"
#include "ukernel/hooks/trampoline.h"

namespace skep::ukernel {
namespace {

std::uint64_t enter_trampoline(Thread& thread, std::uint64_t id, Callback body, Address arguments) {
  const Trampoline* trampoline = thread.shared().trampolines.find(id);
  if (trampoline == nullptr) thread.fault("there is no such helper");
  if (trampoline == nullptr ||
      !thread.check_access(arguments, sizeof(vm::Arguments), Access::kRead))
    return 0;
  const auto values = read_unaligned<vm::Arguments>(pointer_to(arguments.value));
  vm::Provenances provenances{};
  for (std::size_t i = 0; i < values.size(); ++i)
    provenances[i] = thread.recall(arguments.value + i * sizeof values[i], values[i]);
  return trampoline->call(thread, *body.routine, values, provenances);
}

KernelPointer as_kernel_pointer(Thread& /*thread*/, KernelPointer address) { return address; }

std::uint64_t reach_unresolved(Thread& thread) {
  thread.fault_with_remedy(thread.registry().explain_unresolved(thread.site));
  return 0;
}

std::uint64_t count_arguments(Thread& thread, Context /*context*/) {
  if (thread.owner != nullptr) return thread.owner->argument_count();
  return thread.program == nullptr ? 0
                                   : find_signature(thread.world(), thread.program->kind).words();
}

std::int64_t copy_word(Thread& thread, std::uint64_t index, Address out) {
  if ((index + 1) * sizeof index > thread.context_bytes().size()) return -EINVAL;
  write_result(thread, out, pointer_to<std::uint64_t>(thread.context)[index]);
  return 0;
}

std::int64_t get_argument(Thread& thread, Context context, std::uint32_t index, Address out) {
  return index < count_arguments(thread, context) ? copy_word(thread, index, out) : -EINVAL;
}

std::int64_t get_result(Thread& thread, Context context, Address out) {
  const std::uint64_t index = count_arguments(thread, context);
  const bool has_result = thread.owner != nullptr
                              ? thread.context_bytes().size() > index * sizeof(std::uint64_t)
                              : thread.program != nullptr &&
                                    thread.program->kind.attach_type != AttachType::kTraceFentry;
  return has_result ? copy_word(thread, index, out) : -EOPNOTSUPP;
}

}  // namespace

std::vector<Helper> tracing_helpers() {
  constexpr HelperTraits kForRecords{.only_for = ContextKind::kRecord, .may_fault = true};
  Helper trampoline = define_private<enter_trampoline>(kTrampolineHelper,
                                                       {.may_fault = true, .is_trampoline = true});
  trampoline.returns = Returns::kAnything;
  trampoline.flags = helper_flag::kChangesPktData;
  return {
      trampoline,
      define_private<as_kernel_pointer>(kKernelPointerHelper),
      define_private<reach_unresolved>(kUnresolvedHelper, {.may_fault = true}),
      implement<helper_id("get_func_arg_cnt"), count_arguments, kInWorld>(kForRecords),
      implement<helper_id("get_func_arg"), get_argument, kInWorld>(kForRecords),
      implement<helper_id("get_func_ret"), get_result, kInWorld>(kForRecords),
  };
}

}  // namespace skep::ukernel
