#pragma once

#include <string>
#include <vector>

#include "object/read_object.h"

namespace skep {

// A file that is given to the linker: one object, or an archive of them.
struct InputFile {
  std::vector<Object> objects;  // A member's path is "ARCHIVE(MEMBER)".
  bool is_archive = false;
};

InputFile read_input(const std::string& path, DebugInfoUse debug_info = DebugInfoUse::kKept);

}  // namespace skep
