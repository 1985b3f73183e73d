#include "sys/pins.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "sys/bpf_syscall.h"

namespace skep::sys {
namespace {

bool is_in_bpf_file_system(const std::filesystem::path& folder) {
  struct statfs mounted{};
  return statfs(folder.c_str(), &mounted) == 0 && mounted.f_type == BPF_FS_MAGIC;
}

}  // namespace

std::string pin_path(std::string_view folder, std::string_view name) {
  // The file system reserves dots for itself.
  std::string file(name);
  std::ranges::replace_if(file, [](char letter) { return letter == '.' || letter == '/'; }, '_');
  return std::filesystem::path(folder) / file;
}

void pin(int fd, const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  if (is_in_bpf_file_system(folder.parent_path())) mkdir(folder.c_str(), S_IRWXU);
  if (!is_in_bpf_file_system(folder)) {
    fail("cannot pin {}: {} is not a folder in a BPF file system, such as /sys/fs/bpf", path,
         folder.string());
  }
  uapi::obj_attr request{.pathname = address_of(path.c_str()),
                         .bpf_fd = static_cast<std::uint32_t>(fd)};
  if (const int status = bpf(uapi::BPF_OBJ_PIN, request); status != 0)
    fail("cannot pin {}: {}", path, describe_errno(-status));
}

Descriptor open_pinned(const std::string& path) {
  uapi::obj_attr request{.pathname = address_of(path.c_str())};
  const int fd = bpf(uapi::BPF_OBJ_GET, request);
  if (fd < 0) fail("cannot open the pin {}: {}", path, describe_errno(-fd));
  return {linux_kernel(), fd};
}

Descriptor open_pinned_map(const std::string& path, const MapSpec& spec) {
  Descriptor fd = open_pinned(path);
  std::error_code ignored;
  uapi::bpf_map_info found{};
  if (std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), ignored) ==
          "anon_inode:bpf-prog" ||
      read_info(fd, found) != 0) {
    refuse("what is pinned at {} is not a map", path);
  }
  // The kernel marks device maps read-only by itself.
  const std::uint32_t added = info(spec.type).contents == MapContents::kTargets
                                  ? map_flag::kProgramReadOnly & ~spec.flags
                                  : 0;
  const MapSpec pinned{.type = static_cast<MapType>(found.type),
                       .key_bytes = found.key_size,
                       .value_bytes = found.value_size,
                       .max_entries = found.max_entries,
                       .flags = found.map_flags & ~added,
                       .extra = spec.extra};
  if (!pinned.has_same_shape(spec)) {
    refuse("the map pinned at {} ({}) is not the one that the object defines ({})", path,
           pinned.describe_shape(), spec.describe_shape());
  }
  return fd;
}

}  // namespace skep::sys
