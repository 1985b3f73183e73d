#pragma once

#include "profile/unwind/rows.h"

// DWARF's call frame instructions, as rules.
namespace skep::profile {

void add_exception_frames(const elf::NativeFile& file, Rows& rows);
void add_debug_frames(const elf::NativeFile& file, Rows& rows);

}  // namespace skep::profile
