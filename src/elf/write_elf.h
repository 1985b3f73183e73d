#pragma once

#include "elf/elf_file.h"

namespace skep::elf {

// The inverse of read_bpf_object. It adds the tables of symbols, strings and relocations. Local
// symbols must come first, and addends must be in the relocated bytes.
Bytes write_bpf_object(const File& file);

}  // namespace skep::elf
