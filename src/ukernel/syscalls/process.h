#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>

#include "base/unique_fd.h"
#include "ukernel/syscalls/tables.h"

namespace skep::ukernel {

// What bpf(2) needs of its caller, besides memory. An int is a result or a negative error number.
class Process {
 public:
  // Gives it a new descriptor.
  virtual int open(const OpenFile& file) = 0;
  virtual std::optional<OpenFile> find(std::uint32_t fd) = 0;

  // Whether it has that descriptor at all, which may be of a socket, a cgroup or any other file.
  virtual bool has(std::uint32_t fd) = 0;

  // A relative path starts at `folder`, which may be AT_FDCWD.
  virtual int pin(int folder, const std::string& path, const OpenFile& file) = 0;
  virtual int find_pin(int folder, const std::string& path, OpenFile& file) = 0;

  virtual std::uint32_t cpu() = 0;

  // Whether it is the process that our kernel is in.
  virtual bool is_ours() const { return false; }

  // A path at which we can stat(2) the file behind a descriptor that is not one of our kernel's.
  virtual std::string path_of(std::uint32_t /*fd*/) { return {}; }

  // A descriptor of our own for that file, if the host allows it.
  virtual UniqueFd borrow(std::uint32_t /*fd*/) { return {}; }

  // Hears that one of its sockets has been put in a map.
  virtual void on_socket_stored(UserMap& /*map*/, const UniqueFd& /*socket*/) {}

  // Gives it a descriptor from which it reads `contents`.
  virtual int open_text(std::string_view /*contents*/) { return -EINVAL; }

  // Whether a signal waits for the call to end.
  virtual bool has_signal() { return false; }

 protected:
  ~Process() = default;
};

// For callers in this process. Its descriptors are only numbers. Its pins are kept in memory, as if
// in a BPF file system at /sys/fs/bpf in which every folder exists.
class OwnProcess final : public Process {
 public:
  int open(const OpenFile& file) override { return descriptors.add(file); }
  std::optional<OpenFile> find(std::uint32_t fd) override { return descriptors.find(fd); }
  bool has(std::uint32_t fd) override { return find(fd).has_value(); }
  int pin(int folder, const std::string& path, const OpenFile& file) override;
  int find_pin(int folder, const std::string& path, OpenFile& file) override;
  std::uint32_t cpu() override;
  bool is_ours() const override { return true; }
  std::string path_of(std::uint32_t fd) override { return "/proc/self/fd/" + std::to_string(fd); }

  int unpin(const std::string& path);
  void close_all();

  DescriptorTable descriptors;

 private:
  std::mutex pins_mutex_;
  std::map<std::string, OpenFile> pins_;  // By path.
};

}  // namespace skep::ukernel
