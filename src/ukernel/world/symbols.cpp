#include "ukernel/world/symbols.h"

#include "base/error.h"
#include "ukernel/world/world.h"
#include "vm/hashing.h"

namespace skep::ukernel {

std::uint64_t Symbols::function(std::string_view name) {
  constexpr std::uint64_t kText = 0xffff'ffff'8100'0000;
  constexpr unsigned kPlaceBits = 17;
  const std::uint64_t hash = vm::hash_bytes(bytes_in(name).data(), name.size(), vm::kGoldenRatio);
  std::uint64_t address = kText + ((hash >> (64 - kPlaceBits)) * kFunctionBytes);
  while (functions_.try_emplace(address, name).first->second != name) address += kFunctionBytes;
  return address;
}

std::uint64_t Symbols::place(const Program& program, const Ksym& ksym) {
  const std::scoped_lock lock(world_.mutex);
  const std::optional<btf::Type> own =
      ksym.type && program.btf ? std::optional(program.btf->type(*ksym.type)) : std::nullopt;
  if (ksym.is_function || (own && own->resolved().is(btf::Kind::kVoid))) return function(ksym.name);
  if (const Variable* known = find_variable(ksym.name)) return known->address;
  const auto declared = world_.objects.find_in_kernel(btf::Kind::kVariable, ksym.name);
  std::optional<btf::Type> type = declared ? declared->target() : own;
  if (!declared && own && own->resolved().is_composite())
    type = world_.objects.find_in_kernel(own->resolved().kind(), own->resolved().name())
               .value_or(*own);
  const std::uint64_t stride = round_up<std::uint64_t>(type ? type->size_bytes() + 1 : 1, 64);
  const std::uint64_t address = world_.memory.variables.extend(stride * possible_cpus());
  if (address == 0) refuse("the kernel's memory has no room for {}", ksym.name);
  variables_[ksym.name] = {address, stride, program.btf, type};
  return address;
}

const Symbols::Variable* Symbols::find_variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : &found->second;
}

const Symbols::Variable* Symbols::variable_at(std::uint64_t address) const {
  for (const auto& [name, variable] : variables_) {
    if (address - variable.address < variable.cpu_stride) return &variable;
  }
  return nullptr;
}

std::optional<std::pair<std::string, std::uint64_t>> Symbols::name_address(
    std::uint64_t address) const {
  const auto found = functions_.find(address - (address % kFunctionBytes));
  if (found == functions_.end()) return std::nullopt;
  return std::pair(found->second, address % kFunctionBytes);
}

}  // namespace skep::ukernel
