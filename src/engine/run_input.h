#pragma once

#include "engine/engine.h"
#include "linux/program_types.h"

namespace skep {

// Whether a run is given a packet, even if its program sees only part of it.
bool takes_packet(ProgramType type);

// Fails unless the input is one that every engine takes for a program of this type.
void check_run_input(ProgramType type, const RunInput& input);

// Gives a item that has a capacity what its run left. Fails if that does not fit.
void refill(BatchItem& item, ByteView left);

}  // namespace skep
