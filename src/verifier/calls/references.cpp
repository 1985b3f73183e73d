// What a program holds, and must give back before it ends.

#include <algorithm>

#include "verifier/calls/calls.h"

namespace skep::verifier {
namespace {

[[noreturn]] void refuse_while(std::string_view action, std::string_view held, Diagnostic said) {
  throw Rejection{.cause = fmt::format("{} comes while {}", action, held),
                  .advice = advice::kRelease,
                  .diagnostic = std::move(said)};
}

[[noreturn]] void refuse_leak(const Path& path, std::string_view action, const Reference& held) {
  const Program& program = path.subject.program;
  const Diagnostic said = invalid("Unreleased reference id={} alloc_insn={}", held.id, held.slot);
  if (held.slot >= program.code.size())
    refuse_while(action, "the reference in an argument is still held", said);
  const std::optional<SourceLine> source = program.source_of(held.slot);
  refuse_while(action,
               fmt::format("the reference that was taken at {} is still held",
                           source ? source->place() : fmt::format("instruction {}", held.slot)),
               said);
}

void check_no_section(const State& now, std::string_view action) {
  if (now.lock.is_held)
    refuse_while(action, "a spin lock is held", invalid("bpf_spin_unlock is missing"));
  if (now.rcu_sections != 0)
    refuse_while(action, "an RCU section is open", invalid("bpf_rcu_read_unlock is missing"));
  if (now.preemption_guards != 0)
    refuse_while(action, "preemption is disabled",
                 invalid("{} bpf_preempt_enable is missing", now.preemption_guards));
  if (now.irq_sections != 0)
    refuse_while(
        action, "interrupts are disabled",
        invalid("BPF_EXIT instruction cannot be used inside bpf_local_irq_save-ed region"));
}

std::uint32_t find_callback_frame(const Path& path) {
  return path.now.top().role == Role::kCallback && !path.has(Feature::kCallbacksShareReferences)
             ? path.frame_index()
             : 0;
}

}  // namespace

std::uint32_t acquire_reference(Path& path) {
  const std::uint32_t id = path.acquire();
  path.now.references.back().callback_frame = find_callback_frame(path);
  return id;
}

bool release_reference(Path& path, std::uint32_t ref_obj_id) {
  const auto held = std::ranges::find(path.now.references, ref_obj_id, &Reference::id);
  if (held == path.now.references.end()) return false;
  if (const std::uint32_t frame = find_callback_frame(path);
      frame != 0 && held->callback_frame != frame)
    reject("on this kernel, a callback can release only what it has acquired itself");
  path.release(ref_obj_id);
  end_borrowed(path, ref_obj_id);
  return true;
}

void end_borrowed(Path& path, std::uint32_t ref_obj_id) {
  if (path.has(Feature::kDynptrsHaveParents)) end_dynptrs_made_from(path, ref_obj_id);
  if (!path.has(Feature::kBorrowedPointers)) return;
  path.now.for_each_register([&](Register& each) {
    if (each.is(Kind::kPtrToBtfId) && each.owner == ref_obj_id) each = path.make_scalar();
  });
}

std::uint32_t lifetime_of(const Register& pointer) {
  if (!pointer.is(Kind::kPtrToBtfId)) return 0;
  return pointer.ref_obj_id != 0 ? pointer.ref_obj_id : pointer.owner;
}

void check_nothing_held(Path& path, std::string_view action) {
  check_no_section(path.now, action);
  if (!path.now.references.empty()) refuse_leak(path, action, path.now.references.front());
}

void check_throw(Path& path) {
  if (path.now.frames.size() == 1 || path.has(Feature::kThrowChecksSections))
    check_no_section(path.now, "bpf_throw");
  if (!path.now.references.empty()) refuse_leak(path, "bpf_throw", path.now.references.front());
}

void check_nothing_left(Path& path) {
  check_no_section(path.now, "the exit");
  // A struct_ops may hand a reference to the kernel, as its result.
  const bool hands_over = path.subject.type() == ProgramType::kStructOps &&
                          path.now.top().subprogram == 0 &&
                          find_traced_result(path.subject).is(btf::Kind::kPointer);
  for (const Reference& held : path.now.references) {
    if (!hands_over || held.id != path.at(0).ref_obj_id) refuse_leak(path, "the exit", held);
  }
}

void check_callback_references(Path& path) {
  for (const Reference& held : path.now.references) {
    if (held.callback_frame == path.frame_index()) refuse_leak(path, "the callback's exit", held);
  }
}

}  // namespace skep::verifier
