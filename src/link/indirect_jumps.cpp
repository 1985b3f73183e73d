#include "link/indirect_jumps.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "link/relocate.h"
#include "link/splice.h"

namespace skep {
namespace {

constexpr std::uint8_t kGotoxOpcode = 0x0d;
constexpr std::uint8_t kJumpIfUnequalOpcode = 0x55;
constexpr std::uint8_t kFarGotoOpcode = 0x06;

}  // namespace

void lower_indirect_jumps(Program& program, const Labels& labels) {
  std::map<std::size_t, Code> searches;
  std::size_t added_slots = 0;
  for (const Subprogram& function : program.functions) {
    const std::uint32_t end = function.first_slot + function.slot_count;
    for (std::uint32_t slot = function.first_slot; slot < end; slot += program.code[slot].slots()) {
      if (program.code[slot].opcode != kGotoxOpcode) continue;
      Code& search = searches[slot];
      std::for_each(labels.lower_bound(function.first_slot), labels.lower_bound(end),
                    [&](const Labels::value_type& label) {
                      search.push_back({.opcode = kJumpIfUnequalOpcode,
                                        .dst = program.code[slot].dst,
                                        .offset = 1,
                                        .imm = label.second});
                      search.push_back({.opcode = kFarGotoOpcode,
                                        .imm = static_cast<std::int32_t>(label.first)});
                    });
      search.insert(search.end(), {{.opcode = kCallOpcode}, {.opcode = kExitOpcode}});
      added_slots += search.size();
      if (added_slots > limits::kProgramSlots)
        refuse("with its jump tables, it has more than {} instructions", limits::kProgramSlots);
    }
  }
  if (searches.empty()) return;
  splice(program, searches);
  const std::vector<std::uint32_t>& moved = program.spliced_slots;
  for (const auto& [slot, search] : searches) {
    const std::uint32_t fault = moved[slot] + search.size() - 2;
    for (std::uint32_t jump = moved[slot] + 1; jump < fault; jump += 2)
      program.code[jump].imm = static_cast<std::int32_t>(moved[program.code[jump].imm] - jump - 1);
    poison(program, fault, "an indirect jump leads to no label of its function's jump tables");
  }
}

}  // namespace skep
