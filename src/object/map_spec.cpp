#include "object/map_spec.h"

#include <fmt/core.h>

namespace skep {

std::string MapSpec::describe_shape() const {
  std::string text = fmt::format("{}, key {}, value {}, {} {}", name_of(type), key_bytes,
                                 value_bytes, max_entries, max_entries == 1 ? "entry" : "entries");
  if (flags != 0) text += fmt::format(", flags {:#x}", flags);
  if (extra != 0) text += fmt::format(", extra {:#x}", extra);
  return text;
}

}  // namespace skep
