#include "object/named_type.h"

#include "base/error.h"
#include "object/dwarf/debug_info.h"

namespace skep {
namespace {

std::optional<btf::Type> find_by_name(const btf::Btf& types, std::string_view name) {
  using btf::Kind;
  for (const Kind kind : {Kind::kStruct, Kind::kTypedef, Kind::kUnion, Kind::kInt}) {
    if (const auto type = types.find(kind, name)) return type;
  }
  return std::nullopt;
}

}  // namespace

btf::Type find_named_type(const Object& object, std::string_view name) {
  if (name.starts_with("struct ")) name.remove_prefix(std::string_view("struct ").size());
  if (const auto type = object.btf == nullptr ? std::nullopt : find_by_name(*object.btf, name))
    return *type;
  for (const std::shared_ptr<const dwarf::DebugInfo>& file : object.debug_info) {
    if (const auto type = find_by_name(file->types(), name)) return *type;
  }
  fail("{} has no type {}{}", object.path, name,
       object.debug_info.empty()
           ? "; without DWARF, an object describes only those of globals, maps and functions"
           : "");
}

}  // namespace skep
