#include "isa/structure.h"

#include "isa/forms.h"

namespace skep {
namespace {

bool writes_frame_register(Instruction instruction) {
  if (instruction.is_atomic()) return register_loaded_by_atomic(instruction) == kFrameRegister;
  const bool writes_dst = instruction.is_alu() || instruction.is_wide() || instruction.is_load();
  return writes_dst && instruction.dst == kFrameRegister;
}

// The newest compilers and kernels know two more kinds of instruction than we do.
const char* find_unsupported(Instruction instruction) {
  constexpr std::uint8_t kGotox = 0x0d;
  constexpr std::uint8_t kStackArguments = 11;
  if (instruction.opcode == kGotox)
    return "skep cannot follow an indirect jump (gotox); compile with -fno-jump-tables";
  const bool is_access = !instruction.is_alu() && !instruction.is_control() &&
                         instruction.type() != InstructionClass::kLd;
  const bool is_load = instruction.type() == InstructionClass::kLdx;
  if (is_access && (is_load ? instruction.src : instruction.dst) == kStackArguments)
    return "an argument on the stack (r11) is not supported; pass at most five";
  return nullptr;
}

const char* find_flaw_at(CodeView function, std::size_t slot, bool guards_frame) {
  const Instruction instruction = function[slot];
  if (find_form(instruction) == nullptr) return "invalid instruction";
  if (guards_frame && writes_frame_register(instruction))
    return "r10, the frame pointer, is read-only";
  const std::size_t next = slot + instruction.slots();
  if (next > function.size()) return "the second half of a wide load is missing";
  if (instruction.is_wide() && function[slot + 1] != Instruction{.imm = function[slot + 1].imm}) {
    return "the second half of a wide load is invalid";
  }
  if (instruction.is_jump()) {
    const std::int64_t target = instruction.target(slot);
    if (target < 0 || target >= std::ssize(function)) return "the jump leaves its function";
    if (target > 0 && function[target - 1].is_wide()) return "the jump lands inside a wide load";
  }
  if (next == function.size() && !instruction.is_exit() && !instruction.is_goto()) {
    return "the function ends without an exit";
  }
  return nullptr;
}

std::optional<Flaw> find_first_flaw(CodeView function, bool guards_frame) {
  if (function.empty()) return Flaw{.cause = "the function is empty"};
  for (std::size_t slot = 0; slot < function.size(); slot += function[slot].slots()) {
    if (const char* cause = find_unsupported(function[slot])) return Flaw{slot, cause, true};
    if (const char* cause = find_flaw_at(function, slot, guards_frame)) return Flaw{slot, cause};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Flaw> find_flaw(CodeView function) { return find_first_flaw(function, true); }

std::optional<Flaw> find_flaw_in_shape(CodeView function) {
  return find_first_flaw(function, false);
}

std::vector<std::uint32_t> find_block_starts(CodeView function) {
  std::vector<std::uint8_t> is_start(function.size() + 1);
  for (std::size_t slot = 0; slot < function.size(); slot += function[slot].slots()) {
    const Instruction instruction = function[slot];
    if (instruction.is_jump()) is_start.at(instruction.target(slot)) = 1;
    if (instruction.is_jump() || instruction.is_exit()) is_start[slot + 1] = 1;
  }
  std::vector<std::uint32_t> starts{0};
  for (std::uint32_t slot = 1; slot < function.size(); ++slot) {
    if (is_start[slot] != 0) starts.push_back(slot);
  }
  return starts;
}

}  // namespace skep
