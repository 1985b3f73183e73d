#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>

#include "base/unique_fd.h"
#include "exec/call.h"
#include "ukernel/syscalls/tables.h"

namespace skep::exec {

// The command's descriptors of our objects. Any thread may call.
class Descriptors : Pinned {
 public:
  Descriptors();

  // With `pages`, that memfd is what the command gets. Otherwise a mappable map has its own.
  int open(const Call& call, const ukernel::OpenFile& file, int pages = -1);
  std::optional<ukernel::OpenFile> find(const Call& call, int fd);
  std::optional<ukernel::OpenFile> find(const std::string& link_in_proc);

  template <typename T>
  std::shared_ptr<T> find_object(const Call& call, int fd) {
    const std::optional<ukernel::OpenFile> file = find(call, fd);
    const auto* object = file ? std::get_if<std::shared_ptr<T>>(&file->object) : nullptr;
    return object == nullptr ? nullptr : *object;
  }

  bool is_empty();

  // Lets go of each object that has no descriptor or mapping left. Returns whether there was any.
  bool sweep();

  // Tells each arena where the caller has mapped it, and each map whether it can write to it.
  void look_at_mappings(const Call& call);

 private:
  struct File {
    UniqueFd memfd;
    ukernel::OpenFile open;
    int watch = -1;
  };

  struct Pages {
    UniqueFd memfd;
    std::uint64_t inode = 0;
    std::weak_ptr<ukernel::UserMap> map;
  };

  std::optional<ukernel::OpenFile> find(const struct stat& status);
  int find_pages(const ukernel::OpenFile& file);

  UniqueFd inotify_;
  std::uint64_t device_ = 0;  // Of every memfd.
  std::mutex mutex_;
  std::map<std::uint64_t, File> files_;            // By inode.
  std::map<int, std::uint64_t> inodes_;            // By watch.
  std::map<std::uint64_t, std::uint64_t> closed_;  // By inode: when a descriptor of it was.
  std::map<std::uint32_t, Pages> pages_;           // By the map's id.
};

}  // namespace skep::exec
