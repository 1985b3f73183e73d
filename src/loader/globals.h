#pragma once

#include <optional>
#include <string_view>

#include "loader/loaded_object.h"

namespace skep {

// One that other files can see comes before any static one of its name.
const Variable& find_global(const Object& object, std::string_view name);

// A global variable of a loaded object.
class Global {
 public:
  Global(LoadedObject& object, std::string_view name);

  std::optional<btf::Type> type() const { return type_; }
  std::size_t size_bytes() const { return variable_.size_bytes; }
  Bytes read() const;

  // Where the engine cannot show the section in place, this writes the whole of it back, so no
  // program may be changing that meanwhile.
  void write(ByteView bytes) const;

 private:
  Bytes read_section() const;

  const Variable& variable_;
  Map& map_;
  bool is_constant_;
  std::optional<btf::Type> type_;
};

}  // namespace skep
