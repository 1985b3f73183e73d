// Each of the command's descriptors is a memfd, which we know by its inode, since a number may be
// moved at any time. The memfd of a map that can be mapped has the map's own pages.
//
// Closing needs no trap. The command gets a second opening of the memfd, which holds a shared lock
// for as long as any descriptor or mapping of it lasts. inotify tells us when to try that lock.

#include "exec/descriptors.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <fstream>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "ukernel/maps/arena.h"

namespace skep::exec {
namespace {

using ukernel::OpenFile;
using ukernel::UserMap;

UniqueFd make_memfd() { return UniqueFd(memfd_create("skep-bpf", MFD_CLOEXEC)); }

struct stat status_of(int fd) {
  struct stat status{};
  fstat(fd, &status);
  return status;
}

}  // namespace

Descriptors::Descriptors()
    : inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
      device_(status_of(make_memfd().get()).st_dev) {
  if (!inotify_) fail_with_errno("cannot use inotify");
}

// A map's first descriptor comes while it is still empty. One with fewer rights cannot be mapped.
int Descriptors::find_pages(const OpenFile& file) {
  const auto* map = std::get_if<std::shared_ptr<UserMap>>(&file.object);
  if (map == nullptr || !(*map)->is_mappable()) return -1;
  Pages& pages = pages_[(*map)->id()];
  if (pages.map.expired()) {
    pages = {.memfd = make_memfd(), .map = (*map)->weak_from_this()};
    pages.inode = status_of(pages.memfd.get()).st_ino;
    if (!(*map)->move_pages_to(pages.memfd.get())) throw std::bad_alloc();
  }
  return file.may_read && file.may_write ? pages.memfd.get() : -1;
}

int Descriptors::open(const Call& call, const OpenFile& file, int pages) {
  std::unique_lock lock(mutex_);
  if (pages < 0) pages = find_pages(file);
  UniqueFd memfd = pages < 0 ? make_memfd() : UniqueFd(fcntl(pages, F_DUPFD_CLOEXEC, 0));
  const std::string path = fmt::format("/proc/self/fd/{}", memfd.get());
  const UniqueFd theirs(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!theirs || flock(theirs.get(), LOCK_SH) != 0) return -ENFILE;
  const int watch = inotify_add_watch(inotify_.get(), path.c_str(), IN_CLOSE);
  if (watch < 0) return -ENFILE;
  const std::uint64_t inode = inodes_[watch] = status_of(memfd.get()).st_ino;
  files_.try_emplace(inode, File{std::move(memfd), file, watch});
  lock.unlock();
  return call.give_descriptor(theirs.get());
}

std::optional<OpenFile> Descriptors::find(const Call& call, int fd) {
  // Walking to the thread's folder is a third of the cost. Once that thread has gone, the folder
  // is empty, even if another gets its id.
  thread_local pid_t last_thread = 0;
  thread_local UniqueFd folder;
  if (fd < 0) return std::nullopt;
  const std::string name = std::to_string(fd);
  struct stat status{};
  if (std::exchange(last_thread, call.thread) != call.thread ||
      fstatat(folder.get(), name.c_str(), &status, 0) != 0) {
    folder = UniqueFd(::open(call.proc_path("fd").c_str(), O_PATH | O_CLOEXEC));
    fstatat(folder.get(), name.c_str(), &status, 0);
  }
  return find(status);
}

std::optional<OpenFile> Descriptors::find(const std::string& link_in_proc) {
  struct stat status{};
  stat(link_in_proc.c_str(), &status);
  return find(status);
}

std::optional<OpenFile> Descriptors::find(const struct stat& status) {
  if (status.st_dev != device_) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const auto found = files_.find(status.st_ino);
  return found == files_.end() ? std::nullopt : std::optional(found->second.open);
}

bool Descriptors::is_empty() {
  const std::scoped_lock lock(mutex_);
  return files_.empty();
}

bool Descriptors::sweep() {
  // Linux tells of a close a moment before it drops the lock.
  constexpr std::uint64_t kPatienceNs = 1'000'000'000;
  std::vector<OpenFile> dropped;  // Once the mutex is free.
  const std::scoped_lock lock(mutex_);
  const std::uint64_t now_ns = clock_ns();
  std::array<std::uint8_t, sizeof(inotify_event) * 64> events{};
  for (ssize_t bytes = 0; (bytes = read(inotify_.get(), events.data(), events.size())) > 0;) {
    for (ssize_t at = 0; at < bytes; at += sizeof(inotify_event)) {
      const int watch = read_unaligned<int>(&events.at(at));
      if (const auto inode = inodes_.find(watch); inode != inodes_.end()) {
        closed_[inode->second] = now_ns;
      } else if (watch < 0) {
        for (const auto& [each, file] : files_) closed_[each] = now_ns;  // The queue overflowed.
      }
    }
  }
  std::erase_if(closed_, [&](const auto& closed) {
    const auto file = files_.find(closed.first);
    if (flock(file->second.memfd.get(), LOCK_EX | LOCK_NB) != 0)
      return now_ns - closed.second > kPatienceNs;
    flock(file->second.memfd.get(), LOCK_UN);
    inotify_rm_watch(inotify_.get(), file->second.watch);
    inodes_.erase(file->second.watch);
    dropped.push_back(std::move(file->second.open));
    files_.erase(file);
    return true;
  });
  if (dropped.empty()) return false;
  std::erase_if(pages_, [](const auto& each) { return each.second.map.expired(); });
  return true;
}

void Descriptors::look_at_mappings(const Call& call) {
  std::map<std::uint64_t, std::shared_ptr<UserMap>> maps;  // By inode.
  std::unique_lock lock(mutex_);
  for (const auto& [id, pages] : pages_) {
    if (std::shared_ptr<UserMap> map = pages.map.lock()) maps[pages.inode] = std::move(map);
  }
  lock.unlock();
  if (maps.empty()) return;
  for (const auto& [inode, map] : maps) map->writable_mappings = 0;
  std::ifstream listing(call.proc_path("maps"));
  for (std::string line; std::getline(listing, line);) {
    if (line.find("skep-bpf") == std::string::npos) continue;
    // START-END RIGHTS OFFSET DEVICE INODE
    const std::vector<std::string_view> words = split(line, ' ');
    const auto found = maps.find(parse_unsigned(words.at(4)).value_or(0));
    if (found == maps.end()) continue;
    if (words[1].at(1) == 'w') ++found->second->writable_mappings;
    if (auto* arena = dynamic_cast<ukernel::Arena*>(found->second.get()))
      arena->place(std::strtoull(line.c_str(), nullptr, 16));
  }
}

}  // namespace skep::exec
