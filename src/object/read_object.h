#pragma once

#include <string>

#include "base/bytes.h"
#include "object/object.h"

namespace skep {

// Only messages about a program use its DWARF, and keeping that takes a copy of the file.
enum class DebugInfoUse : std::uint8_t { kKept, kDropped };

// Errors start with `path`, which otherwise only labels the object.
Object parse_object(ByteView image, const std::string& path,
                    DebugInfoUse debug_info = DebugInfoUse::kKept);

Object read_object(const std::string& path);

}  // namespace skep
