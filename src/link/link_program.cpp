#include "link/link_program.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/limits.h"
#include "link/entry_points.h"
#include "link/map_plan.h"

namespace skep {
namespace {

// Depth first, which is the order that other loaders use. The kernel's verifier visits functions
// in program order, so its statistics then compare.
std::vector<std::uint32_t> find_reachable_functions(const Object& object, std::uint32_t entry) {
  std::vector<std::uint32_t> order;
  std::vector<bool> seen(object.functions.size());
  std::vector<std::uint32_t> pending{entry};
  while (!pending.empty()) {
    const std::uint32_t index = pending.back();
    pending.pop_back();
    if (seen[index]) continue;
    seen[index] = true;
    order.push_back(index);
    const std::vector<Reference>& references = object.functions[index].references;
    std::for_each(references.rbegin(), references.rend(), [&](const Reference& reference) {
      if (reference.to.table == Table::kFunctions) pending.push_back(reference.to.index);
    });
  }
  return order;
}

ProgramKind choose_kind(const Object& object, const Function& entry, const LinkOptions& options) {
  if (options.default_kind && !classify_section(entry.section)) return *options.default_kind;
  if (const std::optional<ProgramKind> kind = classify_program(object, entry)) return *kind;
  fail("its section, \"{}\", names no program type; give one with --type, such as --type xdp",
       entry.section);
}

class Linker {
 public:
  Linker(const Object& object, Program& program) : object_(object), program_(program) {}

  void lay_out(std::uint32_t index) {
    const Function& function = object_.functions[index];
    if (function.code.empty()) fail("function {} is empty", function.name);
    const auto first = static_cast<std::uint32_t>(program_.code.size());
    first_slots_[index] = first;
    program_.code.insert(program_.code.end(), function.code.begin(), function.code.end());
    if (program_.code.size() > limits::kProgramSlots) {
      refuse("it is longer than the limit of {} instructions", limits::kProgramSlots);
    }
    program_.functions.push_back({.name = function.name,
                                  .first_slot = first,
                                  .slot_count = static_cast<std::uint32_t>(function.code.size()),
                                  .declaration = function.declaration});
    for (btf::LineRecord line : function.lines) {
      line.position += first;
      program_.lines.push_back(line);
    }
  }

  void resolve_references(std::uint32_t index) {
    const Function& function = object_.functions[index];
    for (const Reference& reference : function.references) {
      resolve(first_slots_[index] + reference.position, reference);
    }
    if (!function.core_relocations.empty()) {
      refuse_at(first_slots_[index] + function.core_relocations.front().position,
                "CO-RE relocations are not supported");
    }
  }

 private:
  [[noreturn]] void refuse_at(std::uint32_t slot, std::string_view cause) const {
    refuse("{}", program_.annotate(slot, cause));
  }

  void resolve(std::uint32_t slot, const Reference& reference) {
    const std::uint32_t index = reference.to.index;
    switch (reference.to.table) {
      case Table::kFunctions: aim_at_function(slot, index); break;
      case Table::kMaps:
        set_wide(program_.code, slot, WideKind::kMapByIndex, use_map(index));
        break;
      case Table::kSections: aim_at_data(slot, index, reference.addend); break;
      case Table::kVariables: {
        const Variable& variable = object_.variables[index];
        aim_at_data(slot, variable.section,
                    variable.offset + static_cast<std::uint64_t>(reference.addend));
        break;
      }
      case Table::kExterns:
        refuse_at(slot, fmt::format("{} is not defined", object_.externs[index].name));
    }
  }

  void aim_at_function(std::uint32_t slot, std::uint32_t callee) {
    const std::uint32_t distance = first_slots_[callee] - slot - 1;
    if (program_.code[slot].is_wide()) {
      set_wide(program_.code, slot, WideKind::kFunction, distance);
    } else {
      program_.code[slot].src = static_cast<std::uint8_t>(CallKind::kLocal);
      program_.code[slot].imm = static_cast<std::int32_t>(distance);
    }
  }

  void aim_at_data(std::uint32_t slot, std::uint32_t section, std::uint64_t offset) {
    const DataSection& data = object_.sections[section];
    if (!data.holds_globals()) {
      refuse_at(slot, fmt::format("programs cannot use section {}", data.name));
    }
    if (offset > data.size_bytes) {
      refuse_at(slot, fmt::format("offset {} is outside section {}", offset, data.name));
    }
    set_wide(program_.code, slot, WideKind::kMapValueByIndex,
             offset << 32 | use_map(plan_of_section(object_, section)));
  }

  std::uint32_t use_map(std::uint32_t plan) {
    const auto [entry, is_new] = map_indices_.try_emplace(plan, program_.maps.size());
    if (is_new) program_.maps.push_back(plan);
    return entry->second;
  }

  const Object& object_;
  Program& program_;
  std::unordered_map<std::uint32_t, std::uint32_t> first_slots_;  // By the object's function.
  std::unordered_map<std::uint32_t, std::uint32_t> map_indices_;  // By plan.
};

}  // namespace

Program link_program(const Object& object, std::uint32_t entry, const LinkOptions& options) {
  const Function& function = object.functions[entry];
  Program program{.name = function.name,
                  .kind = choose_kind(object, function, options),
                  .license = object.license(),
                  .btf = object.btf};
  const std::vector<std::uint32_t> functions = find_reachable_functions(object, entry);
  Linker linker(object, program);
  for (const std::uint32_t index : functions) linker.lay_out(index);
  // Calls are relative, so they wait until every function has its place.
  for (const std::uint32_t index : functions) linker.resolve_references(index);
  return program;
}

}  // namespace skep
