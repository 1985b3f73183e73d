#pragma once

#include <optional>

#include "profile/binary.h"

// Where a stripped file's symbols went.
namespace skep::profile {

// On this machine, by build id or by its .gnu_debuglink.
std::optional<elf::NativeFile> find_debug_file(const Binary& binary);

// From the servers in DEBUGINFOD_URLS, if there are any.
std::optional<elf::NativeFile> fetch_debug_file(const Binary& binary);

// The table of symbols that some distributions keep packed in .gnu_debugdata.
std::optional<elf::NativeFile> unpack_mini_debug_info(const elf::NativeFile& file);

// Absent unless it is a regular file of ELF for x86-64. It never waits, as it might on a pipe.
std::optional<elf::NativeFile> try_opening(const std::string& path);

}  // namespace skep::profile
