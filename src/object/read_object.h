#pragma once

#include <string>

#include "base/bytes.h"
#include "object/object.h"

namespace skep {

// Errors start with `path`, which otherwise only labels the object.
Object parse_object(ByteView image, const std::string& path);

Object read_object(const std::string& path);

}  // namespace skep
