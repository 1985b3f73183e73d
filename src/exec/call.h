#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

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

  // Empty if it cannot be read.
  std::string read_path(std::uint64_t address);

  // As the result of a call that fills a struct.
  int give(std::uint64_t address, ByteView bytes) { return write(address, bytes) ? 0 : -EFAULT; }

  // Returns the number that the caller's copy has.
  int give_descriptor(int fd, bool closes_on_exec = true) const;
  int give_text(std::string_view text, bool closes_on_exec = true) const;

  // Whether the thread has one that it does not block.
  bool has_signal() const;

  // Such as "/proc/12/fd/3".
  std::string proc_path(std::string_view rest) const;
  std::string path_of(int fd) const;
};

struct ThreadStatus {
  std::string comm;
  pid_t tgid = 0;
  pid_t parent = 0;
  std::uint32_t cpu = 0;  // That it last ran on.
};

// As /proc shows it. All is empty if it has gone.
ThreadStatus describe_thread(pid_t thread);

// Empty if it is no link.
std::string read_link(const std::string& path);

// Of a system call of our own.
inline std::int64_t or_errno(std::int64_t result) { return result < 0 ? -errno : result; }

}  // namespace skep::exec
