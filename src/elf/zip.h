#pragma once

#include <string_view>

#include "base/bytes.h"

namespace skep::elf {

// The part of a zip archive that is one of its files, which must not be compressed. Android maps
// libraries straight from its packages.
ByteView find_in_zip(ByteView archive, std::string_view name);

}  // namespace skep::elf
