// What is settled before any path is walked: that the control-flow graph is well formed, where the
// prune points are, and which registers are live.
//
// A prune point is a conditional jump, a jump's target, or the instruction after a call. Where a
// loop converges instead of being unrolled (may_goto, an iterator's next, a helper that calls
// back), every visit saves a checkpoint.
//
// Register liveness is the usual backward data-flow analysis, repeated until nothing changes. For a
// kernel without it, all registers count as live here, and liveness.cpp's read marks do the job.

#include "verifier/walk/flow.h"

#include <ranges>
#include <utility>

#include "isa/structure.h"
#include "linux/helpers.h"
#include "linux/kfuncs.h"
#include "verifier/analysis/blocks.h"
#include "verifier/analysis/sccs.h"
#include "verifier/helper_calls.h"
#include "verifier/malformed.h"
#include "verifier/rejection.h"

namespace skep::verifier {
namespace {

constexpr std::uint16_t kCallerSaved = 0x3f;

void note_call(const Subject& subject, Instruction instruction, Site& site) {
  const std::string_view name = subject.kfunc_name(instruction);
  const Kfunc* function = find_kfunc(name);
  site.calls_back = calls_helper(instruction, helper_id("loop")) ||
                    calls_helper(instruction, helper_id("for_each_map_elem")) ||
                    calls_helper(instruction, helper_id("find_vma")) ||
                    calls_helper(instruction, helper_id("user_ringbuf_drain")) ||
                    name.starts_with("bpf_rbtree_add");
  site.advances_iterator = function != nullptr && function->has(kfunc_flag::kIterNext);
  site.forces_checkpoint =
      site.advances_iterator || (site.calls_back && subject.has(Feature::kIteratingCallbacks));
  site.is_jump_target = site.is_jump_target || (site.calls_back && site.forces_checkpoint);
  site.is_prune_point = site.is_prune_point || site.forces_checkpoint ||
                        calls_helper(instruction, helper_id("timer_set_callback")) ||
                        name.starts_with("bpf_wq_set_callback") ||
                        name.starts_with("bpf_task_work_schedule");
}

void mark_points(const Subject& subject, std::vector<Site>& sites) {
  const Code& code = subject.program.code;
  const auto land = [&](std::int64_t slot) {
    sites[slot].is_prune_point = sites[slot].is_jump_target = true;
  };
  for (std::uint32_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    const Instruction instruction = code[slot];
    if (instruction.opcode == kCallOpcode) note_call(subject, instruction, sites[slot]);
    if (instruction.opcode == kCallOpcode || instruction.names_function())
      land(slot + instruction.slots());
    if (!instruction.is_jump() && !instruction.names_function()) continue;
    land(instruction.target(slot));
    if (!instruction.is_goto()) sites[slot].is_prune_point = true;
    if (instruction.is_jump() && instruction.target(slot) <= slot)
      sites[instruction.target(slot)].is_loop_start = true;
    if (instruction.is_jump() && instruction.jump_op() == JumpOp::kMayGoto)
      sites[slot].forces_checkpoint = true;
  }
}

void check_shape(const Subject& subject) {
  const Program& program = subject.program;
  for (const Subprogram& function : program.functions) {
    const std::optional<Flaw> flaw = find_flaw_in_shape(program.code_of(function));
    if (!flaw) continue;
    // No kernel had such instructions before it had jump tables.
    if (flaw->is_unsupported && subject.kernel.has(MapType::kInsnArray)) give_up("{}", flaw->cause);
    const std::uint32_t slot = function.first_slot + flaw->slot;
    reject_at(diagnose_malformed(program, slot), slot, "{}",
              flaw->is_unsupported ? "this kernel has no such instruction" : flaw->cause);
  }
  std::vector<bool> reached(program.code.size());
  std::vector<std::uint32_t> waiting;
  waiting.reserve(program.functions.size());
  for (const Subprogram& function : program.functions) waiting.push_back(function.first_slot);
  while (!waiting.empty()) {
    const std::uint32_t slot = waiting.back();
    waiting.pop_back();
    if (reached[slot]) continue;
    reached[slot] = true;
    for (const std::uint32_t next : successors_of(program.code, slot)) waiting.push_back(next);
  }
  for (std::uint32_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const Instruction instruction = program.code[slot];
    if (!reached[slot])
      reject_at(invalid("unreachable insn {}", slot), slot, "no path reaches this instruction");
    const std::int64_t callee = instruction.names_function() ? instruction.target(slot) : 0;
    if (callee < 0 || program.functions[program.function_at(callee)].first_slot != callee)
      reject_at(invalid("call to invalid destination"), slot,
                "this does not lead to the start of a function");
  }
}

// Searching depth first, an older kernel takes only a jump as the way back into a loop.
void check_loop_entries(const Code& code, std::uint32_t start) {
  enum class Visit : std::uint8_t { kNever, kOpen, kDone };
  std::vector<Visit> visits(code.size());
  std::vector<std::pair<std::uint32_t, std::size_t>> open{{start, 0}};
  while (!open.empty()) {
    auto& [slot, edge] = open.back();
    const Successors next = successors_of(code, slot);
    visits[slot] = edge == next.count ? Visit::kDone : Visit::kOpen;
    if (edge == next.count) {
      open.pop_back();
      continue;
    }
    const std::uint32_t target = next.slots[edge++];
    if (visits[target] == Visit::kOpen && !code[slot].is_jump())
      reject_at(invalid("back-edge from insn {} to {}", slot, target), slot,
                "this kernel allows no loop that is entered in its middle");
    if (visits[target] == Visit::kNever) open.emplace_back(target, 0);
  }
}

struct Effect {
  std::uint16_t reads = 0;
  std::uint16_t writes = 0;
};

std::uint32_t count_arguments(const Subject& subject, Instruction call) {
  if (const std::optional<btf::Type> function = subject.find_kfunc(call)) {
    // Arguments that the kernel fills in count too. They are in the prototype of a twin.
    const btf::Type whole =
        subject.find_kernel_type(btf::Kind::kFunction, fmt::format("{}_impl", function->name()))
            .value_or(*function);
    return std::min<std::uint32_t>(whole.target().count(), kArgumentCount);
  }
  const auto helper = static_cast<HelperId>(call.imm);
  const HelperProto* proto = call.is_call(CallKind::kHelper) && subject.allowances.allows(helper)
                                 ? find_proto(helper)
                                 : nullptr;
  return proto == nullptr ? kArgumentCount : proto->arg_count();
}

Effect effect_of(const Subject& subject, Instruction instruction) {
  const std::uint16_t dst = 1U << instruction.dst;
  const std::uint16_t src = 1U << instruction.src;
  const std::uint16_t operand = instruction.has_register_source() ? src : 0;
  if (instruction.is_alu()) {
    if (instruction.alu_op() == AluOp::kMov) return {operand, dst};
    return {static_cast<std::uint16_t>(instruction.alu_op() == AluOp::kEnd ? dst : dst | operand),
            dst};
  }
  if (instruction.is_wide()) return {0, dst};
  if (instruction.is_packet_load()) return {0xffff, 0};
  if (instruction.is_exit()) return {1, 0};
  if (instruction.is_goto() || (instruction.is_jump() && instruction.jump_op() == JumpOp::kMayGoto))
    return {};
  if (instruction.is_jump()) return {static_cast<std::uint16_t>(dst | operand), 0};
  if (instruction.is_control())
    return {static_cast<std::uint16_t>(low_bits(count_arguments(subject, instruction)) << 1),
            kCallerSaved};
  if (instruction.type() == InstructionClass::kSt) return {dst, 0};
  if (instruction.is_load()) return {src, dst};
  const bool compares = register_loaded_by_atomic(instruction) == 0;
  return {static_cast<std::uint16_t>(dst | src | (compares ? 1 : 0)), 0};
}

void find_live_registers(const Subject& subject, const Code& code, std::vector<Site>& sites) {
  std::vector<Effect> effects(code.size());
  for (std::uint32_t slot = 0; slot < code.size(); slot += code[slot].slots())
    effects[slot] = effect_of(subject, code[slot]);
  for (const Subprogram& function : subject.program.functions) {
    const std::vector<Block> blocks = order_blocks(code, function);
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Block& block : blocks | std::views::reverse) {
        std::uint16_t live = 0;
        for (const std::uint32_t next : block.next)
          live |= sites[blocks[next].first].live_registers;
        const std::uint16_t before = sites[block.first].live_registers;
        for (std::uint32_t slot = block.last + 1; slot-- > block.first;)
          live = sites[slot].live_registers = (live & ~effects[slot].writes) | effects[slot].reads;
        changed = changed || live != before;
      }
    }
  }
}

