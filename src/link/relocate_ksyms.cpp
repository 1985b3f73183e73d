#include <algorithm>

#include "base/error.h"
#include "btf/c_syntax.h"
#include "btf/compare.h"
#include "link/relocate.h"

namespace skep {
namespace {

using btf::Kind;

KernelType use(Program& program, const Target::Found& found) {
  if (found.module.empty()) return {found.type.id()};
  const std::size_t index =
      std::ranges::find(program.modules, found.module) - program.modules.begin();
  if (index == program.modules.size()) program.modules.emplace_back(found.module);
  return {found.type.id(), static_cast<std::uint32_t>(index + 1)};
}

void aim_at_ksym(Program& program, std::size_t slot, Ksym ksym) {
  Instruction& instruction = program.code[slot];
  if (instruction.is_wide()) {
    set_wide(program.code, slot, WideKind::kKsym,
             std::uint64_t{ksym.id.module} << 32 | index_of(ksym.id.id));
  } else {
    instruction.src = static_cast<std::uint8_t>(CallKind::kKfunc);
    instruction.offset = static_cast<std::int16_t>(ksym.id.module);
    instruction.imm = static_cast<std::int32_t>(ksym.id.id);
  }
  if (program.ksym_at(slot) == nullptr) program.ksyms.push_back(std::move(ksym));
}

Ksym describe_ksym(Instruction use, const Object& object, const Extern& symbol) {
  const std::optional<btf::Type> local = object.type_of(symbol);
  if (!local) fail("{} has no type", symbol.name);
  const bool is_function = local->is(Kind::kPrototype);
  if (!is_function && !use.is_wide()) fail("{} is called, but is not a function", symbol.name);
  return {.name = std::string(is_function ? btf::without_flavour(symbol.name) : symbol.name),
          .type = local->id(),
          .is_function = is_function,
          .is_weak = symbol.linkage == Linkage::kWeak};
}

// The helper that libbpf calls in its place, so that a program has the same tag with either loader.
std::int32_t number_missing_kfunc(const Object& object, const Extern& symbol) {
  constexpr std::int32_t kFirst = 2'002'000'000;
  const auto before = std::ranges::count_if(object.externs, [&](const Extern& other) {
    return other.section == ".kconfig" || (other.section == ".ksyms" && other.name < symbol.name);
  });
  return kFirst + static_cast<std::int32_t>(before);
}

// A weak symbol's address is then null, and calling it is wrong only if that is reached.
void do_without(Program& program, std::size_t slot, const Object& object, const Extern& symbol,
                std::string cause) {
  if (symbol.linkage != Linkage::kWeak) refuse("{}", cause);
  if (program.code[slot].is_wide()) {
    set_wide(program.code, slot, WideKind::kNumber, 0);
  } else {
    poison(program, slot, std::move(cause));
    program.code[slot].imm = number_missing_kfunc(object, symbol);
  }
}

std::optional<std::uint32_t> find_member(btf::Type type,
                                         const std::function<bool(const btf::Member&)>& is_wanted) {
  for (std::uint32_t i = 0; type.is(Kind::kStruct) && i < type.count(); ++i) {
    if (is_wanted(type.member(i))) return i;
  }
  return std::nullopt;
}

void resolve_member(Program& program, std::string_view operation, Target& target) {
  const std::string_view table = operation.substr(0, operation.find('.'));
  const std::string_view name = operation.substr(table.size() + 1);
  const std::optional<Target::Found> found = target.find(Kind::kStruct, table);
  const auto index =
      found
          ? find_member(found->type, [&](const btf::Member& member) { return member.name == name; })
          : std::nullopt;
  if (!found || !index) refuse("the kernel has no operation {} in struct {}", name, table);
  program.traced = use(program, *found);
  program.kind.attach_type = static_cast<AttachType>(*index);
  program.kind.target = std::string(operation);
}

// Its functions are chosen when it is attached, from one module's. The kernel verifies it against a
// function that has no arguments.
void resolve_for_many(Program& program, Target& target) {
  std::optional<Target::Found> found = target.find(Kind::kFunction, "bpf_multi_func", "vmlinux");
  if (!found)
    refuse("the kernel has no fentry.multi, fexit.multi or fsession.multi, which came in 7.2");
  const std::string_view pattern = program.kind.target;
  const std::string_view module = pattern.substr(0, pattern.find(':'));
  if (module != pattern && module != "vmlinux") {
    target.types_of(std::string(module));
    found->module = module;
  }
  program.traced = use(program, *found);
}

}  // namespace

std::optional<std::string> find_operation(const Program& program, const Object& object,
                                          std::uint32_t entry) {
  // Bare instructions have no variables, so their target must say it.
  if (object.functions.empty() && program.kind.target.find('.') != std::string::npos)
    return program.kind.target;
  for (const Variable& variable : object.variables) {
    const std::optional<btf::Type> declared = object.type_of(variable);
    for (const Reference& reference : object.sections[variable.section].references) {
      if (!declared || reference.to != Referent{Table::kFunctions, entry}) continue;
      const btf::Type local = declared->resolved();
      const auto filled = find_member(local, [&](const btf::Member& member) {
        return variable.offset + (member.offset_bits / 8) == reference.position;
      });
      if (filled)
        return fmt::format("{}.{}", btf::without_flavour(local.name()), local.member(*filled).name);
    }
  }
  return std::nullopt;
}

void name_ksym(Program& program, std::size_t slot, const Object& object, const Extern& symbol,
               Target& target) {
  Ksym ksym = describe_ksym(program.code[slot], object, symbol);
  const auto known = std::ranges::find(program.ksyms, ksym.name, &Ksym::name);
  ksym.id = {TypeId{static_cast<std::uint32_t>(known - program.ksyms.begin() + 1)}};
  const bool is_typed = !object.btf->type(*ksym.type).resolved().is(Kind::kVoid);
  if (ksym.is_weak && is_typed && known == program.ksyms.end() && target.has_types())
    ksym.is_missing = !target.find(ksym.is_function ? Kind::kFunction : Kind::kVariable, ksym.name);
  aim_at_ksym(program, slot, std::move(ksym));
}

void resolve_ksym(Program& program, std::size_t slot, const Object& object, const Extern& symbol,
                  Target& target) {
  Ksym ksym = describe_ksym(program.code[slot], object, symbol);
  const std::optional<btf::Type> local = object.type_of(symbol);
  const bool is_function = ksym.is_function;
  if (local->resolved().is(Kind::kVoid)) {
    std::optional<std::uint64_t> address = target.find_address(symbol.name);
    // With no list to look in, the program can only be for verifying, where any address will do.
    constexpr std::uint64_t kSomeAddress = 0xffff'ffff'8100'0000;
    if (target.files().symbols.empty() && symbol.linkage != Linkage::kWeak) address = kSomeAddress;
    if (address) set_wide(program.code, slot, WideKind::kNumber, *address);
    if (!address)
      do_without(program, slot, object, symbol,
                 fmt::format("the kernel has no symbol {}", symbol.name));
    return;
  }

  const std::string_view name = ksym.name;
  const bool can_look = target.has_types() || symbol.linkage != Linkage::kWeak;
  const std::optional<Target::Found> found =
      can_look ? target.find(is_function ? Kind::kFunction : Kind::kVariable, name) : std::nullopt;
  if (!found) {
    do_without(program, slot, object, symbol,
               fmt::format("the kernel has no {} {}", is_function ? "function" : "variable", name));
  } else if (!btf::are_compatible_types(*local, found->type.target())) {
    do_without(program, slot, object, symbol,
               fmt::format("the object declares {}, but the kernel has {}",
                           btf::declare(*local, name), btf::declare(found->type.target(), name)));
  } else {
    ksym.id = use(program, *found);
    aim_at_ksym(program, slot, std::move(ksym));
  }
}

void resolve_traced(Program& program, const Object& object, std::uint32_t entry, Target& target) {
  const ProgramKind& kind = program.kind;
  if (kind.type == ProgramType::kStructOps) {
    const std::optional<std::string> operation = find_operation(program, object, entry);
    if (!operation) refuse("no variable in .struct_ops refers to it");
    resolve_member(program, *operation, target);
  }
  if (kind.type == ProgramType::kExt)
    refuse(Remedy::kRunAttached, "it replaces a function of another program");
  if (kind.type != ProgramType::kTracing && kind.type != ProgramType::kLsm) return;
  if (kind.hook == Hook::kTracingMulti) return resolve_for_many(program, target);
  if (kind.target.empty())
    refuse("its section does not say what it traces" +
           Message(Remedy::kGiveTracedFunction, program.name));

  const std::size_t colon = kind.target.find(':');
  const std::string module = colon == std::string::npos ? "" : kind.target.substr(0, colon);
  const std::string name = kind.target.substr(colon + 1);
  const auto look_for = [&](Kind wanted, std::string_view prefix, std::string_view noun) {
    const std::optional<Target::Found> found =
        target.find(wanted, fmt::format("{}{}", prefix, name), module);
    if (!found) refuse("the kernel has no {} {}", noun, kind.target);
    program.traced = use(program, *found);
  };
  if (kind.type == ProgramType::kLsm) {
    look_for(Kind::kFunction, "bpf_lsm_", "security hook");
  } else if (kind.attach_type == AttachType::kTraceRawTp) {
    look_for(Kind::kTypedef, "btf_trace_", "tracepoint");
  } else if (kind.attach_type == AttachType::kTraceIter) {
    look_for(Kind::kFunction, "bpf_iter_", "iterator");
  } else {
    look_for(Kind::kFunction, "", "function");
  }
}

}  // namespace skep
