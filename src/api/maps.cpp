#include <cerrno>
#include <utility>

#include "api/handles.h"

using namespace skep;
using namespace skep::api;

namespace {

void check_size(const Map& map, std::string_view part, std::size_t wanted, std::size_t size) {
  if (size != wanted)
    fail("map {}: a {} has {} bytes, not {}", map.spec().name, part, wanted, size);
}

template <typename Byte>
std::span<Byte> exactly(const Map& map, std::string_view part, std::size_t wanted, Byte* bytes,
                        std::size_t size) {
  check_size(map, part, wanted, size);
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

ByteView many(const Map& map, std::string_view part, std::size_t wanted, const void* bytes,
              std::size_t size, std::size_t count) {
  std::size_t total = 0;
  check_size(map, part, wanted, size);
  if (__builtin_mul_overflow(size, count, &total)) fail("`count` is too large");
  return view_of(bytes, total, part);
}

void check_has_keys(const Map& map) {
  if (map.spec().key_bytes == 0) fail("map {} has no keys", map.spec().name);
}

// `change` is given the number of entries.
skep_status change_batch(skep_map* map, std::size_t* count, const auto& change) {
  return use(map, [&](Map& it) {
    const std::size_t given = std::exchange(require(count, "count"), 0);
    check_has_keys(it);
    const BatchResult result = change(it, given);
    *count = result.count;
    return result.status;
  });
}

void check_holds(const skep_map& outer, MapContents contents, const Host& host) {
  if (info(outer.map.spec().type).contents != contents)
    fail("map {} does not hold {}", outer.map.spec().name,
         contents == MapContents::kMaps ? "maps" : "programs");
  if (outer.host.get() != &host) fail("map {} is on another engine", outer.map.spec().name);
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
    check_holds(*map, MapContents::kMaps, *require(inner, "inner").host);
    return it.update(key_of(it, key, key_size), bytes_of(inner->map.handle()), update_flag::kAny);
  });
}

skep_status skep_map_read_all(skep_map* map, size_t key_size, size_t value_size, bool takes,
                              void (*receive)(const void* keys, const void* values, size_t count,
                                              void* data),
                              void* data) {
  return use(map, [&](Map& it) {
    check_has_keys(it);
    check_size(it, "key", it.spec().key_bytes, key_size);
    check_size(it, "value", it.user_value_bytes(), value_size);
    require(receive, "receive");
    const auto pass_on = [&](ByteView keys, ByteView values) {
      receive(keys.data(), values.data(), keys.size() / key_size, data);
    };
    return it.read_batches(pass_on, takes);
  });
}

skep_status skep_map_update_batch(skep_map* map, const void* keys, size_t key_size,
                                  const void* values, size_t value_size, size_t* count) {
  return change_batch(map, count, [&](Map& it, std::size_t given) {
    return it.update_batch(many(it, "key", it.spec().key_bytes, keys, key_size, given),
                           many(it, "value", it.user_value_bytes(), values, value_size, given));
  });
}

skep_status skep_map_delete_batch(skep_map* map, const void* keys, size_t key_size, size_t* count) {
  return change_batch(map, count, [&](Map& it, std::size_t given) {
    return it.erase_batch(many(it, "key", it.spec().key_bytes, keys, key_size, given));
  });
}

skep_status skep_map_memory(skep_map* map, void** memory, size_t* size) {
  return guard([&] {
    void*& result = clear(memory, "memory");
    require(size, "size") = 0;
    Map& it = require(map, "map").map;
    // Our own engines could show any array, but then code that ran on them would fail on Linux.
    if (it.spec().type != MapType::kArena && (it.spec().flags & map_flag::kMappable) == 0)
      refuse("map {} is not declared with BPF_F_MMAPABLE", it.spec().name);
    const MutableByteView bytes = it.memory();
    if (bytes.empty()) refuse("map {} cannot be mapped", it.spec().name);
    result = bytes.data();
    *size = bytes.size();
  });
}
