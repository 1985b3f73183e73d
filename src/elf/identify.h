#pragma once

#include "base/bytes.h"

namespace skep::elf {

// Fails, saying what `image` is instead, unless it starts with the header of a little-endian
// relocatable BPF object and holds all of its section headers.
void expect_bpf_header(ByteView image);

}  // namespace skep::elf
