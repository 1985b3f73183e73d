#pragma once

#include "object/dwarf/locals.h"

namespace skep::dwarf {

// Makes the locals' places in the frame relative to r10, whatever the compiler took for their base.
void correct_frame_offsets(std::span<Local> locals, CodeView code);

}  // namespace skep::dwarf
