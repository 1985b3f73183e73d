#pragma once

#include <optional>
#include <vector>

#include "object/object.h"

namespace skep {

// A call that sends or reserves a record of a ring buffer or a perf event array.
struct RecordSource {
  std::uint32_t map = 0;  // An index into Object::maps.
  std::uint32_t function = 0;
  std::uint32_t slot = 0;
  std::optional<std::uint64_t> bytes;  // Absent if it is not a constant.
  bool may_append_packet = false;

  // What the program declares at the record's address: a struct, its first member, a buffer that
  // it was cast from. Pointers' targets come before the types of variables and maps' values.
  std::vector<btf::Type> types;
};

// A call with several possible maps or sizes is listed for each.
std::vector<RecordSource> find_record_sources(const Object& object);

}  // namespace skep
