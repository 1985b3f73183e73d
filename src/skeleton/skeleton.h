#pragma once

#include <string>
#include <vector>

#include "base/message.h"

namespace skep::skeleton {

struct Request {
  std::vector<std::string> objects;  // Several are linked first.
  std::vector<std::string> libraries;
  std::string name;                 // By default it comes from the first object's file.
  std::vector<std::string> types;   // To define besides those that maps, globals and events have.
  std::vector<std::string> events;  // "MAP=TYPE", in place of what the object shows of its records.
  std::string output;               // Its extension chooses between C and C++.
};

// Writes a header that embeds the object, and gives typed access to it.
void write_skeleton(const Request& request, const Notify& notify);

}  // namespace skep::skeleton
