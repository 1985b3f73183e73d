// Turns one entry point of an object into the flat program that bpf(2) takes. The entry point comes
// first, followed by a copy of each subprogram that it reaches by a call or by its address. Calls
// are relative, so references are resolved only when every subprogram has its place.
//
// A map becomes an index into Program::maps, which each engine binds for itself. A global variable
// or a .kconfig extern becomes an offset in the one value of its section's map. A kfunc or a typed
// ksym becomes an id in the target kernel's BTF, and CO-RE relocations are answered from the same
// BTF.
//
// A weak extern that is missing is no error: its address is 0, and a call of it is poisoned, so
// that it is a fault only if it is reached.

#include "link/link_program.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/indirect_jumps.h"
#include "link/kconfig.h"
#include "link/loadability.h"
#include "link/map_plan.h"
#include "link/relocate.h"
#include "link/relocate_core.h"
#include "link/traced_contexts.h"
#include "linux/helpers.h"
#include "object/jump_tables.h"

namespace skep {
namespace {

// The function that bpf_throw leads to, which only a tag names.
std::optional<std::uint32_t> find_exception_callback(const Object& object, const Function& entry) {
  constexpr std::string_view kTag = "exception_callback:";
  if (!entry.declaration) return std::nullopt;
  for (const btf::Type tag : object.btf->tags_on(*entry.declaration)) {
    if (!tag.name().starts_with(kTag)) continue;
    const auto found =
        std::ranges::find(object.functions, tag.name().substr(kTag.size()), &Function::name);
    if (found != object.functions.end()) return found - object.functions.begin();
  }
  return std::nullopt;
}

// Depth first, which is the order that other loaders use. The kernel's verifier visits functions
// in program order, so its statistics then compare.
std::vector<std::uint32_t> find_subprograms(const Object& object, std::uint32_t entry) {
  std::vector<std::uint32_t> order;
  std::set<std::uint32_t> seen;
  std::vector<std::uint32_t> pending{
      find_exception_callback(object, object.functions[entry]).value_or(entry), entry};
  while (!pending.empty()) {
    const std::uint32_t index = pending.back();
    pending.pop_back();
    if (!seen.insert(index).second) continue;
    order.push_back(index);
    const std::vector<Reference>& references = object.functions[index].references;
    std::for_each(references.rbegin(), references.rend(), [&](const Reference& reference) {
      if (reference.to.table == Table::kFunctions) pending.push_back(reference.to.index);
    });
  }
  return order;
}

ProgramKind choose_kind(const Object& object, const Function& entry, const LinkOptions& options) {
  for (const std::string& prefix : options.bare_sections) {
    if (entry.section.starts_with(prefix)) return {};
  }
  if (options.default_kind && !classify_section(entry.section)) return *options.default_kind;
  if (const std::optional<ProgramKind> kind = classify_program(object, entry)) return *kind;
  fail(Remedy::kGiveProgramType, "its section, \"{}\", names no program type", entry.section);
}

// Before 5.5, one helper read both the kernel's memory and the user's.
void use_old_probe_reads(Code& code, Target& target) {
  for (Instruction& call : code) {
    if (!call.is_call(CallKind::kHelper)) continue;
    const auto id = static_cast<HelperId>(call.imm);
    const bool reads_bytes =
        id == helper_id("probe_read_user") || id == helper_id("probe_read_kernel");
    const bool reads_text =
        id == helper_id("probe_read_user_str") || id == helper_id("probe_read_kernel_str");
    if (!reads_bytes && !reads_text) continue;
    if (target.kernel().has(helper_id("probe_read_user"))) return;
    call.imm = static_cast<std::int32_t>(reads_text ? helper_id("probe_read_str")
                                                    : helper_id("probe_read"));
  }
}

// The program's own come first, in the file's order, as for libbpf. The object's other functions
// may tell what those leave open.
std::vector<CoreRelocator::Records> list_core_records(const Object& object,
                                                      std::vector<std::uint32_t> functions) {
  std::vector<CoreRelocator::Records> lists;
  const auto add = [&](const Function& function) {
    if (!function.core_relocations.empty()) lists.emplace_back(function.core_relocations);
  };
  std::ranges::sort(functions);
  for (const std::uint32_t index : functions) add(object.functions[index]);
  if (!lists.empty()) std::ranges::for_each(object.functions, add);
  return lists;
}

class Linker {
 public:
  Linker(const Object& object, const std::vector<std::uint32_t>& functions, Program& program,
         Target& target, const LinkOptions& options)
      : object_(object),
        program_(program),
        target_(target),
        options_(options),
        kconfig_(lay_out_kconfig(object)),
        core_(
            program, [this](std::string_view name) { return find_candidates(name); },
            list_core_records(object, functions)),
        jump_tables_(find_jump_tables(object)) {}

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
    for (btf::LineInfo line : function.lines) {
      line.position += first;
      program_.lines.push_back(line);
    }
  }

