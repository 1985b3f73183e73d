#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "btf/decode.h"
#include "loader/workspace.h"

namespace skep::cli {

// The struct that a map's records are to be decoded as.
struct EventType {
  std::string map;
  std::string type;
};

// Decodes the records of ring buffers and perf event arrays.
class EventTypes {
 public:
  // Other maps' records have the type that the map declares, or else that of a struct of their
  // size.
  EventTypes(Workspace& workspace, const std::vector<EventType>& choices);

  std::string to_json(const Map& map, ByteView record, const btf::DecodeOptions& options = {});

 private:
  std::optional<btf::Type> choose(const MapSpec& spec, std::size_t record_bytes) const;

  std::map<std::string, btf::Type> chosen_;
  std::map<std::string, btf::Type> declared_;
  std::map<std::pair<const Map*, std::size_t>, std::optional<btf::Type>> guesses_;
};

}  // namespace skep::cli
