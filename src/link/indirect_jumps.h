#pragma once

#include <cstdint>
#include <map>

#include "link/program.h"

namespace skep {

// By the slot of a label: the number that stands for it in a jump table.
using Labels = std::map<std::uint32_t, std::int32_t>;

// For our own engines, which know only direct jumps. Each gotox becomes a search among the labels
// of its function, and any other number is a fault. Nothing may have been spliced in before.
void lower_indirect_jumps(Program& program, const Labels& labels);

}  // namespace skep
