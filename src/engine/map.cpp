#include "engine/map.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/host.h"
#include "engine/bpf_kernel.h"

namespace skep {

std::size_t user_value_bytes(const MapSpec& spec) {
  const std::size_t bytes = spec.value_bytes;
  return info(spec.type).per_cpu ? round_up(bytes, 8) * possible_cpus() : bytes;
}

std::size_t Map::batch_entries() const {
  constexpr std::size_t kBatchBytes = 128 << 10;
  const std::size_t entries = kBatchBytes / (spec_.key_bytes + user_value_bytes() + 1);
  return std::min<std::size_t>(entries, spec_.max_entries) + 1;
}

void Map::for_each(const EntryVisitor& visit) {
  const std::size_t key_bytes = spec_.key_bytes;
  const std::size_t value_bytes = user_value_bytes();
  const auto visit_each = [&](ByteView keys, ByteView values) {
    for (std::size_t i = 0; i * key_bytes < keys.size(); ++i)
      visit(keys.subspan(i * key_bytes, key_bytes), values.subspan(i * value_bytes, value_bytes));
  };
  if (const int status = read_batches(visit_each, false); status != 0)
    fail("cannot read map {}: {}", spec_.name, describe_errno(-status));
}

int Map::read_batches(const BatchVisitor& visit, bool takes) {
  const auto read = [&](ByteView key, MutableByteView value) {
    if (!takes) return lookup(key, value);
    // Few kinds of map can do both in one step.
    if (const int status = take(key, value); status != -kNotSupported) return status;
    const int status = lookup(key, value);
    return status == 0 ? erase(key) : status;
  };
  const std::size_t key_bytes = spec_.key_bytes;
  const std::size_t value_bytes = user_value_bytes();
  const std::size_t room = batch_entries();
  Bytes keys(room * key_bytes);
  Bytes values(room * value_bytes);
  Bytes next(key_bytes);
  int status = next_key({}, next);
  while (status == 0) {
    std::size_t count = 0;
    while (status == 0 && count < room) {
      // A walk starts again after a key that is gone, so the next is found while this one is there.
      const MutableByteView key = std::span(keys).subspan(count * key_bytes, key_bytes);
      std::ranges::copy(next, key.begin());
      status = next_key(key, next);
      const int found = read(key, std::span(values).subspan(count * value_bytes, value_bytes));
      if (found == 0) ++count;
      if (found != 0 && found != -ENOENT) status = found;
    }
    if (count != 0) visit(slice(keys, 0, count * key_bytes), slice(values, 0, count * value_bytes));
  }
  return status == -ENOENT ? 0 : status;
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
