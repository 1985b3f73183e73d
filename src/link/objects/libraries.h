#pragma once

#include <vector>

#include "object/object.h"

namespace skep {

// Appends, in their given order, the libraries that define something that is used and missing.
// As in an archive, neither a weak reference nor a weak definition brings one in.
void add_needed_libraries(std::vector<Object>& objects, std::vector<Object> libraries);

}  // namespace skep