  void resolve_references(std::uint32_t index) {
    const Function& function = object_.functions[index];
    for (const Reference& reference : function.references) {
      const std::uint32_t slot = first_slots_[index] + reference.position;
      at(slot, [&] { resolve(slot, reference); });
    }
    for (btf::CoreRelocation record : function.core_relocations) {
      record.position += first_slots_[index];
      at(record.position, [&] { core_.apply(record); });
    }
  }

  Labels find_labels() const {
    Labels labels;
    for (const JumpTable& table : jump_tables_) {
      const auto first = first_slots_.find(table.function);
      if (first == first_slots_.end()) continue;
      for (const std::uint32_t slot : find_targets(table))
        labels[slot] = static_cast<std::int32_t>((slot - first->second) * kSlotBytes);
    }
    return labels;
  }

  std::vector<InstructionArray> take_instruction_arrays() {
    std::vector<InstructionArray> arrays;
    arrays.reserve(instruction_arrays_.size());
    for (auto& [table, array] : instruction_arrays_) arrays.push_back(std::move(array));
    return arrays;
  }

  void check_all_defined() const {
    if (!undefined_.empty()) fail("{}", join(undefined_, "\n"));
  }

 private:
  template <typename Step>
  void at(std::uint32_t slot, Step step) const {
    try {
      step();
    } catch (const Error& cause) {
      throw Error(program_.annotate(slot, cause.message()), cause.kind());
    }
  }

  std::vector<btf::Type> find_candidates(std::string_view name) {
    const bool sees_ours = options_.traces_program && !options_.runs_in_kernel;
    std::vector<btf::Type> found =
        sees_ours ? traced_context_types().find_flavours(name) : std::vector<btf::Type>();
    if (!found.empty()) return found;
    // Without a kernel to fit, our own engines take types to be as the object declares them.
    if (options_.runs_in_kernel || target_.has_types()) return target_.find_flavours(name);
    if (!own_types_) own_types_.emplace(object_.btf);
    found = own_types_->find_flavours(name);
    std::erase_if(found, [&](btf::Type type) { return type.name() != name; });
    return found;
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
      case Table::kExterns: aim_at_extern(slot, index, reference.addend); break;
    }
  }

  void aim_at_extern(std::uint32_t slot, std::uint32_t index, std::uint64_t addend) {
    const Extern& symbol = object_.externs[index];
    const bool is_weak = symbol.linkage == Linkage::kWeak;
    const bool is_kernels = symbol.section == ".ksyms";
    const bool is_address = program_.code[slot].is_wide();
    if (const std::optional<std::uint32_t> offset = kconfig_.offsets[index]; offset && is_address) {
      if (!is_weak && !find_kconfig(target_, symbol.name)) {
        Message cause = symbol.name + " is not in the kernel's configuration";
        if (target_.files().config.empty())
          cause += ", of which there is no copy" + Message(Remedy::kGiveKconfig);
        refuse(cause + "; declare it __weak to get zero");
      }
      set_wide(program_.code, slot, WideKind::kMapValueByIndex,
               (*offset + addend) << 32 | use_map(plan_of_kconfig(object_)));
    } else if (is_kernels && options_.runs_in_kernel) {
      resolve_ksym(program_, slot, object_, symbol, target_);
    } else if (is_kernels) {
      name_ksym(program_, slot, object_, symbol, target_);
    } else if (!is_weak) {
      if (reported_.insert(index).second)
        undefined_.push_back(program_.annotate(slot, symbol.name + " is not defined").text());
    } else if (is_address) {
      set_wide(program_.code, slot, WideKind::kNumber, 0);
    } else {
      poison(program_, slot, symbol.name + " is weak, and not defined");
    }
  }

  void aim_at_function(std::uint32_t slot, std::uint32_t callee) {
    const std::uint32_t distance = first_slots_[callee] - slot - 1;
    if (program_.code[slot].is_wide()) {
      set_wide(program_.code, slot, WideKind::kSubprogram, distance);
    } else {
      program_.code[slot].src = static_cast<std::uint8_t>(CallKind::kSubprogram);
      program_.code[slot].imm = static_cast<std::int32_t>(distance);
    }
  }

