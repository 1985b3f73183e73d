#pragma once

#include <cstddef>
#include <optional>

#include "link/program.h"

namespace skep {

// How many arguments a function has, if its BTF can be trusted. It cannot where a call passes
// something else than the prototype says, as when the compiler has dropped an argument.
std::optional<std::size_t> count_trusted_arguments(const Program& program, std::size_t function);

}  // namespace skep
