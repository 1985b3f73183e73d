#include "cli/run/contents.h"

#include <algorithm>

#include "base/error.h"
#include "base/host.h"
#include "engine/map_values.h"

namespace skep::cli {
namespace {

std::string as_json_string(std::string_view text) { return JsonWriter().string(text).take(); }

}  // namespace

Contents::Contents(Workspace& workspace, btf::DecodeOptions options, Zeroes zeroes)
    : workspace_(workspace), options_(options), zeroes_(zeroes) {
  list_maps();
  for (const LoadedObject& object : workspace.objects()) {
    for (const auto& [function, program] : object.programs())
      program_names_.emplace(program->id(), program->program().name);
  }
  for (const auto& [name, object, plan] : workspace.name_maps()) {
    if (Map* map = object->existing_map(plan)) maps_by_id_.emplace(map->id(), NamedMap{name, map});
  }
  for (Map* map : workspace.inner_maps()) maps_by_id_.emplace(map->id(), NamedMap{"", map});
}

void Contents::list_maps() {
  for (const auto& [name, object, plan] : workspace_.name_maps()) {
    NamedMap& named = maps_.emplace_back(NamedMap{name, object->existing_map(plan)});
    // An unused map is empty, unless it is an array or has an initialiser.
    const MapDefinition& definition = object->object().maps[plan];
    const bool is_array = info(definition.spec.type).contents == MapContents::kIndexed;
    const bool has_entries = (is_array && zeroes_ == Zeroes::kListed) || !definition.slots.empty();
    try {
      if (named.map == nullptr && has_entries) named.map = &object->map(plan);
    } catch (const Error& error) {
      workspace_.notify("an unused map is shown as empty: " + error.message());
    }
  }
}

bool Contents::can_read(Map& map) const {
  const MapSpec& spec = map.spec();
  Bytes key(spec.key_bytes);
  Bytes value(map.user_value_bytes());
  int status = map.next_key({}, key);
  if (status == 0) status = map.lookup(key, value);
  if (status == 0 || status == -ENOENT) return true;
  // Sockets, and storage that hangs on other kernel objects, are never shown to user space.
  const MapContents contents = info(spec.type).contents;
  if (contents != MapContents::kKernelObjects && contents != MapContents::kTargets) {
    workspace_.notify(fmt::format("map {} is shown as empty, since it cannot be read: {}",
                                  spec.name, describe_errno(-status)));
  }
  return false;
}

// Most of a large array was never written, so zeroes are passed over many entries at a time.
void Contents::read_array_in_place(Map& map, const EntryVisitor& visit) const {
  constexpr std::size_t kStretchBytes = 16 << 10;
  const MapSpec& spec = map.spec();
  const ByteView memory = map.memory();
  const bool is_per_cpu = info(spec.type).per_cpu;
  const std::size_t stride = round_up<std::size_t>(spec.value_bytes, 8);
  const auto are_zero = [&](std::size_t first, std::size_t count) {
    for (std::size_t cpu = 0; cpu < (is_per_cpu ? possible_cpus() : 1); ++cpu) {
      const std::size_t start = (cpu * spec.max_entries + first) * stride;
      if (!all_zero(memory.subspan(start, (count - 1) * stride + spec.value_bytes))) return false;
    }
    return true;
  };
  Bytes copies(is_per_cpu ? map.user_value_bytes() : 0);
  const std::size_t stretch = kStretchBytes / stride + 1;
  for (std::size_t first = 0; first < spec.max_entries; first += stretch) {
    const std::size_t end = std::min<std::size_t>(first + stretch, spec.max_entries);
    if (are_zero(first, end - first)) continue;
    for (std::uint32_t index = first; index < end; ++index) {
      if (are_zero(index, 1)) continue;
      if (is_per_cpu) map.lookup(bytes_of(index), copies);
      visit(bytes_of(index),
            is_per_cpu ? copies : memory.subspan(index * stride, spec.value_bytes));
    }
  }
}

void Contents::read_entries(Map& map, const EntryVisitor& visit) {
  const MapSpec& spec = map.spec();
  const MapContents contents = info(spec.type).contents;
  if (contents == MapContents::kEvents || contents == MapContents::kFilter) return;
  if (contents == MapContents::kSequence) {
    Bytes value(spec.value_bytes);
    while (map.take({}, value) == 0) visit({}, value);
    return;
  }
  const bool skips_zeroes = contents == MapContents::kIndexed && zeroes_ == Zeroes::kLeftOut;
  if (skips_zeroes && !map.memory().empty() && (spec.flags & map_flag::kUserWriteOnly) == 0)
    return read_array_in_place(map, visit);
  if (!can_read(map)) return;
  map.for_each([&](ByteView key, ByteView value) {
    if (!skips_zeroes || !all_zero(value)) visit(key, value);
  });
}

std::string Contents::describe(const NamedGlobal& global) {
  btf::DecodeOptions options = options_;
  options.name = global.name;
  return btf::to_json(global.type(), globals_.read(global), options);
}

std::string Contents::describe_key(const Map& map, ByteView key) const {
  return key.empty() ? "null" : btf::to_json(map.spec().key(), key, options_);
}

// A map by its name, or by its entries if it has none.
std::string Contents::describe_inner_map(std::uint32_t id) {
  const auto found = maps_by_id_.find(id);
  if (found == maps_by_id_.end()) return std::to_string(id);
  const NamedMap& inner = found->second;
  if (!inner.name.empty()) return as_json_string(inner.name);
  JsonWriter out;
  out.begin_array();
  read_entries(*inner.map, [&](ByteView key, ByteView value) {
    out.begin_object().key("key").literal(describe_key(*inner.map, key));
    out.key("value").literal(describe_value(*inner.map, value)).end_object();
  });
  return out.end_array().take();
}

std::string Contents::describe_value(const Map& map, ByteView value) {
  const MapSpec& spec = map.spec();
  const MapTypeInfo& type = info(spec.type);
  if (type.contents == MapContents::kMaps)
    return describe_inner_map(read_unaligned<std::uint32_t>(value.data()));
  if (type.contents == MapContents::kPrograms) {
    const auto id = read_unaligned<std::uint32_t>(value.data());
    const auto found = program_names_.find(id);
    return found == program_names_.end() ? std::to_string(id) : as_json_string(found->second);
  }
  return describe_map_value(spec, value, options_);
}

}  // namespace skep::cli
