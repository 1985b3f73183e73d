#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "load/workspace.h"

namespace skep {

// Decodes the records of ring buffers and perf event arrays, whose type no map states.
class EventTypes {
 public:
  // `choices` are "MAP=TYPE". For other maps it looks for a struct of the record's size.
  EventTypes(Workspace& workspace, const std::vector<std::string>& choices);

  std::string to_json(const Map& map, ByteView record);

 private:
  std::map<std::string, btf::Type> chosen_;
  std::map<std::pair<const Map*, std::size_t>, std::optional<btf::Type>> guesses_;
};

}  // namespace skep
