#include "load/fill_maps.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/json.h"
#include "base/text.h"
#include "btf/decode.h"
#include "btf/encode.h"
#include "link/entry_points.h"

namespace skep {
namespace {

std::string explain_failure(const MapSpec& spec, int error) {
  const MapContents contents = info(spec.type).contents;
  const bool is_keyed = contents == MapContents::kKeyed || contents == MapContents::kSequence ||
                        spec.type == MapType::kHashOfMaps || spec.type == MapType::kDevmapHash;
  if (error == E2BIG && !is_keyed)
    return fmt::format("the key is past the end of its {} entries", spec.max_entries);
  if (error == E2BIG || error == ENOSPC)
    return fmt::format("it is full, at {} entries (see --max-entries)", spec.max_entries);
  if (error == EINVAL && contents == MapContents::kPrograms)
    return "the program is not of the same type as the others that use the map";
  if (error == EINVAL && contents == MapContents::kMaps)
    return "the inner map is not like the one that the outer map declares";
  if (error == EINVAL && spec.type == MapType::kLpmTrie) return "the prefix is longer than the key";
  return "the map will not take it: " + describe_errno(error);
}

class Filler {
 public:
  explicit Filler(Workspace& workspace) : workspace_(workspace) {}

  void fill_named(const Json& entries) {
    auto [object, map] = find_map(workspace_, entries.name);
    owner_ = object;
    with_context("map", entries.name, [&, target = map] { fill(*target, entries); });
  }

 private:
  void fill(Map& map, const Json& entries) {
    if (entries.kind != Json::Kind::kArray && entries.kind != Json::Kind::kObject) {
      fail("expected a list of {{\"key\": ..., \"value\": ...}}, found {}", entries.describe());
    }
    for (std::size_t index = 0; index < entries.items.size(); ++index) {
      const Json& entry = entries.items[index];
      with_context("entry", index + 1, [&] {
        if (entries.kind == Json::Kind::kObject) {
          add(map, key_named(map.spec(), entry.name), entry);
        } else if (map.spec().key_bytes == 0) {
          add(map, {}, entry.find("value") != nullptr ? entry.at("value") : entry);
        } else {
          add(map, entry.at("key"), entry.at("value"));
        }
      });
    }
  }

  void add(Map& map, const Json& key, const Json& value) {
    const MapSpec& spec = map.spec();
    if (info(spec.type).contents == MapContents::kEvents)
      fail("only programs write to a {} map", name_of(spec.type));
    Bytes key_bytes(spec.key_bytes);
    if (!key_bytes.empty())
      with_context("key", [&] { btf::encode_value(key, spec.key(), key_bytes); });
    const Bytes value_bytes = with_context("value", [&] { return encode(map, value); });
    if (const int status = map.update(key_bytes, value_bytes, update_flag::kAny); status != 0)
      fail("{}", explain_failure(spec, -status));
  }

  Bytes encode(const Map& map, const Json& value) {
    const MapSpec& spec = map.spec();
    if (info(spec.type).contents == MapContents::kPrograms)
      return to_bytes(bytes_of(find_handle_of_program(value)));
    if (info(spec.type).contents == MapContents::kMaps)
      return to_bytes(bytes_of(find_handle_of_map(spec, value)));
    Bytes bytes(map.user_value_bytes());
    if (info(spec.type).per_cpu) {
      encode_per_cpu(spec, value, bytes);
    } else {
      btf::encode_value(value, spec.value(), bytes);
    }
    return bytes;
  }

  // One value for all CPUs, or else a list with one for each.
  static void encode_per_cpu(const MapSpec& spec, const Json& value, MutableByteView bytes) {
    const std::size_t stride = bytes.size() / possible_cpus();
    const bool is_array = spec.value() && spec.value()->resolved().is(btf::Kind::kArray) &&
                          !btf::is_text(spec.value()->resolved());
    const bool is_list =
        value.kind == Json::Kind::kArray &&
        (!is_array || (!value.items.empty() && value.items.front().kind == Json::Kind::kArray));
    if (is_list && value.items.size() > possible_cpus())
      fail("there are {} values, but only {}", value.items.size(),
           count_of(possible_cpus(), "CPU"));
    for (std::size_t cpu = 0; cpu < (is_list ? value.items.size() : possible_cpus()); ++cpu) {
      btf::encode_value(is_list ? value.items[cpu] : value, spec.value(),
                        bytes.subspan(cpu * stride, spec.value_bytes));
    }
  }

  std::uint32_t find_handle_of_program(const Json& name) {
    if (name.kind != Json::Kind::kString || name.text.empty())
      fail("expected a program's name, found {}", name.describe());
    LoadedObject* home = owner_;
    const auto has_program = [&](const LoadedObject& object) {
      return std::ranges::count(object.object().program_names(), name.text) != 0;
    };
    if (const auto other = std::ranges::find_if(workspace_.objects(), has_program);
        !has_program(*home) && other != workspace_.objects().end())
      home = &*other;
    return home->program(find_program(home->object(), name.text)).handle();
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
  std::vector<std::string> names;
  for (const auto& [known, object, plan] : workspace.name_maps()) {
    if (known == name) return {object, &object->map(plan)};
    names.push_back(known);
  }
  fail("there is no map \"{}\"; the maps are: {}", name, list_some(names));
}

Json key_named(const MapSpec& spec, const std::string& name) {
  return parse_integer(name) && !spec.key() ? Json{.kind = Json::Kind::kNumber, .text = name}
                                            : Json::string(name);
}

void fill_map(Workspace& workspace, const Json& entries) { Filler(workspace).fill_named(entries); }

void fill_maps(Workspace& workspace, const std::string& path) {
  const Bytes text = read_file(path, limits::kJsonFileBytes);
  with_context(path, [&] {
    if (trim(as_text(text)).empty()) fail("the file is empty");
    const Json whole = parse_json(as_text(text));
    if (whole.kind != Json::Kind::kObject)
      fail("expected an object with a list for each map, found {}", whole.describe());
    // What one run prints can start the next.
    const Json* wrapped = whole.find("maps");
    const bool is_report = wrapped != nullptr && wrapped->kind == Json::Kind::kObject &&
                           !workspace.main().find_plan("maps");

    for (const Json& entries : (is_report ? *wrapped : whole).items) fill_map(workspace, entries);
  });
}

}  // namespace skep
