#include "cli/inspect/listing.h"

#include <algorithm>

#include "base/error.h"
#include "btf/c_syntax.h"
#include "btf/core.h"
#include "cli/run/contents.h"
#include "isa/print.h"
#include "link/entry_points.h"
#include "linux/helpers.h"

namespace skep::cli {
namespace {

std::string name_referent(const Object& object, const Reference& reference) {
  if (reference.to.table == Table::kSections) {
    for (const Variable& variable : object.variables) {
      if (variable.section == reference.to.index && variable.offset == reference.addend)
        return variable.name;
    }
  }
  const std::string& name = object.name_of(reference.to);
  return reference.addend == 0 ? name : fmt::format("{}{:+}", name, reference.addend);
}

}  // namespace

std::vector<ListedInstruction> disassemble(const Object& object, const Function& function) {
  std::vector<std::string> remarks(function.code.size());
  for (const Reference& reference : function.references)
    remarks[reference.position] = name_referent(object, reference);
  for (const btf::CoreRelocation& record : function.core_relocations)
    remarks[record.position] = "CO-RE: " + btf::describe(*object.btf, record);

  std::vector<ListedInstruction> listing;
  for (std::uint32_t slot = 0; slot < function.code.size(); slot += function.code[slot].slots()) {
    const Instruction instruction = function.code[slot];
    ListedInstruction& line = listing.emplace_back(
        ListedInstruction{slot, print_instruction(function.code, slot), std::move(remarks[slot])});
    if (line.remark.empty() && instruction.is_call(CallKind::kHelper))
      line.remark = name_of(static_cast<HelperId>(instruction.imm));
    if (instruction.is_jump()) line.remark = fmt::format("to {}", instruction.target(slot));
    const auto record =
        std::ranges::lower_bound(function.lines, slot, {}, &btf::LineInfo::position);
    if (record != function.lines.end() && record->position == slot && record->line() != 0)
      line.source = find_source_line(object.btf.get(), function.lines, slot);
  }
  return listing;
}

std::string_view name_program_type(const Object& object, const Function& function,
                                   const std::optional<ProgramKind>& default_kind) {
  const std::optional<ProgramKind> kind = default_kind && !classify_section(function.section)
                                              ? default_kind
                                              : classify_program(object, function);
  return kind ? info(kind->type).name : "";
}

std::string name_type(std::optional<btf::Type> type) { return type ? btf::declare(*type) : ""; }

std::string initial_value(const Object& object, const Variable& variable) {
  constexpr std::size_t kMostBytes = 64 << 10;
  if (variable.size_bytes > kMostBytes) return "null";
  const Bytes& section = object.sections[variable.section].bytes;
  const Bytes zeroes(section.empty() ? variable.size_bytes : 0);
  return btf::to_json(
      object.type_of(variable),
      section.empty() ? zeroes : slice(section, variable.offset, variable.size_bytes),
      {.is_big_endian = object.is_big_endian});
}

std::vector<std::pair<btf::Type, std::string>> define_types(const Object& object) {
  std::vector<std::pair<btf::Type, std::string>> definitions;
  for (std::uint32_t id = 1; object.btf != nullptr && id < object.btf->end_id(); ++id) {
    const btf::Type type = object.btf->type(id);
    if (type.is_enum() ||
        (!type.name().empty() && (type.is_composite() || type.is(btf::Kind::kTypedef))))
      definitions.emplace_back(type, btf::define(type));
  }
  return definitions;
}

}  // namespace skep::cli
