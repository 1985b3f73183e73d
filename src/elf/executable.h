#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"

// ELF files of any machine.
namespace skep::elf {

ByteView find_section(ByteView image, std::string_view name);

// Where in a native program's or library's file a function starts.
std::uint64_t find_function_offset(const std::string& path, std::string_view name);

}  // namespace skep::elf
