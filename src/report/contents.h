#pragma once

#include <functional>
#include <string>
#include <vector>

#include "load/workspace.h"

// What a workspace's globals and maps hold, with each value as JSON.
namespace skep {

struct GlobalValue {
  std::string name;
  std::string json;
  bool is_read_only = false;
};

struct NamedMap {
  std::string name;
  Map* map = nullptr;  // Null for an empty one that no loaded program uses.
};

struct Entry {
  std::string key;
  std::string value;
  bool is_zero = false;
};

// A name that was used before gets "#2", "#3" and so on.
std::vector<GlobalValue> read_globals(Workspace& workspace);
std::vector<NamedMap> list_maps(Workspace& workspace);

// Reading a queue or a stack empties it.
void read_entries(Workspace& workspace, Map& map, const std::function<void(const Entry&)>& visit);

// False for what a compiler named, such as a printk's format.
bool is_users_variable(const Object& object, const Variable& variable);

// Falls back to hex where the type is broken or does not fit the bytes.
std::string to_json(std::optional<btf::Type> type, ByteView bytes);

}  // namespace skep
