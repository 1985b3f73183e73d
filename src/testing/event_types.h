#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "btf/decode.h"
#include "loader/workspace.h"
#include "object/record_type.h"

namespace skep::testing {

// The struct that a map's records are to be decoded as.
struct EventType {
  std::string map;
  std::string type;
};

// Decodes the records of ring buffers and perf event arrays. It analyses an object at its first
// record, so keep one for as long as the workspace.
class EventTypes {
 public:
  explicit EventTypes(Workspace& workspace) : workspace_(workspace) {}

  // In place of what the objects show.
  void choose(const EventType& choice);

  // Absent if nothing shows it. The type may be longer or shorter than the record.
  std::optional<btf::Type> type_of(const Map& map, std::size_t record_bytes);

  // Hex if it has no type.
  std::string to_json(const Map& map, ByteView record, const btf::DecodeOptions& options = {});

 private:
  std::optional<btf::Type> infer(const std::string& map, std::size_t record_bytes);

  Workspace& workspace_;
  std::map<std::string, btf::Type> chosen_;
  std::map<const Object*, std::vector<RecordSource>> sources_;
  std::map<std::pair<std::string, std::size_t>, std::optional<btf::Type>> inferred_;
};

}  // namespace skep::testing
