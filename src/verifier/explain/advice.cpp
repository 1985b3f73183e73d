// The state says what a value is now, and not what it was: a pointer that a call made stale is a
// number like any other. So these go back along the path's trace, following one value through
// copies, additions and spills, or looking for the branch that went the other way. It happens once
// for a rejected program, and costs the walk nothing.

#include "verifier/explain/advice.h"

#include <set>

#include "base/text.h"
#include "linux/kfuncs.h"
#include "verifier/helper_calls.h"

namespace skep::verifier {
namespace {

std::string quote_place(const Program& program, std::uint32_t slot) {
  const std::optional<SourceLine> source = program.source_of(slot);
  if (!source) return fmt::format("instruction {}", slot);
  return source->text.empty() ? source->place()
                              : fmt::format("{}: {}", source->place(), trim(source->text));
}

bool gives_back(const Subject& subject, Instruction call) {
  if (calls_helper_with(call, helper_flag::kReleases) ||
      calls_helper(call, helper_id("spin_unlock")))
    return true;
  const std::string_view name = subject.kfunc_name(call);
  const Kfunc* kfunc = name.empty() ? nullptr : find_kfunc(name);
  return (kfunc != nullptr && kfunc->has(kfunc_flag::kRelease | kfunc_flag::kIterDestroy)) ||
         name.ends_with("_unlock") || name.ends_with("_enable") || name.ends_with("restore");
}

// Of a value that is now a number.
struct History {
  std::optional<Instruction> source;     // The load or call that gave it.
  std::optional<std::uint32_t> move;     // The first call since then that may move the packet.
  std::optional<std::uint32_t> release;  // The last that releases something.
};

History trace_value(const Path& path, std::uint8_t r) {
  const Subject& subject = path.subject;
  History history;
  std::int32_t holder = r;  // A register, or below zero a place on the stack.
  std::size_t skipped_frames = 0;
  const std::vector<Step>& trace = path.precision.trace;
  for (std::size_t step = trace.size() - 1; step-- > 0 && !history.source;) {
    const std::uint32_t slot = trace[step].slot;
    const Instruction at = subject.program.code[slot];
    const bool is_local =
        at.is_call(CallKind::kSubprogram) && trace[step + 1].slot == at.target(slot);
    if (calls_helper_with(at, helper_flag::kChangesPktData) || is_tail_call(at) ||
        (at.is_call(CallKind::kSubprogram) && !is_local) ||
        subject.kfunc_name(at).ends_with("_pull_data"))
      history.move = slot;
    if (!history.release && gives_back(subject, at)) history.release = slot;

    if (at.is_exit() && (holder != 0 || skipped_frames != 0)) {
      ++skipped_frames;
    } else if (skipped_frames != 0) {
      skipped_frames -= is_local ? 1 : 0;
    } else if (at.opcode == kCallOpcode) {
      if (holder == 0) history.source = at;
    } else if (at.is_store()) {
      if (at.dst == kFrameRegister && at.offset == holder && holder < 0) holder = at.src;
    } else if (at.dst == holder && !at.is_control() && !at.is_atomic()) {
      if (at.is_load() && at.src == kFrameRegister) {
        holder = at.offset;
      } else if (at.is_alu() && at.alu_op() == AluOp::kMov && at.has_register_source()) {
        holder = at.src;
      } else if (!at.is_alu() || (at.alu_op() != AluOp::kAdd && at.alu_op() != AluOp::kSub)) {
        history.source = at;
      }
    }
  }
  return history;
}

// For a number that is used as a pointer.
std::optional<Advice> explain_staleness(const Path& path, std::uint8_t r) {
  const auto [source, move, release] = trace_value(path, r);
  if (!source) return std::nullopt;
  const Program& program = path.subject.program;
  // A context gives its packet pointers to loads of 4 bytes.
  const bool was_in_packet = (source->is_load() && source->access_bytes() == 4) ||
                             path.subject.kfunc_name(*source).starts_with("bpf_dynptr_slice");
  if (was_in_packet && move)
    return Advice{
        "it pointed to the packet, which may have moved at " + quote_place(program, *move),
        advice::kReloadPacket};
  const bool was_acquired =
      calls_helper_with(*source, helper_flag::kAcquires) || source->is_call(CallKind::kKfunc);
  if (was_acquired && release)
    return Advice{"it was a pointer until it was released at " + quote_place(program, *release),
                  advice::kReleaseLater};
  return std::nullopt;
}

// Whether the code from `start` may release something before its function returns. It adds to
// `seen`, from none of which that can happen.
bool may_give_back(const Subject& subject, std::uint32_t start, std::set<std::uint32_t>& seen) {
  for (std::vector<std::uint32_t> pending{start}; !pending.empty();) {
    const std::uint32_t slot = pending.back();
    pending.pop_back();
    if (slot >= subject.program.code.size() || !seen.insert(slot).second) continue;
    const Instruction at = subject.program.code[slot];
    if (gives_back(subject, at)) return true;
    if (at.is_jump() || at.is_call(CallKind::kSubprogram)) pending.push_back(at.target(slot));
    if (!at.is_exit() && !at.is_goto()) pending.push_back(slot + at.slots());
  }
  return false;
}

// The last branch since the taking whose other side leads to a release.
std::string find_skipping_branch(const Path& path) {
  const Subject& subject = path.subject;
  const std::vector<Step>& trace = path.precision.trace;
  const std::vector<Reference>& held = path.now.references;
  std::set<std::uint32_t> seen;
  for (std::size_t step = trace.size() - 1; step-- > 0;) {
    const std::uint32_t slot = trace[step].slot;
    const Instruction at = subject.program.code[slot];
    const bool took_it =
        held.empty() ? calls_helper(at, helper_id("spin_lock")) || at.is_call(CallKind::kKfunc)
                     : slot == held.front().slot;
    if (took_it) break;
    if (!at.is_jump() || at.is_goto()) continue;
    if (may_give_back(subject, trace[step + 1].slot == slot + 1 ? at.target(slot) : slot + 1, seen))
      return "this path skips the release at " + quote_place(subject.program, slot);
  }
  return "";
}

Message advise_on_packet(const Path& path, const Register& pointer) {
  constexpr std::uint64_t kFarthestChecked = 0xffff;
  const Instruction at = path.instruction();
  const bool is_access = at.is_load() || at.is_store() || at.is_atomic();
  const std::int64_t start = pointer.offset + (is_access ? at.offset : 0);
  const std::int64_t end = start + (is_access ? at.access_bytes() : 1);
  const std::uint64_t farthest = pointer.value.whole.plain.max;
  if (farthest > kFarthestChecked ||
      static_cast<std::int64_t>(farthest) + end > static_cast<std::int64_t>(kFarthestChecked))
    return advice::kBoundPacketOffset;
  // No test of the end vouches for what lies before the pointer.
  return start < 0 && pointer.range >= end ? advice::kNone : advice::kTestPacketEnd;
}

// A buffer that is simply too small for a helper has no index to bound.
bool has_nothing_to_bound(Path& path, std::uint8_t r) {
  if (path.instruction().opcode != kCallOpcode || !path.at(r).is_pointer() ||
      !path.at(r).has_fixed_offset())
    return false;
  return r >= kArgumentCount || !path.at(r + 1).is_scalar() || path.at(r + 1).value.is_constant();
}

Advice advise_on_path(Path& path, const Rejection& rejection) {
  std::string usual = rejection.advice.text();
  if (path.precision.trace.empty()) return {"", rejection.advice};
  if (usual == advice::kRelease) return {find_skipping_branch(path), usual};
  if (constexpr std::string_view kLoop = ", or use bpf_loop()";
      usual.ends_with(kLoop) && !path.subject.allowances.allows(helper_id("loop")))
    return {"", usual.erase(usual.size() - kLoop.size())};
  if (!rejection.culprit) return {"", rejection.advice};

  const std::uint8_t r = *rejection.culprit;
  const Register& culprit = path.at(r);
  if (usual == advice::kTestPacketEnd) return {"", advise_on_packet(path, culprit)};
  if (usual == advice::kBound && has_nothing_to_bound(path, r)) return {};
  if (culprit.is_scalar() && (usual.empty() || usual == advice::kProbeRead)) {
    const bool is_unknown = culprit.value.whole == Scalar{}.whole;
    if (const std::optional<Advice> stale = is_unknown ? explain_staleness(path, r) : std::nullopt)
      return *stale;
  }
  if (usual == advice::kProbeRead) {
    const Allowances& allowances = path.subject.allowances;
    const bool can_probe = allowances.allows(helper_id("probe_read_kernel")) ||
                           allowances.allows(helper_id("probe_read"));
    if (!can_probe || !path.instruction().is_load() || culprit.is_null()) return {};
  }
  return {"", rejection.advice};
}

}  // namespace

Advice advise(const Program& program, Path* path, const Rejection& rejection) {
  const std::optional<std::uint32_t> slot =
      path != nullptr && !rejection.slot ? path->slot : rejection.slot;
  const bool is_too_new = rejection.advice.text().find("-mcpu") != std::string::npos;
  if (is_too_new && slot && program.code[*slot].names_function()) return {"", advice::kNoCallback};
  return path != nullptr ? advise_on_path(*path, rejection) : Advice{"", rejection.advice};
}

}  // namespace skep::verifier
