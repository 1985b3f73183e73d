#include "loader/globals.h"

#include <algorithm>

#include "base/error.h"

namespace skep {

const Variable& find_global(const Object& object, std::string_view name) {
  const Variable* found = nullptr;
  for (const Variable& variable : object.variables) {
    const bool matches = variable.name == name && object.sections[variable.section].holds_globals();
    if (matches && (found == nullptr || variable.linkage != Linkage::kStatic)) found = &variable;
  }
  if (found == nullptr) fail("{} has no global variable \"{}\"", object.path, name);
  return *found;
}

Global::Global(LoadedObject& object, std::string_view name)
    : variable_(find_global(object.object(), name)),
      map_(object.map(plan_of_section(object.object(), variable_.section))),
      is_constant_(object.object().sections[variable_.section].is_read_only()),
      type_(object.object().type_of(variable_)) {}

Bytes Global::read_section() const {
  Bytes section(map_.user_value_bytes());
  if (const int status = map_.lookup(bytes_of(std::uint32_t{0}), section); status != 0)
    fail("cannot read {}: {}", variable_.name, describe_errno(-status));
  return section;
}

Bytes Global::read() const {
  const ByteView in_place = map_.memory();
  const Bytes copy = in_place.empty() ? read_section() : Bytes();
  return to_bytes(
      slice(in_place.empty() ? copy : in_place, variable_.offset, variable_.size_bytes));
}

void Global::write(ByteView bytes) const {
  if (bytes.size() != variable_.size_bytes)
    fail("{} has {} bytes, not {}", variable_.name, variable_.size_bytes, bytes.size());
  if (is_constant_) fail("{} is a constant, which can be set only before loading", variable_.name);
  const auto write_into = [&](MutableByteView section) {
    slice(section, variable_.offset, bytes.size());  // Fails unless it lies in the section.
    std::ranges::copy(bytes, section.begin() + variable_.offset);
  };
  if (const MutableByteView in_place = map_.memory(); !in_place.empty())
    return write_into(in_place);
  Bytes section = read_section();
  write_into(section);
  if (const int status = map_.update(bytes_of(std::uint32_t{0}), section, update_flag::kAny);
      status != 0)
    fail("cannot write {}: {}", variable_.name, describe_errno(-status));
}

}  // namespace skep