// A helper that calls back is a loop too.
void find_loops(const Subject& subject, const Code& code, std::vector<Site>& sites) {
  const std::vector<std::uint32_t> sccs = number_sccs(code, subject.program.functions);
  for (std::uint32_t slot = 0; slot < sites.size(); ++slot) {
    sites[slot].scc = sccs[slot];
    if (sccs[slot] == 0 && sites[slot].calls_back && subject.has(Feature::kCallbackSccs))
      sites[slot].scc = sites.size() + slot;
  }
}

}  // namespace

Survey survey_program(const Subject& subject) {
  check_shape(subject);
  for (const Subprogram& function : subject.program.functions) {
    if (!subject.has(Feature::kFallthroughBackEdges))
      check_loop_entries(subject.program.code, function.first_slot);
  }
  Survey survey{subject.program.code, std::vector<Site>(subject.program.code.size())};
  mark_points(subject, survey.sites);
  const bool has_static_liveness = subject.has(Feature::kStaticStackLiveness);
  if (subject.has(Feature::kConstantBranches) || has_static_liveness) {
    Constants constants = fold_constants(subject);
    if (subject.has(Feature::kConstantBranches)) survey.code = std::move(constants.code);
    survey.arguments = std::move(constants.arguments);
  }
  if (subject.has(Feature::kSccBackedges) || has_static_liveness)
    find_loops(subject, survey.code, survey.sites);
  if (subject.has(Feature::kLiveRegisters)) {
    find_live_registers(subject, survey.code, survey.sites);
  } else {
    for (Site& site : survey.sites) site.live_registers = 0xffff;
  }
  return survey;
}

}  // namespace skep::verifier
