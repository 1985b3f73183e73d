#include "load/globals.h"

#include <algorithm>

#include "base/error.h"

namespace skep {
namespace {

// A global one comes before any static one of its name.
const Variable& find_variable(const Object& object, std::string_view name) {
  const Variable* found = nullptr;
  for (const Variable& variable : object.variables) {
    const bool matches = variable.name == name && object.sections[variable.section].holds_globals();
    if (matches && (found == nullptr || variable.linkage != Linkage::kStatic)) found = &variable;
  }
  if (found == nullptr) fail("{} has no global variable \"{}\"", object.path, name);
  return *found;
}

}  // namespace

Global::Global(LoadedObject& object, std::string_view name)
    : variable_(find_variable(object.object(), name)),
      map_(object.map(plan_of_section(object.object(), variable_.section))),
      type_(object.object().type_of(variable_)) {}

Bytes Global::read_section() const {
  Bytes section(map_.user_value_bytes());
  if (const int status = map_.lookup(bytes_of(std::uint32_t{0}), section); status != 0)
    fail("cannot read {}: {}", variable_.name, describe_errno(-status));
  return section;
}

Bytes Global::read() const {
  return to_bytes(slice(read_section(), variable_.offset, variable_.size_bytes));
}

void Global::write(ByteView bytes) const {
  Bytes section = read_section();
  if (bytes.size() != slice(section, variable_.offset, variable_.size_bytes).size())
    fail("{} has {} bytes, not {}", variable_.name, variable_.size_bytes, bytes.size());
  std::ranges::copy(bytes, section.begin() + variable_.offset);
  const int status = map_.update(bytes_of(std::uint32_t{0}), section, update_flag::kAny);
  if (status == -EPERM)
    fail("{} is a constant, which can be set only before loading", variable_.name);
  if (status != 0) fail("cannot write {}: {}", variable_.name, describe_errno(-status));
}

}  // namespace skep
