// Bytes to and from text: values as JSON by their types, and packets by their layers.

#include "api/handles.h"
#include "btf/encode.h"
#include "engine/map_values.h"
#include "loader/globals.h"
#include "object/record_type.h"
#include "testing/packet_text.h"

using namespace skep;
using namespace skep::api;

namespace {

// What a name and a part stand for.
struct Slot {
  std::optional<btf::Type> type;
  std::size_t size_bytes = 0;
  const MapSpec* value_of = nullptr;
};

skep_part read_part(const skep_part& part) {
  return choose(part, "part", std::array{SKEP_GLOBAL, SKEP_KEY, SKEP_VALUE, SKEP_RECORD});
}

Slot find_slot(const LoadedObject& loaded, const char* name, skep_part part) {
  const Object& object = loaded.object();
  if (part == SKEP_GLOBAL) {
    const Variable& variable = find_global(object, require_text(name, "name"));
    return {object.type_of(variable), variable.size_bytes};
  }
  const MapSpec& spec = loaded.plans()[find_map_plan(loaded, require_text(name, "name"))].spec;
  if (part == SKEP_KEY) return {spec.key(), spec.key_bytes};
  if (part == SKEP_RECORD) fail("only the records that programs send can be decoded");
  return {spec.value(), user_value_bytes(spec), &spec};
}

Slot find_sized_slot(const LoadedObject& loaded, const char* name, skep_part part,
                     std::size_t size) {
  const Slot slot = find_slot(loaded, name, part);
  if (slot.size_bytes != size) fail("{}: expected {} bytes, not {}", name, slot.size_bytes, size);
  return slot;
}

std::string describe_record(skep_instance& instance, const char* name, ByteView record) {
  const Object& object = instance.object->object();
  const std::uint32_t map = find_map_plan(*instance.object, require_text(name, "name"));
  if (map >= object.maps.size() ||
      info(object.maps[map].spec.type).contents != MapContents::kEvents)
    fail("map {} has no records", name);
  const std::scoped_lock lock(instance.host->mutex);
  if (!instance.record_sources) instance.record_sources = find_record_sources(object);
  const auto [known, is_new] = instance.record_types.try_emplace({map, record.size()});
  if (is_new)
    known->second = infer_record_type(object, *instance.record_sources, map, record.size());
  Bytes whole = to_bytes(record);
  if (known->second) whole.resize(known->second->size_bytes());
  return btf::to_json(known->second, whole);
}

}  // namespace

skep_status skep_encode(skep_instance* instance, const char* name, skep_part part, const char* json,
                        void* bytes, size_t size) {
  return guard([&] {
    const Slot slot =
        find_sized_slot(*require(instance, "instance").object, name, read_part(part), size);
    Bytes encoded(size);
    with_context(name, [&] {
      const Json value = parse_json(require_text(json, "json"));
      if (slot.value_of != nullptr) return encode_map_value(*slot.value_of, value, encoded);
      btf::encode_value(value, slot.type, encoded);
    });
    std::ranges::copy(encoded, list_of(static_cast<std::uint8_t*>(bytes), size, "bytes").begin());
  });
}

skep_status skep_decode(skep_instance* instance, const char* name, skep_part part,
                        const void* bytes, size_t size, const char** json) {
  return guard([&] {
    thread_local std::string text;
    const char*& result = clear(json, "json");
    const ByteView value = view_of(bytes, size, "bytes");
    require(instance, "instance");
    if (read_part(part) == SKEP_RECORD) {
      text = describe_record(*instance, name, value);
    } else {
      const Slot slot = find_sized_slot(*instance->object, name, part, size);
      text = slot.value_of == nullptr ? btf::to_json(slot.type, value)
                                      : describe_map_value(*slot.value_of, value);
    }
    result = text.c_str();
  });
}

skep_status skep_packet(const char* layers, const uint8_t** bytes, size_t* size) {
  return guard([&] {
    thread_local Bytes packet;
    const std::uint8_t*& result = clear(bytes, "bytes");
    const std::string text = require_text(layers, "layers");
    testing::Words words(text);
    packet = testing::parse_packet(words);
    words.finish();
    require(size, "size") = packet.size();
    result = packet.data();
  });
}
