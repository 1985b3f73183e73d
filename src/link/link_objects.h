#pragma once

#include <span>
#include <string>
#include <vector>

#include "object/object.h"

namespace skep {

// Links `objects`, and those of the `libraries` that they need, into one ELF file. A failure lists
// every undefined symbol, duplicate and mismatched declaration.
Bytes link_objects(std::vector<Object> objects, std::vector<Object> libraries);

// The same, from files.
Bytes link_files(std::span<const std::string> objects, std::span<const std::string> libraries);

// Reads one object as it is, or several linked.
Object open_objects(std::span<const std::string> objects,
                    std::span<const std::string> libraries = {});

}  // namespace skep
