#pragma once

#include <cstddef>

#include "link/program.h"
#include "verifier/diagnostic.h"

namespace skep::verifier {

// What Linux says of code that has a flaw in its shape, the first of which is at `slot`. It looks
// in several passes, so it may name a later flaw.
Diagnostic diagnose_malformed(const Program& program, std::size_t slot);

}  // namespace skep::verifier
