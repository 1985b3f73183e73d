#include "vm/bound_program.h"

#include <algorithm>

#include "base/text.h"
#include "isa/structure.h"
#include "vm/far_access.h"
#include "vm/machine.h"
#include "vm/provenance.h"

namespace skep::vm {
namespace {

std::uint64_t call_absent_kfunc(std::uint64_t /*r1*/, std::uint64_t /*r2*/, std::uint64_t /*r3*/,
                                std::uint64_t /*r4*/, std::uint64_t /*r5*/,
                                RunState& state) noexcept {
  static_cast<Machine&>(state).fault(
      fmt::format("our engines have no kfunc {0}; a test can stub it, with \"kfunc {0} returns 0\"",
                  state.calling->name));
  return 0;
}

}  // namespace

BoundProgram::BoundProgram(const Program& program, std::span<Map* const> maps, Registry& registry,
                           bool is_replacement)
    : program_(program), registry_(registry) {
  if (program.kind.type == ProgramType::kExt)
    refuse(Remedy::kAttachToFunction, "it replaces a function of another program");
  if (context() == ContextKind::kKernelOnly) {
    refuse(Remedy::kKernelEngine, "programs of type {} need ", info(program.kind.type).name);
  }
  for (Map* map : maps) maps_.push_back(static_cast<MapBase*>(map));
  for (MapBase* map : maps_) {
    if (map->spec().type == MapType::kArena) arena_ = map;
  }
  for (const Subprogram& function : program.functions) check_function(function);
  check_helpers();
  find_callbacks();
  bind_ksyms();
  bind_far_helpers();

  first_site_ = registry.add_sites(program);
  for (std::size_t i = 0; i < program.functions.size(); ++i) {
    Routine& routine = routines_.emplace_back();
    registry.add_routine(routine);
    routine.type = is_replacement ? ProgramType::kExt : program.kind.type;
  }
}

void BoundProgram::check_function(const Subprogram& function) const {
  if (const std::optional<Flaw> flaw = find_flaw(program_.code_of(function))) {
    refuse(program_.annotate(function.first_slot + flaw->slot, flaw->cause));
  }
  const std::size_t end = function.first_slot + function.slot_count;
  for (std::size_t slot = function.first_slot; slot < end; slot += program_.code[slot].slots()) {
    if (const auto obstacle = find_obstacle(slot)) refuse(program_.annotate(slot, *obstacle));
  }
}

std::optional<Message> BoundProgram::find_obstacle(std::size_t slot) const {
  const Instruction instruction = program_.code[slot];
  if (instruction.names_function()) {
    const std::int64_t target = instruction.target(slot);
    if (target < 0 || program_.functions[callee_at(slot)].first_slot != target) {
      return "this does not lead to the start of a function";
    }
    if (target == 0 && instruction.is_wide()) return "the entry point cannot be a callback";
  } else if (program_.ksym_at(slot) != nullptr) {
    return std::nullopt;
  } else if (instruction.is_call(CallKind::kKfunc)) {
    return "kfuncs that are given by number need " + Message(Remedy::kKernelEngine);
  } else if (instruction.is_packet_load() && context() != ContextKind::kSocketBuffer) {
    return "only a program on a socket buffer can load from the packet this way";
  } else if (is_address_space_cast(instruction) && arena_ == nullptr) {
    return "it casts a pointer for an arena, but uses none";
  } else if (instruction.is_wide() && instruction.wide_kind() != WideKind::kNumber) {
    const WideKind kind = instruction.wide_kind();
    if (kind != WideKind::kMapByIndex && kind != WideKind::kMapValueByIndex) {
      return "kernel variables and descriptors need " + Message(Remedy::kKernelEngine);
    }
    if (static_cast<std::uint32_t>(instruction.imm) >= maps_.size()) return "there is no such map";
    if (kind == WideKind::kMapValueByIndex && map_at(slot).spec().type != MapType::kArray &&
        &map_at(slot) != arena_) {
      return "only an array's value has a fixed address";
    }
  }
  return std::nullopt;
}

// All at once, so that the user learns the whole of what is missing.
void BoundProgram::check_helpers() const {
  std::vector<std::string> missing;
  std::size_t first_slot = 0;
  for (std::size_t slot = 0; slot < program_.code.size(); slot += program_.code[slot].slots()) {
    const auto id = static_cast<HelperId>(program_.code[slot].imm);
    if (!program_.code[slot].is_call(CallKind::kHelper) ||
        registry_.find_helper(id, context()) != nullptr) {
      continue;
    }
    if (missing.empty()) first_slot = slot;
    constexpr std::size_t kEnough = 64;
    if (missing.size() < kEnough && std::ranges::find(missing, name_of(id)) == missing.end()) {
      missing.push_back(name_of(id));
    }
  }
  if (missing.empty()) return;
  refuse(program_.annotate(first_slot,
                           fmt::format("our engines have no {} for programs of type {}; try ",
                                       list_some(missing), info(program_.kind.type).name) +
                               Message(Remedy::kKernelEngine)));
}

void BoundProgram::find_callbacks() {
  const Code& code = program_.code;
  is_callback_.resize(program_.functions.size());
  if (program_.exception_callback) is_callback_[*program_.exception_callback] = true;
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (code[slot].is_wide() && code[slot].names_function()) is_callback_[callee_at(slot)] = true;
  }
}

