#include "verifier/malformed.h"

#include <algorithm>
#include <optional>

#include "isa/forms.h"

namespace skep::verifier {
namespace {

std::optional<Diagnostic> find_way_out(const Program& program) {
  for (const Subprogram& function : program.functions) {
    const std::int64_t end = function.first_slot + function.slot_count;
    for (std::int64_t slot = function.first_slot; slot < end; ++slot) {
      if (!program.code[slot].is_jump()) continue;
      const std::int64_t target = program.code[slot].target(slot);
      if (target < function.first_slot || target >= end)
        return invalid("jump out of range from insn {} to {}", slot, target);
    }
    if (end == 0 || (!program.code[end - 1].is_exit() && !program.code[end - 1].is_goto()))
      return invalid("last insn is not an exit or jmp");
  }
  return std::nullopt;
}

std::optional<Diagnostic> find_unknown_encoding(const Code& code) {
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    const Instruction instruction = code[slot];
    const bool has_load_mode =
        instruction.mode() == MemoryMode::kMemory || instruction.mode() == MemoryMode::kSignExtend;
    if (instruction.type() == InstructionClass::kLdx && (!has_load_mode || instruction.imm != 0))
      return invalid("BPF_LDX uses reserved fields");
    if (instruction.is_wide()) {
      if (slot + 1 == code.size() || code[slot + 1] != Instruction{.imm = code[slot + 1].imm})
        return invalid("invalid bpf_ld_imm64 insn");
      if (instruction.wide_kind() > WideKind::kMapValueByIndex)
        return invalid("unrecognized bpf_ld_imm64 insn");
    }
    if (std::ranges::none_of(
            all_forms(), [&](const Form& form) { return form.fixed.opcode == instruction.opcode; }))
      return invalid("unknown opcode {:02x}", instruction.opcode);
  }
  return std::nullopt;
}

std::string_view name_family(Instruction instruction) {
  if (instruction.is_wide()) return "BPF_LD_IMM64";
  if (instruction.is_packet_load()) return "BPF_LD_[ABS|IND]";
  if (instruction.is_exit()) return "BPF_EXIT";
  if (instruction.is_goto()) return "BPF_JA";
  if (instruction.is_jump()) return "BPF_JMP/JMP32";
  if (instruction.is_control()) return "BPF_CALL";
  if (!instruction.is_alu())
    return instruction.type() == InstructionClass::kSt ? "BPF_ST" : "BPF_STX";
  switch (instruction.alu_op()) {
    case AluOp::kNeg: return "BPF_NEG";
    case AluOp::kEnd: return "BPF_END";
    case AluOp::kMov: return "BPF_MOV";
    default: return "BPF_ALU";
  }
}

}  // namespace

Diagnostic diagnose_malformed(const Program& program, std::size_t slot) {
  if (auto found = find_way_out(program)) return *found;
  if (auto found = find_unknown_encoding(program.code)) return *found;
  const Instruction instruction = program.code[slot];
  if (find_form(instruction) != nullptr && instruction.is_jump())
    return invalid("jump into the middle of ldimm64 insn {}", instruction.target(slot) - 1);
  Instruction mended = instruction;
  if (mended.src >= kRegisterCount) mended.src = 1;
  if (mended.dst >= kRegisterCount) mended.dst = 1;
  if (find_form(mended) != nullptr && instruction.opcode != kCallOpcode)
    return invalid("R{} is invalid",
                   mended.src == instruction.src ? +instruction.dst : +instruction.src);
  if (instruction.is_atomic())
    return invalid("BPF_ATOMIC uses invalid atomic opcode {:02x}", instruction.imm);
  return invalid("{} uses reserved fields", name_family(instruction));
}

}  // namespace skep::verifier
