#pragma once

#include <string>

#include "base/json.h"
#include "load/workspace.h"

namespace skep {

// Adds the entries in a JSON file to the workspace's maps. docs/running.md has the format.
void fill_maps(Workspace& workspace, const std::string& path);

// As one member of such a file.
void fill_map(Workspace& workspace, const Json& entries);

// The key that a member's name stands for, where a map is written as an object.
Json key_named(const MapSpec& spec, const std::string& name);

// Fails, naming those that there are, if there is no such map.
std::pair<LoadedObject*, Map*> find_map(Workspace& workspace, std::string_view name);

}  // namespace skep
