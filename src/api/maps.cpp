#include <cerrno>

#include "api/handles.h"

using namespace skep;
using namespace skep::api;

namespace {

template <typename Byte>
std::span<Byte> exactly(const Map& map, std::string_view part, std::size_t wanted, Byte* bytes,
                        std::size_t size) {
  if (size != wanted)
    fail("map {}: a {} has {} bytes, not {}", map.spec().name, part, wanted, size);
  return list_of(bytes, size, part);
}

ByteView key_of(const Map& map, const void* key, std::size_t size) {
  return exactly(map, "key", map.spec().key_bytes, static_cast<const std::uint8_t*>(key), size);
}

MutableByteView room_for_value(const Map& map, void* value, std::size_t size) {
  return exactly(map, "value", map.user_value_bytes(), static_cast<std::uint8_t*>(value), size);
}

// `operation` returns 0 or a negative error number.
template <typename Operation>
skep_status use(skep_map* handle, Operation operation) {
  return guard([&] {
    Map& map = require(handle, "map").map;
    const int error = -operation(map);
    if (error == 0) return SKEP_OK;
    const skep_status status =
        report(error == ENOENT ? SKEP_NOT_FOUND : SKEP_REFUSED,
               fmt::format("map {}: {}", map.spec().name,
                           error == ENOENT ? "there is no such key" : describe_errno(error)));
    errno = error;
    return status;
  });
}

void check_holds(const skep_map& outer, MapContents contents, const Host& host) {
  if (info(outer.map.spec().type).contents != contents)
    fail("map {} does not hold {}", outer.map.spec().name,
         contents == MapContents::kMaps ? "maps" : "programs");
  if (&outer.host != &host) fail("map {} is on another engine", outer.map.spec().name);
}

}  // namespace

size_t skep_map_key_size(const skep_map* map) {
  return map == nullptr ? 0 : map->map.spec().key_bytes;
}

size_t skep_map_value_size(const skep_map* map) {
  std::size_t size = 0;
  guard([&] { size = require(map, "map").map.user_value_bytes(); });
  return size;
}

skep_status skep_map_lookup(skep_map* map, const void* key, size_t key_size, void* value,
                            size_t value_size) {
  return use(map, [&](Map& it) {
    return it.lookup(key_of(it, key, key_size), room_for_value(it, value, value_size));
  });
}

skep_status skep_map_update(skep_map* map, const void* key, size_t key_size, const void* value,
                            size_t value_size, uint64_t flags) {
  return use(map, [&](Map& it) {
    const bool is_sample = it.spec().type == MapType::kUserRingbuf;
    return it.update(key_of(it, key, key_size),
                     exactly(it, "value", is_sample ? value_size : it.user_value_bytes(),
                             static_cast<const std::uint8_t*>(value), value_size),
                     flags);
  });
}

skep_status skep_map_delete(skep_map* map, const void* key, size_t key_size) {
  return use(map, [&](Map& it) { return it.erase(key_of(it, key, key_size)); });
}

skep_status skep_map_take(skep_map* map, const void* key, size_t key_size, void* value,
                          size_t value_size) {
  return use(map, [&](Map& it) {
    return it.take(key_of(it, key, key_size), room_for_value(it, value, value_size));
  });
}

skep_status skep_map_next_key(skep_map* map, const void* key, void* next, size_t key_size) {
  return use(map, [&](Map& it) {
    // The two may be one buffer.
    const Bytes after = key == nullptr ? Bytes() : to_bytes(key_of(it, key, key_size));
    return it.next_key(
        after, exactly(it, "key", it.spec().key_bytes, static_cast<std::uint8_t*>(next), key_size));
  });
}

skep_status skep_map_set_program(skep_map* map, uint32_t index, const skep_program* program) {
  return use(map, [&](Map& it) {
    check_holds(*map, MapContents::kPrograms, *require(program, "program").host);
    return it.update(bytes_of(index), bytes_of(program->program.handle()), update_flag::kAny);
  });
}

skep_status skep_map_set_map(skep_map* map, const void* key, size_t key_size,
                             const skep_map* inner) {
  return use(map, [&](Map& it) {
    check_holds(*map, MapContents::kMaps, require(inner, "inner").host);
    return it.update(key_of(it, key, key_size), bytes_of(inner->map.handle()), update_flag::kAny);
  });
}

skep_status skep_map_drain(skep_map* map,
                           void (*receive)(const void* record, size_t size, void* data), void* data,
                           uint64_t* lost) {
  return use(map, [&](Map& it) {
    if (info(it.spec().type).contents != MapContents::kEvents)
      fail("map {} has no records", it.spec().name);
    require(receive, "receive");
    const std::uint64_t count =
        it.drain([&](ByteView record) { receive(record.data(), record.size(), data); });
    if (lost != nullptr) *lost = count;
    return 0;
  });
}
