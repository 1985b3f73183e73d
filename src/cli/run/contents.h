#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "btf/decode.h"
#include "cli/run/named_globals.h"
#include "loader/workspace.h"

namespace skep::cli {

struct NamedMap {
  std::string name;
  Map* map = nullptr;  // Null for an empty one that no loaded program uses.
};

// What a workspace's globals and maps hold, with each value as JSON. No program may be running.
class Contents {
 public:
  enum class Zeroes : std::uint8_t { kListed, kLeftOut };  // An array's entries that are all zero.

  Contents(Workspace& workspace, btf::DecodeOptions options, Zeroes zeroes);

  const std::vector<NamedMap>& maps() const { return maps_; }

  // Reading a queue or a stack empties it.
  void read_entries(Map& map, const EntryVisitor& visit);

  std::string describe(const NamedGlobal& global);
  std::string describe_key(const Map& map, ByteView key) const;
  std::string describe_value(const Map& map, ByteView value);

 private:
  void list_maps();
  bool can_read(Map& map) const;
  void read_array_in_place(Map& map, const EntryVisitor& visit) const;
  std::string describe_inner_map(std::uint32_t id);

  Workspace& workspace_;
  btf::DecodeOptions options_;
  Zeroes zeroes_;
  GlobalReader globals_;
  std::vector<NamedMap> maps_;

  // By id.
  std::map<std::uint32_t, std::string> program_names_;
  std::map<std::uint32_t, NamedMap> maps_by_id_;
};

}  // namespace skep::cli
