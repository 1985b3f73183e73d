#pragma once

#include <vector>

#include "testing/world_statements.h"

namespace skep::testing {

// Sockets, routes, neighbours, devices and connections. docs/network.md has their forms.
std::vector<WorldStatement> network_statements();

}  // namespace skep::testing
