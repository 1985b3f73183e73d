#include "sys/context_arguments.h"

#include <vector>

#include "btf/words.h"
#include "linux/features.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

// Empty where the hook decides what the context is.
std::string_view name_context(ProgramType type) {
  return type == ProgramType::kKprobe ? "bpf_user_pt_regs_t" : info(type).layout.name;
}

// By global function: the indices of its parameters that have the tag.
std::map<TypeId, std::vector<std::uint32_t>> find_tagged_parameters(const btf::Btf& types) {
  std::map<TypeId, std::vector<std::uint32_t>> tagged;
  for (std::uint32_t id = types.first_id(); id < types.end_id(); ++id) {
    const btf::Type tag = types.type(id);
    if (!tag.is(btf::Kind::kDeclTag) || tag.name() != "arg:ctx") continue;
    const btf::Type function = tag.target();
    if (!function.is(btf::Kind::kFunction) || function.scope() != btf::Scope::kGlobal) continue;
    const btf::Type prototype = function.target();
    const std::uint32_t index = tag.words().back();
    if (prototype.is(btf::Kind::kPrototype) && index < prototype.count() &&
        types.type(prototype.parameter(index).type).resolved().is(btf::Kind::kPointer))
      tagged[function.id()].push_back(index);
  }
  return tagged;
}

TypeId declare_again(btf::Btf& types, TypeId function, std::span<const std::uint32_t> parameters,
                     TypeId pointer) {
  const auto copy = [](btf::Type type) {
    return btf::Words(type.words().begin(), type.words().end());
  };
  btf::Words declaration = copy(types.type(function));
  btf::Words prototype = copy(types.type(function).target());
  for (const std::size_t index : parameters)
    prototype[btf::kCommonWords + (2 * index) + 1] = index_of(pointer);
  declaration[2] = index_of(types.add(prototype));
  return types.add(declaration);
}

}  // namespace

void ContextArguments::add_declarations(btf::Btf& types) {
  const auto tagged = find_tagged_parameters(types);
  if (tagged.empty() || running_kernel().has(Feature::kArgTags)) return;
  for (std::uint32_t type = 0; type <= static_cast<std::uint32_t>(ProgramType::kNetfilter);
       ++type) {
    const std::string_view name = name_context(static_cast<ProgramType>(type));
    if (name.empty() || declarations_.contains({tagged.begin()->first, name})) continue;
    const TypeId context =
        types.add(btf::Words{types.add_string(name), btf::info_word(btf::Kind::kStruct), 0});
    const TypeId pointer =
        types.add(btf::Words{0, btf::info_word(btf::Kind::kPointer), index_of(context)});
    for (const auto& [function, parameters] : tagged)
      declarations_[{function, name}] = declare_again(types, function, parameters, pointer);
  }
}

TypeId ContextArguments::choose(TypeId declaration, ProgramType type) const {
  const auto found = declarations_.find({declaration, name_context(type)});
  return found == declarations_.end() ? declaration : found->second;
}

}  // namespace skep::sys
