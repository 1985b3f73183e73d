#include "btf/members.h"

#include "base/limits.h"

namespace skep::btf {
namespace {

std::optional<FoundMember> search_members(Type composite, std::string_view name, int& budget) {
  for (std::uint32_t index = 0; index < composite.count() && budget > 0; ++index) {
    const Member member = composite.member(index);
    if (member.name == name) return FoundMember{member, composite.is(Kind::kUnion)};
    if (!member.name.empty()) continue;
    const Type type = composite.btf().type(member.type).resolved();
    if (!type.is_composite()) continue;
    if (std::optional<FoundMember> inner = search_members(type, name, --budget)) {
      inner->offset_bits += member.offset_bits;
      inner->is_in_union |= composite.is(Kind::kUnion);
      return inner;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<FoundMember> find_member(Type composite, std::string_view name) {
  int budget = limits::kTypeDepth * limits::kTypeDepth;
  return search_members(composite, name, budget);
}

}  // namespace skep::btf
