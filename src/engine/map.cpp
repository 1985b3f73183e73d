#include "engine/map.h"

#include <cerrno>

#include "base/error.h"
#include "base/host.h"

namespace skep {

std::size_t Map::user_value_bytes() const {
  const std::size_t bytes = spec_.value_bytes;
  return info(spec_.type).per_cpu ? round_up(bytes, 8) * possible_cpus() : bytes;
}

void Map::for_each(const EntryVisitor& visit) {
  Bytes key(spec_.key_bytes);
  Bytes value(user_value_bytes());
  int status = next_key({}, key);
  for (; status == 0; status = next_key(key, key)) {
    status = lookup(key, value);
    if (status == 0) visit(key, value);
    if (status != 0 && status != -ENOENT) break;
  }
  if (status != -ENOENT) fail("cannot read map {}: {}", spec_.name, describe_errno(-status));
}

std::optional<std::size_t> Map::count_batch(ByteView keys, std::optional<ByteView> values) const {
  if (spec_.key_bytes == 0 || keys.size() % spec_.key_bytes != 0) return std::nullopt;
  const std::size_t count = keys.size() / spec_.key_bytes;
  if (values && values->size() != count * user_value_bytes()) return std::nullopt;
  return count;
}

BatchResult Map::update_batch(ByteView keys, ByteView values) {
  const std::optional<std::size_t> count = count_batch(keys, values);
  if (!count) return {.status = -EINVAL};
  const std::size_t value_bytes = user_value_bytes();
  for (std::size_t i = 0; i < *count; ++i) {
    const int status = update(keys.subspan(i * spec_.key_bytes, spec_.key_bytes),
                              values.subspan(i * value_bytes, value_bytes), update_flag::kAny);
    if (status != 0) return {i, status};
  }
  return {.count = *count};
}

BatchResult Map::erase_batch(ByteView keys) {
  const std::optional<std::size_t> count = count_batch(keys, std::nullopt);
  if (!count) return {.status = -EINVAL};
  for (std::size_t i = 0; i < *count; ++i) {
    const int status = erase(keys.subspan(i * spec_.key_bytes, spec_.key_bytes));
    if (status != 0) return {i, status};
  }
  return {.count = *count};
}

}  // namespace skep
