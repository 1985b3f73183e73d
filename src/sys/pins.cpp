#include "sys/pins.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "sys/bpf_syscall.h"
#include "sys/foreign_map.h"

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
  std::optional<MapSpec> found = read_map_shape(fd);
  if (!found) refuse("what is pinned at {} is not a map", path);
  MapSpec& pinned = *found;
  // The kernel marks device maps read-only by itself.
  if (info(spec.type).contents == MapContents::kTargets)
    pinned.flags &= ~(map_flag::kProgramReadOnly & ~spec.flags);
  if (!pinned.has_same_shape(spec)) {
    refuse("the map pinned at {} ({}) is not the one that the object defines ({})", path,
           pinned.describe_shape(), spec.describe_shape());
  }
  return fd;
}

}  // namespace skep::sys
