// Patches the value of a CO-RE relocation (btf/core.cpp) into its instruction: the immediate of an
// ALU instruction or of a 64-bit load, or the offset of a load or a store. If the field has another
// size in the target, the access changes size too, where that keeps the value.
//
// An instruction whose field the target lacks is poisoned: it becomes a call of a helper that does
// not exist. A verifier skips code behind a test that it knows to fail, so only a program that can
// reach the instruction is rejected. Program::unresolved keeps the real cause for that message.
//
// A local type stands for one type of the target throughout a program. Where the target has several
// of the name, all the records about it narrow them down before any is answered.

#include "link/relocate_core.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "btf/compare.h"
#include "btf/name_index.h"
#include "link/relocate.h"

namespace skep {
namespace {

// If it cannot be done, returns what is wrong with the field.
std::optional<std::string> patch_access(Instruction& access, std::uint64_t offset,
                                        const btf::CoreAnswer& answer) {
  if (!std::in_range<std::int16_t>(offset)) {
    return fmt::format("is at offset {} in the target, too far for one instruction", offset);
  }
  access.offset = static_cast<std::int16_t>(offset);
  if (!answer.resized) return std::nullopt;
  const auto [local_bytes, target_bytes, keeps_value] = *answer.resized;
  if (!keeps_value || access.access_bytes() != local_bytes || !std::has_single_bit(target_bytes) ||
      target_bytes > 8) {
    return fmt::format("has {} bytes in the target, not {}, so it cannot be accessed directly",
                       target_bytes, local_bytes);
  }
  access.opcode = (access.opcode & ~size_field(8)) | size_field(target_bytes);
  return std::nullopt;
}

}  // namespace

void poison(Program& program, std::size_t slot, Message cause) {
  const std::size_t end = std::min(slot + program.code[slot].slots(), program.code.size());
  for (std::size_t at = slot; at < end; ++at)
    program.code[at] = {.opcode = kCallOpcode, .imm = static_cast<std::int32_t>(kUnresolvedHelper)};
  program.unresolved[slot] = std::move(cause);
}

const CoreRelocator::Candidates& CoreRelocator::candidates_for(btf::Type local) {
  if (const auto known = candidates_.find(local.id()); known != candidates_.end())
    return known->second;
  Candidates found{find_(local.name())};
  std::erase_if(found.types, [&](btf::Type type) { return !btf::are_same_kind(local, type); });
  for (const Records records : evidence_) {
    if (found.types.size() < 2) break;
    for (const btf::CoreRelocation& record : records) {
      const bool has_chosen =
          record.type == local.id() && btf::narrow(*program_.btf, record, found.types);
      if (has_chosen && found.chosen_by == nullptr) found.chosen_by = &record;
    }
  }
  return candidates_[local.id()] = std::move(found);
}

const btf::CoreAnswer& CoreRelocator::find_answer(const btf::CoreRelocation& record) {
  const std::tuple question(record.type, record.access, record.kind);
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  const auto find = [this](btf::Type local) { return std::span(candidates_for(local).types); };
  return answers_[question] = btf::answer(*program_.btf, record, find);
}

std::string CoreRelocator::explain_absence(const btf::CoreRelocation& record) {
  const btf::Btf& types = *program_.btf;
  const std::string subject = btf::name_subject(types, record);
  const btf::CoreRelocation* chosen_by = candidates_for(types.type(record.type)).chosen_by;
  if (chosen_by == nullptr)
    return fmt::format("the target kernel has no {}, or has it with another type", subject);
  return fmt::format("the target kernel has several types named {}, and that with {} has no {}",
                     btf::without_flavour(types.type(record.type).name()),
                     btf::name_subject(types, *chosen_by), subject);
}

void CoreRelocator::apply(const btf::CoreRelocation& record) {
  const std::size_t slot = record.position;
  if (program_.unresolved.contains(slot)) return;
  const btf::CoreAnswer& answer = find_answer(record);
  if (!answer.value) {
    poison(program_, slot, explain_absence(record));
    return;
  }
  Instruction& instruction = program_.code[slot];
  const InstructionClass type = instruction.type();
  if (instruction.is_wide() && slot + 1 < program_.code.size()) {
    set_wide(program_.code, slot, WideKind::kNumber, *answer.value);
  } else if (instruction.is_alu() && !instruction.has_register_source()) {
    instruction.imm = static_cast<std::int32_t>(*answer.value);
  } else if (type == InstructionClass::kLdx || type == InstructionClass::kSt ||
             type == InstructionClass::kStx) {
    if (auto obstacle = patch_access(instruction, *answer.value, answer))
      poison(program_, slot, btf::name_subject(*program_.btf, record) + ' ' + *obstacle);
  } else {
    fail("this instruction cannot hold a CO-RE relocation");
  }
}

}  // namespace skep
