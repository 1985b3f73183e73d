#include "loader/fill_maps.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "btf/encode.h"
#include "engine/map_values.h"

namespace skep {
namespace {

Message explain_failure(const MapSpec& spec, int error) {
  const MapContents contents = info(spec.type).contents;
  const bool is_keyed = contents == MapContents::kKeyed || contents == MapContents::kSequence ||
                        spec.type == MapType::kHashOfMaps || spec.type == MapType::kDevmapHash ||
                        spec.type == MapType::kSockhash;
  if (error == E2BIG && info(spec.type).is_storage()) return "it holds as many values as it can";
  if (error == E2BIG && !is_keyed)
    return fmt::format("the key is past the end of its {} entries", spec.max_entries) +
           Message(Remedy::kRaiseMapSize);
  if (error == E2BIG || error == ENOSPC)
    return fmt::format("it is full, at {} entries", spec.max_entries) +
           Message(Remedy::kRaiseMapSize);
  if (error == EINVAL && contents == MapContents::kPrograms)
    return "the program is not of the same type as the others that use the map";
  if (error == EINVAL && contents == MapContents::kMaps)
    return "the inner map is not like the one that the outer map declares";
  if (error == EINVAL && spec.type == MapType::kLpmTrie) return "the prefix is longer than the key";
  return "the map will not take it: " + describe_errno(error);
}

// A report gives the values of a map without keys as {"key": null, "value": ...}.
bool is_from_report(const Json& entry) {
  const Json* key = entry.find("key");
  return key != nullptr && key->kind == Json::Kind::kNull;
}

// A struct may itself have a member named "value".
bool wraps_value(const MapSpec& spec, const Json& entry) {
  if (entry.find("value") == nullptr) return false;
  const std::optional<btf::Type> type = spec.value();
  bool is_member = false;
  for (std::uint32_t i = 0; type && type->resolved().is_composite() && i < type->resolved().count();
       ++i)
    is_member = is_member || type->resolved().member(i).name == "value";
  return !is_member || is_from_report(entry);
}

bool holds(Map& map, ByteView key, ByteView value) {
  Bytes found(map.user_value_bytes());
  return !key.empty() && map.lookup(key, found) == 0 && std::ranges::equal(found, value);
}

class Filler {
 public:
  explicit Filler(Workspace& workspace) : workspace_(workspace) {}

  void fill_named(const Json& entries) {
    // A report also lists unused maps, which this engine may be unable to make.
    if (entries.kind == Json::Kind::kArray && entries.items.empty() &&
        workspace_.find_named_map(entries.name) != nullptr)
      return;
    auto [object, map] = find_map(workspace_, entries.name);
    owner_ = object;
    with_context("map", entries.name, [&, target = map] { fill(*target, entries); });
  }

 private:
  void fill(Map& map, const Json& entries) {
    if (entries.kind != Json::Kind::kArray && entries.kind != Json::Kind::kObject) {
      fail("expected a list of {{\"key\": ..., \"value\": ...}}, found {}", entries.describe());
    }
    const MapSpec& spec = map.spec();
    const std::size_t count = entries.items.size();
    // A report lists a stack from the top down.
    const bool is_reversed =
        spec.type == MapType::kStack && std::ranges::all_of(entries.items, is_from_report);
    const bool evicts = spec.type == MapType::kLruHash || spec.type == MapType::kLruPercpuHash;
    std::vector<Bytes> keys;
    for (std::size_t turn = 0; turn < count; ++turn) {
      const std::size_t index = is_reversed ? count - 1 - turn : turn;
      const Json& entry = entries.items[index];
      Bytes key = with_context("entry", index + 1, [&] {
        if (entries.kind == Json::Kind::kObject)
          return add(map, key_named(spec, entry.name), entry);
        if (spec.key_bytes == 0)
          return add(map, {}, wraps_value(spec, entry) ? entry.at("value") : entry);
        return add(map, entry.at("key"), entry.at("value"));
      });
      if (evicts) keys.push_back(std::move(key));
    }
    notify_of_evictions(map, keys);
  }

