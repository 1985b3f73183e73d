#include "link/splice.h"

#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace skep {

void splice(Program& program, const std::map<std::size_t, Code>& replacements) {
  const Code old = std::exchange(program.code, {});
  Code& code = program.code;
  std::vector<std::uint32_t> moved;
  for (std::size_t slot = 0; slot < old.size(); ++slot) {
    moved.push_back(code.size());
    const auto found = replacements.find(slot);
    const CodeView part = found == replacements.end() ? CodeView(&old[slot], 1) : found->second;
    code.insert(code.end(), part.begin(), part.end());
    if (code.size() > limits::kProgramSlots)
      refuse("with its stubs, it has more than {} instructions", limits::kProgramSlots);
  }
  moved.push_back(code.size());

  for (std::size_t slot = 0; slot < old.size(); slot += old[slot].slots()) {
    if ((!old[slot].is_jump() && !old[slot].names_function()) || replacements.contains(slot))
      continue;
    const std::int64_t target = old[slot].target(slot);
    if (target < 0 || target >= std::ssize(old))
      refuse("instruction {} leads out of the program", slot);
    const std::int64_t distance = std::int64_t{moved[target]} - moved[slot] - 1;
    Instruction& instruction = code[moved[slot]];
    if (!instruction.is_jump() ||
        (instruction.is_goto() && instruction.type() == InstructionClass::kJmp32)) {
      instruction.imm = static_cast<std::int32_t>(distance);
    } else if (std::in_range<std::int16_t>(distance)) {
      instruction.offset = static_cast<std::int16_t>(distance);
    } else {
      refuse("with its stubs, the jump at instruction {} is too long", slot);
    }
  }
  for (Subprogram& function : program.functions) {
    function.slot_count =
        moved[function.first_slot + function.slot_count] - moved[function.first_slot];
    function.first_slot = moved[function.first_slot];
  }
  for (btf::LineInfo& line : program.lines)
    line.position = moved[std::min<std::size_t>(line.position, old.size())];
  for (auto& [slot, cause] : std::exchange(program.unresolved, {}))
    program.unresolved[moved[slot]] = std::move(cause);
  for (InstructionArray& table : program.jump_tables) {
    for (std::uint32_t& slot : table.loads) slot = moved[slot];
    for (std::uint32_t& slot : table.targets) slot = moved[slot];
  }
  for (std::uint32_t& slot : program.spliced_slots) slot = moved[slot];
  if (program.spliced_slots.empty()) program.spliced_slots = std::move(moved);
}

}  // namespace skep
