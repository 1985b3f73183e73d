// The frames of a chain of calls share 512 bytes, whether or not any path makes those calls. An
// asynchronous callback starts a chain of its own.
//
// A program that may interrupt the kernel gets private stacks, on newer kernels: each of its larger
// frames is then in per-CPU memory, and counts for nothing in the chain. A tail call rules that out
// for the whole program, and an asynchronous callback for all that it can reach.

#include "verifier/stack_depth.h"

#include <algorithm>
#include <set>

#include "verifier/helper_calls.h"

namespace skep::verifier {
namespace {

constexpr std::uint32_t kLeastPrivateBytes = 64;

// A compiler may save registers just around a call that the kernel inlines, and these saves go.
std::uint32_t count_needed_stack(const Subject& subject, const Subprogram& function,
                                 std::uint32_t depth) {
  const CodeView code = subject.program.code_of(function);
  constexpr std::uint8_t kSpill = 0x7b;
  constexpr std::uint8_t kFill = 0x79;
  std::set<std::size_t> saves;
  std::int32_t highest = -kFrameBytes - 8;
  for (std::size_t call = 0; call < code.size(); ++call) {
    const bool is_inlined = calls_helper(code[call], helper_id("get_smp_processor_id"));
    for (std::size_t i = 1; is_inlined && i <= call && call + i < code.size(); ++i) {
      const Instruction spill = code[call - i];
      const Instruction fill = code[call + i];
      if (spill.opcode != kSpill || fill.opcode != kFill || spill.dst != kFrameRegister ||
          fill.src != kFrameRegister || spill.src != fill.dst || spill.offset != fill.offset ||
          spill.src == 0 || spill.src > kArgumentCount)
        break;
      saves.insert({call - i, call + i});
      highest = std::max<std::int32_t>(highest, spill.offset);
    }
  }
  for (std::size_t slot = 0; slot < code.size() && !saves.empty(); ++slot) {
    const bool uses_frame = code[slot].dst == kFrameRegister || code[slot].src == kFrameRegister;
    if (uses_frame && !saves.contains(slot) &&
        (code[slot].is_alu() || code[slot].offset <= highest))
      return depth;
  }
  return saves.empty() ? depth : -highest - 8;
}

bool gets_private_stacks(const Subject& subject) {
  using enum ProgramType;
  const ProgramType type = subject.type();
  const bool may_interrupt = type == kKprobe || type == kTracepoint || type == kPerfEvent ||
                             type == kRawTracepoint ||
                             (type == kTracing && !subject.is(AttachType::kTraceIter));
  return may_interrupt && subject.has(Feature::kPrivateStacks) &&
         std::ranges::none_of(subject.program.code, is_tail_call);
}

class ChainCheck {
 public:
  explicit ChainCheck(const Path& path) : path_(path), is_shared_(path.stack_depths.size()) {}

  void visit_from(std::size_t function, bool is_callback, bool may_be_private) {
    may_be_private_ = may_be_private;
    visit({.function = function, .is_in_callback = is_callback});
  }

 private:
  struct Link {
    std::size_t function = 0;
    std::uint32_t bytes_below = 0;
    std::size_t callers = 0;
    bool is_in_callback = false;
    auto operator<=>(const Link&) const = default;
  };

  std::uint32_t count_shared_bytes(std::size_t function) {
    const std::uint32_t depth = path_.stack_depths[function];
    const std::uint32_t bytes = path_.has(Feature::kStackRounding16)
                                    ? round_up(depth, 16)
                                    : round_up(std::max(depth, 1U), 32);
    if (!may_be_private_) is_shared_[function] = true;
    return is_shared_[function] || bytes < kLeastPrivateBytes ? bytes : 0;
  }

  void visit(const Link& link) {
    const Subject& subject = path_.subject;
    const Program& program = subject.program;
    const Subprogram& function = program.functions[link.function];
    if (!seen_.insert(link).second) return;
    if (link.callers >= (subject.has(Feature::kSixteenCallFrames) ? 16 : 8))
      reject_at(with_error(E2BIG, "the call stack of {} frames is too deep !", link.callers),
                function.first_slot, "calls nest {} deep, which is too many", link.callers + 1);
    const std::uint32_t used = link.bytes_below + count_shared_bytes(link.function);
    if (used > kFrameBytes) {
      throw Rejection{.cause = fmt::format(
                          "with its {} callers, {} needs {} bytes of stack, and the limit is {}",
                          link.callers, function.name, used, kFrameBytes),
                      .slot = function.first_slot,
                      .advice = "keep large variables in a per-CPU array",
                      .diagnostic = denied("combined stack size of {} calls is {}. Too large",
                                           link.callers + 1, used)};
    }
    chain_.push_back(link.function);
    for (std::uint32_t slot = function.first_slot; slot < function.first_slot + function.slot_count;
         slot += program.code[slot].slots()) {
      const Instruction instruction = program.code[slot];
      if (is_tail_call(instruction) && link.bytes_below >= 256)
        reject_at(denied("tail_calls are not allowed when call stack of previous frames is {} "
                         "bytes. Too large",
                         link.bytes_below),
                  slot,
                  "a tail call's callers must use less than 256 bytes of stack, and these use {}",
                  link.bytes_below);
      if (link.is_in_callback && subject.kfunc_name(instruction) == "bpf_throw")
        reject_at(invalid("bpf_throw kfunc (insn {}) cannot be called from callback subprog {}",
                          slot, link.function),
                  slot, "a callback cannot throw");
      if (link.is_in_callback && instruction.is_packet_load() &&
          subject.has(Feature::kNoLdAbsInCallbacks))
        reject_at(slot, "a callback cannot load from the packet with LD_ABS or LD_IND");
      if (link.is_in_callback && is_tail_call(instruction) &&
          subject.has(Feature::kNoTailCallsInCallbacks))
        reject_at(slot, "a callback cannot make a tail call");
      if (!instruction.names_function()) continue;
      const std::size_t callee = program.function_at(instruction.target(slot));
      const bool restarts =
          subject.is_global(callee) && subject.has(Feature::kGlobalsRestartFrames);
      if (restarts && std::ranges::count(chain_, callee) != 0)
        reject_at(slot, "this call of {} is recursive", program.functions[callee].name);
      if (!instruction.is_wide() || !path_.async_callbacks.contains(callee))
        visit({callee, used, restarts ? 0 : link.callers + 1,
               link.is_in_callback || instruction.is_wide()});
    }
    chain_.pop_back();
  }

  const Path& path_;
  std::vector<std::size_t> chain_;
  std::vector<bool> is_shared_;  // By function.
  bool may_be_private_ = false;
  std::set<Link> seen_;
};

}  // namespace

void check_stack_depths(Path& path) {
  const Subject& subject = path.subject;
  std::vector<std::uint32_t>& depths = path.stack_depths;
  for (std::size_t index = 0; index < depths.size() && subject.has(Feature::kFastcall); ++index)
    depths[index] = count_needed_stack(subject, subject.program.functions[index], depths[index]);
  ChainCheck check(path);
  for (const std::size_t callback : path.async_callbacks) check.visit_from(callback, true, false);
  if (const std::optional<std::size_t> callback = subject.find_exception_callback())
    check.visit_from(*callback, true, false);
  check.visit_from(0, false, gets_private_stacks(subject));
}

}  // namespace skep::verifier
