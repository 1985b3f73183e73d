#include "cli/run/event_types.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "cli/run/contents.h"
#include "object/map_definitions.h"
#include "object/named_type.h"

namespace skep::cli {
namespace {

using btf::Kind;

// Programs often send only the used start of a struct that ends in a buffer.
bool may_be_cut(btf::Type type, std::size_t record_bytes) {
  if (!type.is(Kind::kStruct) || type.count() == 0 || type.size_bytes() <= record_bytes)
    return false;
  const btf::Member last = type.member(type.count() - 1);
  return type.btf().type(last.type).resolved().is(Kind::kArray) &&
         record_bytes >= last.offset_bits / 8;
}

std::size_t padding_of(const MapSpec& spec) {
  return spec.type == MapType::kPerfEventArray ? 7 : 0;
}

bool fits(btf::Type type, std::size_t record_bytes, std::size_t padding) {
  return type.size_bytes() <= record_bytes && record_bytes - type.size_bytes() <= padding;
}

bool is_map_definition(btf::Type type) {
  return type.member(0).name == "type" && type.btf().type(type.member(0).type).is(Kind::kPointer);
}

// How well a struct explains a record; 0 if it cannot.
int score(btf::Type type, std::string_view name, std::size_t record_bytes, std::size_t padding) {
  if (name.empty() || !type.is(Kind::kStruct) || type.count() == 0 || is_map_definition(type))
    return 0;
  const bool says_event = name.find("event") != std::string_view::npos &&
                          !name.starts_with("trace_event") && !name.starts_with("perf_event");
  const bool says_record = says_event || name.find("record") != std::string_view::npos ||
                           name.find("sample") != std::string_view::npos;
  if (fits(type, record_bytes, padding)) return says_record ? 3 : 1;
  return says_record && may_be_cut(type, record_bytes) ? 2 : 0;
}

std::optional<btf::Type> guess(const MapSpec& spec, std::size_t record_bytes) {
  std::set<TypeId> best;
  int best_score = 1;
  for (std::uint32_t id = 1; spec.btf != nullptr && id < spec.btf->end_id(); ++id) {
    const btf::Type named = spec.btf->type(id);
    const btf::Type type = named.is(Kind::kTypedef) ? named.target() : named;
    const int points = score(type, named.name(), record_bytes, padding_of(spec));
    if (points > best_score) best.clear();
    best_score = std::max(best_score, points);
    if (points == best_score) best.insert(type.id());
  }
  // Hex is better than the wrong fields.
  return best.size() == 1 ? std::optional(spec.btf->type(*best.begin())) : std::nullopt;
}

}  // namespace

EventTypes::EventTypes(Workspace& workspace, const std::vector<EventType>& choices) {
  for (const auto& [name, object, plan] : workspace.name_maps()) {
    const MapSpec& declared = object->object().maps[plan].spec;
    if (const auto type = find_record_type(declared)) declared_.try_emplace(declared.name, *type);
  }
  for (const EventType& choice : choices) {
    with_context("--event-type", choice.map + "=" + choice.type, [&] {
      const auto owner = std::ranges::find_if(workspace.objects(), [&](const LoadedObject& object) {
        return object.find_plan(choice.map).has_value();
      });
      if (owner == workspace.objects().end()) fail("there is no map {}", choice.map);
      chosen_.insert_or_assign(choice.map, find_named_type(owner->object(), choice.type));
    });
  }
}

std::optional<btf::Type> EventTypes::choose(const MapSpec& spec, std::size_t record_bytes) const {
  if (const auto chosen = chosen_.find(spec.name); chosen != chosen_.end()) return chosen->second;
  // A buffer may carry other records than those that it names.
  if (const auto declared = declared_.find(spec.name); declared != declared_.end()) {
    const btf::Type type = declared->second.resolved();
    if (fits(type, record_bytes, padding_of(spec)) || may_be_cut(type, record_bytes)) return type;
  }
  return guess(spec, record_bytes);
}

std::string EventTypes::to_json(const Map& map, ByteView record,
                                const btf::DecodeOptions& options) {
  const auto [entry, is_new] = guesses_.try_emplace({&map, record.size()});
  if (is_new) {
    entry->second = choose(map.spec(), record.size());
  }
  const std::optional<btf::Type>& type = entry->second;
  if (!type) return fmt::format("\"{}\"", to_hex(record));
  Bytes whole = to_bytes(record);
  whole.resize(std::min<std::size_t>(type->size_bytes(), limits::kPerfBufferBytes));
  return btf::to_json(type, whole, options);
}

}  // namespace skep::cli
