#pragma once

#include <string>

#include "load/workspace.h"

namespace skep {

// Adds the entries in a JSON file to the workspace's maps. docs/running.md has the format.
void fill_maps(Workspace& workspace, const std::string& path);

}  // namespace skep
