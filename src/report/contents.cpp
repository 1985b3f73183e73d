#include "report/contents.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "btf/decode.h"

namespace skep {
namespace {

Bytes read_section(const LoadedObject& object, std::uint32_t section) {
  const std::uint32_t plan = plan_of_section(object.object(), section);
  Bytes bytes = object.plans()[plan].contents;
  bytes.resize(object.plans()[plan].spec.value_bytes);
  Map* map = object.existing_map(plan);
  const int status = map == nullptr ? 0 : map->lookup(bytes_of(std::uint32_t{0}), bytes);
  if (status != 0) fail("cannot read {}: {}", map->spec().name, describe_errno(-status));
  return bytes;
}

std::string quoted(std::string_view text) { return JsonWriter().string(text).take(); }

std::string name_program(Workspace& workspace, std::uint32_t id) {
  for (const LoadedObject& object : workspace.objects()) {
    for (const auto& [function, program] : object.programs()) {
      if (program->id() == id) return quoted(program->program().name);
    }
  }
  return std::to_string(id);
}

// A map by its name, or by its entries if it has none.
std::string describe_inner_map(Workspace& workspace, std::uint32_t id) {
  for (const LoadedObject& object : workspace.objects()) {
    for (std::uint32_t plan = 0; plan < object.object().maps.size(); ++plan) {
      const Map* map = object.existing_map(plan);
      if (map != nullptr && map->id() == id) return quoted(map->spec().name);
    }
  }
  const auto inner = std::ranges::find(workspace.inner_maps(), id, &Map::id);
  if (inner == workspace.inner_maps().end()) return std::to_string(id);
  JsonWriter out;
  out.begin_array();
  read_entries(workspace, **inner, [&](const Entry& entry) {
    out.begin_object().key("key").literal(entry.key).key("value").literal(entry.value).end_object();
  });
  return out.end_array().take();
}

std::string describe_value(Workspace& workspace, const MapSpec& spec, ByteView value) {
  const MapTypeInfo& type = info(spec.type);
  if (type.contents == MapContents::kPrograms)
    return name_program(workspace, read_unaligned<std::uint32_t>(value.data()));
  if (type.contents == MapContents::kMaps)
    return describe_inner_map(workspace, read_unaligned<std::uint32_t>(value.data()));
  if (!type.per_cpu) return to_json(spec.value(), value);
  JsonWriter out;
  out.begin_array();
  for (std::size_t at = 0; at < value.size(); at += value.size() / possible_cpus())
    out.literal(to_json(spec.value(), value.subspan(at, spec.value_bytes)));
  return out.end_array().take();
}

}  // namespace

std::string to_json(std::optional<btf::Type> type, ByteView bytes) {
  try {
    JsonWriter out;
    btf::decode_value(out, type, bytes);
    return out.take();
  } catch (const Error&) {
    return fmt::format(R"({{"hex":"{}"}})", to_hex(bytes));
  }
}

bool is_users_variable(const Object& object, const Variable& variable) {
  const std::string& name = variable.name;
  return object.sections[variable.section].holds_globals() && !name.starts_with("__const.") &&
         name.find("___fmt") == std::string::npos && !name.starts_with('.');
}

std::vector<GlobalValue> read_globals(Workspace& workspace) {
  std::vector<GlobalValue> globals;
  UniqueNames names;
  for (const LoadedObject& loaded : workspace.objects()) {
    const Object& object = loaded.object();
    std::map<std::uint32_t, Bytes> sections;
    // A global variable keeps its plain name, whatever static ones there are.
    for (const bool statics : {false, true}) {
      for (const Variable& variable : object.variables) {
        if ((variable.linkage == Linkage::kStatic) != statics ||
            !is_users_variable(object, variable))
          continue;
        const auto [section, is_new] = sections.try_emplace(variable.section);
        if (is_new) section->second = read_section(loaded, variable.section);
        globals.push_back({names.take(variable.name),
                           to_json(object.type_of(variable),
                                   slice(section->second, variable.offset, variable.size_bytes)),
                           object.sections[variable.section].is_read_only()});
      }
    }
  }
  return globals;
}

std::vector<NamedMap> list_maps(Workspace& workspace) {
  std::vector<NamedMap> maps;
  for (const auto& [name, object, plan] : workspace.name_maps()) {
    NamedMap& named = maps.emplace_back(NamedMap{name, object->existing_map(plan)});
    // An unused map is empty, unless it is an array or has an initialiser.
    const MapDefinition& definition = object->object().maps[plan];
    const bool has_entries =
        info(definition.spec.type).contents == MapContents::kIndexed || !definition.slots.empty();
    try {
      if (named.map == nullptr && has_entries) named.map = &object->map(plan);
    } catch (const Error& error) {
      workspace.notify(fmt::format("an unused map is shown as empty: {}", error.what()));
    }
  }
  return maps;
}

void read_entries(Workspace& workspace, Map& map, const std::function<void(const Entry&)>& visit) {
  const MapSpec& spec = map.spec();
  const MapContents contents = info(spec.type).contents;
  if (contents == MapContents::kEvents || contents == MapContents::kFilter) return;
  if (contents == MapContents::kSequence) {
    Bytes value(spec.value_bytes);
    while (map.take({}, value) == 0) visit({"null", to_json(spec.value(), value)});
    return;
  }
  Bytes key(spec.key_bytes);
  Bytes value(map.user_value_bytes());
  int status = map.next_key({}, key);
  if (status == 0) status = map.lookup(key, value);
  if (status != 0 && status != -ENOENT) {
    // Sockets, and storage that hangs on other kernel objects, are never shown to user space.
    if (contents != MapContents::kKernelObjects && contents != MapContents::kTargets) {
      workspace.notify(fmt::format("map {} is shown as empty, since it cannot be read: {}",
                                   spec.name, describe_errno(-status)));
    }
    return;
  }
  map.for_each([&](ByteView entry_key, ByteView entry_value) {
    visit({to_json(spec.key(), entry_key), describe_value(workspace, spec, entry_value),
           contents == MapContents::kIndexed && all_zero(entry_value)});
  });
}

}  // namespace skep
