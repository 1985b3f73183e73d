#pragma once

#include <vector>

#include "exec/descriptors.h"
#include "exec/filter.h"
#include "exec/readers.h"

// poll(2), select(2) and their kin. A memfd is always ready, so we do any wait that has a buffer.
namespace skep::exec {

std::vector<Catch> list_poll_catches();
bool is_poll(std::int64_t number);

// Absent if no buffer is among the descriptors.
Reply answer_poll(Call& call, Descriptors& descriptors, Readers& readers);

}  // namespace skep::exec
