#include "testing/event_types.h"

#include <algorithm>

#include "base/error.h"
#include "object/named_type.h"

namespace skep::testing {

void EventTypes::choose(const EventType& choice) {
  const auto owner = std::ranges::find_if(workspace_.objects(), [&](const LoadedObject& object) {
    return object.find_plan(choice.map).has_value();
  });
  if (owner == workspace_.objects().end()) fail("there is no map {}", choice.map);
  chosen_.insert_or_assign(choice.map, find_named_type(owner->object(), choice.type));
}

// A tracer shares the maps of the same name, so any of the objects may have sent the record.
std::optional<btf::Type> EventTypes::infer(const std::string& map, std::size_t record_bytes) {
  for (const LoadedObject& loaded : workspace_.objects()) {
    const Object& object = loaded.object();
    const std::optional<std::uint32_t> plan = loaded.find_plan(map);
    if (!plan || *plan >= object.maps.size()) continue;
    try {
      const auto [sources, is_new] = sources_.try_emplace(&object);
      if (is_new) sources->second = find_record_sources(object);
      if (const auto type = infer_record_type(object, sources->second, *plan, record_bytes))
        return type;
    } catch (const Error& error) {
      workspace_.notify("the type of a record of " + map + " is unknown: " + error.message());
    }
  }
  return std::nullopt;
}

std::optional<btf::Type> EventTypes::type_of(const Map& map, std::size_t record_bytes) {
  const std::string& name = map.spec().name;
  if (const auto chosen = chosen_.find(name); chosen != chosen_.end()) return chosen->second;
  const auto [entry, is_new] = inferred_.try_emplace({name, record_bytes});
  if (is_new) entry->second = infer(name, record_bytes);
  return entry->second;
}

std::string EventTypes::to_json(const Map& map, ByteView record,
                                const btf::DecodeOptions& options) {
  const std::optional<btf::Type> type = type_of(map, record.size());
  if (!type) return fmt::format("\"{}\"", to_hex(record));
  Bytes whole = to_bytes(record);
  whole.resize(std::min<std::size_t>(type->size_bytes(), limits::kPerfBufferBytes));
  std::string json = btf::to_json(type, whole, options);
  const ByteView rest = record.subspan(std::min(whole.size(), record.size()));
  const bool is_padding = rest.size() <= padding_of_records(map.spec()) && all_zero(rest);
  if (!is_padding && json.ends_with('}') && !chosen_.contains(map.spec().name))
    json.insert(json.size() - 1, fmt::format(R"(, "#rest": "{}")", to_hex(rest)));
  return json;
}

}  // namespace skep::testing
