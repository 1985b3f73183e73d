#include "object/named_type.h"

#include "base/error.h"

namespace skep {

btf::Type find_named_type(const Object& object, std::string_view name) {
  using btf::Kind;
  if (name.starts_with("struct ")) name.remove_prefix(std::string_view("struct ").size());
  for (const Kind kind : {Kind::kStruct, Kind::kTypedef, Kind::kUnion, Kind::kInt}) {
    if (const auto type = object.btf == nullptr ? std::nullopt : object.btf->find(kind, name))
      return *type;
  }
  fail("{} has no type {}; a compiler describes only those of globals, maps and functions",
       object.path, name);
}

}  // namespace skep
