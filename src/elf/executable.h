#pragma once

#include <string_view>

#include "base/bytes.h"

// ELF files of any machine.
namespace skep::elf {

ByteView find_section(ByteView image, std::string_view name);

}  // namespace skep::elf