  void aim_at_data(std::uint32_t slot, std::uint32_t section, std::uint64_t offset) {
    const DataSection& data = object_.sections[section];
    const std::optional<std::uint32_t> arena =
        data.lies_in_arena() ? plan_of_arena(object_) : std::nullopt;
    if (!data.holds_globals() && !arena) {
      refuse("programs cannot use section {}", data.name);
    }
    if (offset > data.size_bytes) {
      refuse("offset {} is outside section {}", offset, data.name);
    }
    if (options_.runs_in_kernel && data.name == kJumpTablesSection)
      offset -= use_jump_table(slot, offset).offset;
    set_wide(program_.code, slot, WideKind::kMapValueByIndex,
             offset << 32 | use_map(arena.value_or(plan_of_section(object_, section))));
  }

  const JumpTable& use_jump_table(std::uint32_t slot, std::uint64_t offset) {
    const auto table = std::ranges::find_if(jump_tables_, [&](const JumpTable& each) {
      return offset - each.offset < each.size_bytes && first_slots_.contains(each.function);
    });
    if (table == jump_tables_.end()) refuse("it names none of the program's jump tables");
    InstructionArray& array = instruction_arrays_[&*table];
    if (array.loads.empty()) array.targets = find_targets(*table);
    array.loads.push_back(slot);
    return *table;
  }

  // As slots of the program.
  std::vector<std::uint32_t> find_targets(const JumpTable& table) const {
    const Function& function = object_.functions[table.function];
    const ByteView entries =
        slice(object_.sections[table.section].bytes, table.offset, table.size_bytes);
    std::vector<std::uint32_t> targets;
    for (std::size_t at = 0; at + kSlotBytes <= entries.size(); at += kSlotBytes) {
      const auto offset = read_unaligned<std::uint64_t>(&entries[at]);
      if (offset % kSlotBytes != 0 || offset / kSlotBytes >= function.code.size())
        refuse("a jump table of {} leads to none of its instructions", function.name);
      targets.push_back(first_slots_.at(table.function) + (offset / kSlotBytes));
    }
    return targets;
  }

  std::uint32_t use_map(std::uint32_t plan) {
    const auto [entry, is_new] = map_indices_.try_emplace(plan, program_.maps.size());
    if (is_new) program_.maps.push_back(plan);
    return entry->second;
  }

  const Object& object_;
  Program& program_;
  Target& target_;
  const LinkOptions& options_;
  KconfigLayout kconfig_;
  CoreRelocator core_;
  std::vector<JumpTable> jump_tables_;
  std::map<const JumpTable*, InstructionArray> instruction_arrays_;
  std::optional<btf::NameIndex> own_types_;
  std::set<std::uint32_t> reported_;
  std::vector<std::string> undefined_;
  std::unordered_map<std::uint32_t, std::uint32_t> first_slots_;  // By the object's function.
  std::unordered_map<std::uint32_t, std::uint32_t> map_indices_;  // By plan.
};

}  // namespace

Program link_program(const Object& object, std::uint32_t entry, Target& target,
                     const LinkOptions& options) {
  expect_host_order(object);
  const Function& function = object.functions[entry];
  Program program{.name = function.name,
                  .kind = choose_kind(object, function, options),
                  .license = object.license(),
                  .btf = object.btf};
  const std::vector<std::uint32_t> functions = find_subprograms(object, entry);
  Linker linker(object, functions, program, target, options);
  for (const std::uint32_t index : functions) linker.lay_out(index);
  // Calls are relative, so they wait until every function has its place.
  for (const std::uint32_t index : functions) linker.resolve_references(index);
  linker.check_all_defined();
  if (!options.runs_in_kernel) lower_indirect_jumps(program, linker.find_labels());
  if (options.runs_in_kernel) {
    program.jump_tables = linker.take_instruction_arrays();
    use_old_probe_reads(program.code, target);
  }
  if (!options.traced_name.empty()) program.kind.target = options.traced_name;
  if (options.runs_in_kernel && !options.traces_program)
    resolve_traced(program, object, entry, target);
  if (!options.runs_in_kernel && program.kind.type == ProgramType::kStructOps)
    program.kind.target = find_operation(program, object, entry).value_or("");
  if (const std::optional<std::uint32_t> callback = find_exception_callback(object, function))
    program.exception_callback = std::ranges::find(functions, *callback) - functions.begin();
  return program;
}

}  // namespace skep
