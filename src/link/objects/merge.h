#pragma once

#include <span>

#include "link/objects/symbols.h"

namespace skep {

// One object, fit for write_object, with the symbols that won. It takes them from the objects.
Object merge_objects(std::span<Object> objects, const Resolution& resolution);

}  // namespace skep