  void notify_of_evictions(Map& map, const std::vector<Bytes>& keys) const {
    Bytes value(keys.empty() ? 0 : map.user_value_bytes());
    const auto evicted = std::ranges::count_if(
        keys, [&](const Bytes& key) { return map.lookup(key, value) == -ENOENT; });
    if (evicted == 0) return;
    workspace_.notify(fmt::format("map {} evicted {} of the {} entries given", map.spec().name,
                                  evicted, keys.size()) +
                      Message(Remedy::kRaiseMapSize));
  }

  // Returns the key's bytes.
  Bytes add(Map& map, const Json& key, const Json& value) {
    const MapSpec& spec = map.spec();
    if (info(spec.type).contents == MapContents::kEvents)
      fail("only programs write to a {} map", name_of(spec.type));
    Bytes key_bytes(spec.key_bytes);
    if (!key_bytes.empty())
      with_context("key", [&] { btf::encode_value(key, spec.key(), key_bytes); });
    const Bytes value_bytes = with_context("value", [&] { return encode(map, value); });
    const int status = map.update(key_bytes, value_bytes, update_flag::kAny);
    // A report lists the entries of a read-only array too.
    if (status != 0 && (status != -EPERM || !holds(map, key_bytes, value_bytes)))
      fail(explain_failure(spec, -status));
    return key_bytes;
  }

  Bytes encode(const Map& map, const Json& value) {
    const MapSpec& spec = map.spec();
    if (info(spec.type).contents == MapContents::kPrograms)
      return to_bytes(bytes_of(find_handle_of_program(value)));
    if (info(spec.type).contents == MapContents::kMaps)
      return to_bytes(bytes_of(find_handle_of_map(spec, value)));
    // A sample has any length.
    if (spec.type == MapType::kUserRingbuf)
      return value.kind == Json::Kind::kString ? to_bytes(bytes_in(value.text))
                                               : from_hex(value.at("hex").text);
    Bytes bytes(map.user_value_bytes());
    encode_map_value(spec, value, bytes);
    return bytes;
  }

  std::uint32_t find_handle_of_program(const Json& name) {
    if (name.kind != Json::Kind::kString || name.text.empty())
      fail("expected a program's name, found {}", name.describe());
    LoadedObject* home = owner_;
    for (LoadedObject& other : workspace_.objects()) {
      if (!home->find_program(name.text) && other.find_program(name.text)) home = &other;
    }
    return home->program(home->choose_program(name.text)).handle();
  }

  // A map of the object's by name, or a new one with these entries.
  std::uint32_t find_handle_of_map(const MapSpec& outer, const Json& value) {
    if (value.kind == Json::Kind::kString) return find_map(workspace_, value.text).second->handle();
    if (outer.inner == nullptr) fail("expected a map's name, found {}", value.describe());
    Map& inner = workspace_.create_inner_map(*outer.inner);
    fill(inner, value);
    return inner.handle();
  }

  Workspace& workspace_;
  LoadedObject* owner_ = nullptr;
};

}  // namespace

std::pair<LoadedObject*, Map*> find_map(Workspace& workspace, std::string_view name) {
  if (const Workspace::NamedPlan* found = workspace.find_named_map(name))
    return {found->object, &found->object->map(found->plan)};
  std::vector<std::string> names;
  for (const Workspace::NamedPlan& known : workspace.name_maps()) names.push_back(known.name);
  fail("there is no map \"{}\"; the maps are: {}", name, list_some(names));
}

Json key_named(const MapSpec& spec, const std::string& name) {
  return parse_integer(name) && !spec.key() ? Json{.kind = Json::Kind::kNumber, .text = name}
                                            : Json::string(name);
}

void fill_map(Workspace& workspace, const Json& entries) { Filler(workspace).fill_named(entries); }

}  // namespace skep
