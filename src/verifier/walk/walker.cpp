// The walk: abstract interpretation of every path, depth first.
//
// The walker steps one state through the code. At a branch that the state does not decide, it goes
// on at the fall-through and leaves a copy for the target on a stack. A path ends at the exit, or
// at a prune point where a saved state covers it, and the newest waiting branch then resumes.
// States are never joined, so a loop is unrolled until it ends or converges.
//
// The order is the kernel's, because the count of processed instructions depends on it and decides
// whether a large program loads. An instruction counts before the pruning test. One count covers
// the program and its global functions, each of which is walked once, from its prototype.

#include "verifier/walk/walker.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "isa/print.h"
#include "link/instruction_features.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/helper_calls.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"
#include "verifier/whole_program.h"

namespace skep::verifier {

Walker::Walker(Path& path, const Options& options, Verdict& verdict)
    : path_(path), options_(options), verdict_(verdict), pruner_(path, verdict.statistics) {
  const Code& code = path.subject.program.code;
  for (const Instruction instruction : code) {
    const std::optional<Feature> needed = feature_needed_by(instruction);
    is_too_new_.push_back(needed && !path.has(*needed));
  }
  if (!options.finds_costs) return;
  verdict.costs.visits.resize(code.size());
  verdict.costs.caused.resize(code.size());
  verdict.costs.repeats.resize(code.size());
  last_steps_.resize(code.size());
  pruner_.on_miss = [this](Checkpoint& saved, Place difference) { note_miss(saved, difference); };
}

bool is_print(Instruction instruction) {
  return calls_helper(instruction, helper_id("trace_printk")) ||
         calls_helper(instruction, helper_id("trace_vprintk"));
}

void Walker::walk() {
  const Subject& subject = path_.subject;
  const std::size_t count = subject.program.functions.size();
  if (!subject.has(Feature::kLazyGlobalSubprogs)) {
    for (std::size_t function = 1; function < count; ++function) {
      if (subject.is_global(function)) walk_subprogram(function, subject.is_sleepable());
    }
    walk_subprogram(0, subject.is_sleepable());
    return;
  }
  walk_subprogram(0, subject.is_sleepable());
  if (const std::optional<std::size_t> callback = subject.find_exception_callback())
    path_.called_globals.emplace(*callback, subject.is_sleepable());
  std::set<std::pair<std::size_t, bool>> done;
  while (done.size() != path_.called_globals.size()) {
    // A walk may add to the set. What it adds further on is reached in this same round.
    for (const auto& [function, may_sleep] : path_.called_globals) {
      if (done.emplace(function, may_sleep).second) walk_subprogram(function, may_sleep);
    }
  }
}

void Walker::walk_subprogram(std::size_t function, bool may_sleep) {
  const Subprogram& body = path_.subject.program.functions[function];
  if (options_.log && function != 0)
    options_.log(fmt::format("Validating {}() func#{}...", body.name, function));
  path_.slot = body.first_slot;
  path_.begun_by = kNoSlot;
  path_.precision.trace.clear();
  path_.precision.path_start = 0;
  path_.now = make_first_state(path_, function, may_sleep);
  while (true) {
    for (path_.has_ended = false; !path_.has_ended;) visit();
    pruner_.end_path();
    if (!path_.resume()) break;
    if (options_.log)
      options_.log(fmt::format("\nfrom {} to {}: {}", path_.begun_by, path_.slot,
                               log_frame(path_.subject, path_.now.top())));
  }
  pruner_.forget_all();
}

void Walker::visit() {
  const std::uint32_t slot = path_.slot;
  if (options_.finds_costs) {
    Costs& costs = verdict_.costs;
    ++costs.caused[costs.visits[slot]++ == 0 || path_.begun_by == kNoSlot ? slot : path_.begun_by];
    note_repeat();
  }
  if (++verdict_.statistics.processed > kBudget) {
    throw Rejection{
        .cause = fmt::format("the verifier gives up after processing {} instructions, which it "
                             "reports as \"BPF program is too large\"; the program itself has {}",
                             kBudget + 1, path_.sites.size()),
        .advice = "see what uses the budget" + Message(Remedy::kExplainBudget),
        .diagnostic =
            with_error(E2BIG, "BPF program is too large. Processed {} insn", kBudget + 1)};
  }
  if (options_.ends_paths_at_prints && is_print(path_.instruction())) {
    path_.has_ended = true;
    return;
  }
  if (path_.sites[slot].is_prune_point && pruner_.visit()) {
    if (options_.log) options_.log(fmt::format("{}: safe", slot));
    path_.has_ended = true;
    return;
  }
  const Instruction instruction = path_.instruction();
  if (options_.log) log_instruction();
  if (is_too_new_[slot]) reject_as_too_new(slot, *feature_needed_by(instruction));
  path_.begin_step();
  path_.liveness.begin(path_.now, slot);
  path_.next = slot + instruction.slots();
  execute(instruction);
  path_.liveness.finish(path_.now);
  if (!path_.has_ended) path_.slot = path_.next;
}

void Walker::execute(Instruction instruction) {
  if (instruction.is_alu()) {
    step_arithmetic(path_, instruction);
  } else if (instruction.is_wide()) {
    step_ld_imm64(path_, instruction);
  } else if (instruction.is_packet_load()) {
    step_ld_abs(path_, instruction);
  } else if (!instruction.is_control()) {
    step_memory(path_, instruction);
  } else {
    pruner_.count_jump();
    if (instruction.is_goto()) {
      path_.next = instruction.target(path_.slot);
    } else if (instruction.is_jump()) {
      step_branch(path_, pruner_, instruction);
    } else if (instruction.is_exit()) {
      step_exit(path_, pruner_);
    } else {
      call(instruction);
    }
  }
}

void Walker::call(Instruction instruction) {
  if (instruction.opcode == kCallRegisterOpcode)
    reject(invalid("unknown opcode {:02x}", instruction.opcode),
           "the kernel has no calls through a register");
  if (path_.now.lock.is_held) check_call_under_lock(path_, instruction);
  if (instruction.is_call(CallKind::kHelper)) {
    step_helper_call(path_, instruction);
  } else if (instruction.is_call(CallKind::kSubprogram)) {
    step_subprogram_call(path_, instruction);
  } else {
    step_kfunc_call(path_, pruner_, instruction);
  }
}

void Walker::note_repeat() {
  const std::vector<Step>& trace = path_.precision.trace;
  const std::uint32_t slot = path_.slot;
  const std::size_t before = std::exchange(last_steps_[slot], trace.size());
  if (before >= trace.size() || trace[before].slot != slot) return;
  const std::uint32_t from = trace.back().slot;
  const Instruction jump = path_.subject.program.code[from];
  // A function's code also comes round again when it is called twice.
  const auto returns = [&](const Step& step) {
    return path_.subject.program.code[step.slot].is_exit() &&
           path_.subject.program.function_at(step.slot) == path_.subject.program.function_at(slot);
  };
  if (jump.is_jump() && from >= slot && !verdict_.costs.repeats[from])
    verdict_.costs.repeats[from] = std::ranges::none_of(std::span(trace).subspan(before), returns);
}

void Walker::note_miss(Checkpoint& saved, Place difference) {
  Obstacle& obstacle = verdict_.costs.obstacles[{path_.slot, name_place(difference)}];
  if (obstacle.count++ != 0) return;
  const auto describe_in = [&](State& state) -> std::string {
    const std::vector<Slot>& stack = state.frames[difference.frame].stack;
    const std::size_t slot = difference.index - kRegisterCount;
    if (difference.is_slot() && (slot >= stack.size() || !stack[slot].is(Byte::kSpill)))
      return "other bytes";
    const Register& value = register_at(state, difference);
    if (value.origin != kNoSlot) obstacle.origin = value.origin;
    return describe(path_.subject, value);
  };
  const std::string before = describe_in(saved.state);
  obstacle.example = fmt::format("{}, and then {}", before, describe_in(path_.now));
}

void Walker::log_instruction() {
  const Program& program = path_.subject.program;
  if (const std::optional<SourceLine> source = program.source_of(path_.slot)) {
    const std::string line = log_source_line(*source);
    if (line != std::exchange(last_line_, line)) options_.log(line);
  }
  options_.log(fmt::format("{}: ({:02x}) {:<32} ; {}", path_.slot, path_.instruction().opcode,
                           print_instruction(program.code, path_.slot),
                           log_frame(path_.subject, path_.now.top())));
}

}  // namespace skep::verifier
