#include "sys/foreign_map.h"

#include <fmt/core.h>

#include <filesystem>

#include "sys/bpf_syscall.h"

namespace skep::sys {

std::optional<MapSpec> read_map_shape(const Descriptor& fd) {
  // Programs, links and types answer the same request, each with its own struct.
  std::error_code no_proc;
  const auto kind =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), no_proc);
  uapi::bpf_map_info found{};
  if ((!no_proc && kind != "anon_inode:bpf-map") || read_info(fd, found) != 0) return std::nullopt;
  return MapSpec{.type = static_cast<MapType>(found.type),
                 .key_bytes = found.key_size,
                 .value_bytes = found.value_size,
                 .max_entries = found.max_entries,
                 .flags = found.map_flags,
                 .extra = found.map_extra};
}

}  // namespace skep::sys
