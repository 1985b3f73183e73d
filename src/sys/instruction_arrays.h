#pragma once

#include "link/program.h"
#include "sys/btf_uploads.h"

namespace skep::sys {

// The map that Linux wants for a jump table: filled and frozen. It can serve only one program.
Descriptor create_instruction_array(const InstructionArray& table, BtfUploads& uploads);

}  // namespace skep::sys