// A weak kfunc that we lack looks absent, so that the program takes its other way.
void BoundProgram::bind_ksyms() {
  for (const Ksym& ksym : program_.ksyms) {
    const Helper* ours = ksym.is_function ? registry_.helpers->find_kfunc(ksym.name) : nullptr;
    Helper& kfunc = kfuncs_.emplace_back(
        ours != nullptr ? *ours
                        : Helper{.function = call_absent_kfunc, .traits = {.may_fault = true}});
    kfunc.name = ksym.name;
    kfunc.bound = this;
    const bool is_absent = ksym.is_weak && (ksym.is_missing || (ksym.is_function && !ours));
    ksym_addresses_.push_back(is_absent ? 0 : registry_.place_ksym(program_, ksym));
  }
}

bool BoundProgram::loads_kptrs() const { return std::ranges::any_of(maps_, &MapBase::holds_kptrs); }

bool BoundProgram::brings_kernel_pointer(std::size_t slot) const {
  const Instruction instruction = program_.code[slot];
  if (instruction.is_call(CallKind::kHelper))
    return helper_at(slot).returns == Returns::kKernel ||
           helper_at(slot).id == helper_id("sk_release") ||
           helper_at(slot).traits.calls_back_with_kernel;
  return instruction.type() == InstructionClass::kLdx && instruction.access_bytes() == 8 &&
         has_kernel_pointer(program_.kind.type, instruction.offset);
}

void BoundProgram::bind_far_helpers() {
  const Code& code = program_.code;
  meets_kernel_ = arena_ != nullptr || !program_.ksyms.empty() || loads_kptrs();
  for (std::size_t slot = 0; slot < code.size() && !meets_kernel_; slot += code[slot].slots())
    meets_kernel_ = brings_kernel_pointer(slot);
  if (!meets_kernel_) return;
  far_access_ = make_far_access();
  far_access_.bound = this;
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (code[slot].is_call(CallKind::kHelper))
      far_helpers_.try_emplace(helper_at(slot).id, helper_at(slot)).first->second.bound = this;
  }
}

const Helper& BoundProgram::helper_at(std::size_t slot, bool is_far) const {
  if (const Ksym* ksym = program_.ksym_at(slot)) return kfuncs_[ksym - program_.ksyms.data()];
  const auto id = static_cast<HelperId>(program_.code[slot].imm);
  return is_far ? far_helpers_.at(id) : *registry_.find_helper(id, context());
}

std::uint64_t BoundProgram::wide_value_at(std::size_t slot) const {
  switch (program_.code[slot].wide_kind()) {
    case WideKind::kSubprogram: return routines_[callee_at(slot)].reference;
    case WideKind::kMapByIndex: return map_at(slot).reference();
    case WideKind::kMapValueByIndex:
      return (&map_at(slot) == arena_ ? arena_->arena_start() : map_at(slot).values()->begin) +
             (wide_immediate(program_.code, slot) >> 32);
    case WideKind::kKsym: return ksym_addresses_[program_.ksym_at(slot) - program_.ksyms.data()];
    default: return wide_immediate(program_.code, slot);
  }
}

}  // namespace skep::vm
