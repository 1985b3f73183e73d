#include "ukernel/syscalls/process.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>

namespace skep::ukernel {
namespace {

constexpr std::string_view kPinFolder = "/sys/fs/bpf/";

std::string normal_path(const std::string& path) {
  return std::filesystem::path(path).lexically_normal();
}

}  // namespace

int OwnProcess::pin(int /*folder*/, const std::string& path, const OpenFile& file) {
  constexpr std::size_t kMostPins = 1 << 16;
  const std::string name = normal_path(path);
  if (!name.starts_with(kPinFolder) || name.find('.') != std::string::npos) return -EPERM;
  const std::scoped_lock lock(pins_mutex_);
  if (pins_.size() == kMostPins) return -ENOSPC;
  return pins_.try_emplace(name, file).second ? 0 : -EEXIST;
}

int OwnProcess::find_pin(int /*folder*/, const std::string& path, OpenFile& file) {
  const std::string name = normal_path(path);
  if (name.starts_with(kPinFolder) && name.find('.') != std::string::npos) return -EPERM;
  const std::scoped_lock lock(pins_mutex_);
  const auto found = pins_.find(name);
  if (found == pins_.end()) return -ENOENT;
  file.object = found->second.object;
  return 0;
}

std::uint32_t OwnProcess::cpu() { return std::max(sched_getcpu(), 0); }

int OwnProcess::unpin(const std::string& path) {
  std::unique_lock lock(pins_mutex_);
  const auto removed = pins_.extract(normal_path(path));
  lock.unlock();
  return removed.empty() ? -ENOENT : 0;
}

void OwnProcess::close_all() {
  descriptors.remove_all();
  pins_.clear();
}

}  // namespace skep::ukernel
