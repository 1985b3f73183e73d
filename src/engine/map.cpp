#include "engine/map.h"

#include <cerrno>

#include "base/error.h"
#include "base/host.h"

namespace skep {

std::size_t Map::user_value_bytes() const {
  const std::size_t bytes = spec_.value_bytes;
  return info(spec_.type).per_cpu ? round_up(bytes, 8) * possible_cpus() : bytes;
}

void Map::for_each(const std::function<void(ByteView key, ByteView value)>& visit) {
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

}  // namespace skep
