#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/message.h"
#include "object/object.h"

namespace skep {

// Links `objects`, and those of the `libraries` that they need, into one ELF file. A failure lists
// every undefined symbol, duplicate and mismatched declaration.
Bytes link_objects(std::vector<Object> objects, std::vector<Object> libraries);

struct LinkRequest {
  std::vector<std::string> objects;
  std::vector<std::string> libraries;
  std::string output;       // Only a name for notices.
  bool is_partial = false;  // What is undefined stays an extern, for a later link.
};

// The same, from files.
Bytes link_files(const LinkRequest& request, const Notify& notify);

// Reads one object as it is, or several linked.
Object open_objects(std::span<const std::string> objects,
                    std::span<const std::string> libraries = {});

}  // namespace skep
