#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "ukernel/syscalls/syscalls.h"

namespace skep::exec {

// A result or a negative error number. Absent, it leaves the call to Linux.
using Reply = std::optional<std::int64_t>;

// One system call of the command's, whose thread waits for the reply.
class Call final : public ukernel::CallerMemory {
 public:
  pid_t thread = 0;
  std::int64_t number = 0;
  std::array<std::uint64_t, 6> arguments{};
  int listener = -1;  // With `id`, unless ptrace caught it.
  std::uint64_t id = 0;

  int fd_at(std::size_t argument) const { return static_cast<int>(arguments.at(argument)); }

  bool read(std::uint64_t address, MutableByteView bytes) override;
  bool write(std::uint64_t address, ByteView bytes) override;

  // Fetches what follows a struct along with it. If that is on the stack, what it points to is
  // often there too, and then costs no system call. Only for a call that writes after it reads.
  void read_ahead(std::uint64_t address, MutableByteView window);

  // Empty if it cannot be read.
  std::string read_path(std::uint64_t address);

  // As the result of a call that fills a struct.
  int give(std::uint64_t address, ByteView bytes) { return write(address, bytes) ? 0 : -EFAULT; }

  // Returns the number that the caller's copy has.
  int give_descriptor(int fd, bool closes_on_exec = true) const;
  int give_text(std::string_view text, bool closes_on_exec = true) const;

  // A copy of one of its own, unless the host forbids that.
  UniqueFd borrow(int fd) const;
  std::uint64_t inode_of(int fd) const;

  // False once the thread has been killed.
  bool is_waiting() const;

  // Whether the thread has one that it does not block.
  bool has_signal() const;

  // Such as "/proc/12/fd/3".
  std::string proc_path(std::string_view rest) const;
  std::string path_of(int fd) const;

 private:
  std::uint64_t window_address_ = 0;
  ByteView window_;
};

struct ThreadStatus {
  std::string comm;
  pid_t tgid = 0;
  pid_t parent = 0;
  std::uint32_t cpu = 0;  // That it last ran on.
};

// As /proc shows it. All is empty if it has gone.
ThreadStatus describe_thread(pid_t thread);

// The entries of a folder in /proc that are numbers.
std::vector<int> list_numbered(const std::string& folder);

// Empty if it is no link.
std::string read_link(const std::string& path);

// Of a system call of our own.
inline std::int64_t or_errno(std::int64_t result) { return result < 0 ? -errno : result; }

}  // namespace skep::exec
