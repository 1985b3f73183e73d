#include "exec/call.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <climits>
#include <filesystem>
#include <fstream>

#include "base/mapping.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace skep::exec {

void Call::read_ahead(std::uint64_t address, MutableByteView window) {
  window = window.first(std::min(window.size(), page_bytes() - (address % page_bytes())));
  if (!read(address, window)) return;
  window_address_ = address;
  window_ = window;
}

bool Call::read(std::uint64_t address, MutableByteView bytes) {
  const std::uint64_t offset = address - window_address_;
  if (offset <= window_.size() && bytes.size() <= window_.size() - offset) {
    std::ranges::copy(window_.subspan(offset, bytes.size()), bytes.begin());
    return true;
  }
  const iovec ours{bytes.data(), bytes.size()};
  const iovec theirs{pointer_to(address), bytes.size()};
  return process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == std::ssize(bytes);
}

bool Call::write(std::uint64_t address, ByteView bytes) {
  const iovec ours{pointer_to(address_of(bytes.data())), bytes.size()};
  const iovec theirs{pointer_to(address), bytes.size()};
  return process_vm_writev(thread, &ours, 1, &theirs, 1, 0) == std::ssize(bytes);
}

// A piece never crosses a page, since the next may not be there.
std::string Call::read_path(std::uint64_t address) {
  constexpr std::size_t kPieceBytes = 256;
  std::string path;
  for (std::array<std::uint8_t, kPieceBytes> buffer{}; path.size() < PATH_MAX;) {
    const std::uint64_t at = address + path.size();
    const auto piece =
        std::span(buffer).first(std::min(kPieceBytes, page_bytes() - (at % page_bytes())));
    if (!read(at, piece)) break;
    path += as_c_string(piece);
    if (as_c_string(piece).size() < piece.size()) return path;
  }
  return {};
}

int Call::give_descriptor(int fd, bool closes_on_exec) const {
  seccomp_notif_addfd added{.id = id,
                            .srcfd = static_cast<std::uint32_t>(fd),
                            .newfd_flags = closes_on_exec ? O_CLOEXEC : 0U};
  return static_cast<int>(or_errno(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &added)));
}

std::string Call::proc_path(std::string_view rest) const {
  return fmt::format("/proc/{}/{}", thread, rest);
}

std::string Call::path_of(int fd) const {
  return fd == AT_FDCWD ? proc_path("cwd") : fmt::format("/proc/{}/fd/{}", thread, fd);
}

int Call::give_text(std::string_view text, bool closes_on_exec) const {
  const UniqueFd file(memfd_create("skep-text", MFD_CLOEXEC));
  if (pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text)) return -ENOMEM;
  return give_descriptor(file.get(), closes_on_exec);
}

UniqueFd Call::borrow(int fd) const {
  const UniqueFd process(
      static_cast<int>(syscall(SYS_pidfd_open, describe_thread(thread).tgid, 0)));
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), fd, 0)));
}

std::uint64_t Call::inode_of(int fd) const {
  struct stat status{};
  stat(path_of(fd).c_str(), &status);
  return status.st_ino;
}

bool Call::is_waiting() const { return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0; }

bool Call::has_signal() const {
  std::ifstream status(proc_path("status"));
  std::uint64_t pending = 0;
  for (std::string line; std::getline(status, line);) {
    const auto mask = [&] { return std::stoull(line.substr(line.find(':') + 1), nullptr, 16); };
    if (line.starts_with("SigPnd:") || line.starts_with("ShdPnd:")) pending |= mask();
    if (line.starts_with("SigBlk:")) return (pending & ~mask()) != 0;
  }
  return true;  // It has been killed.
}

ThreadStatus describe_thread(pid_t thread) {
  constexpr std::size_t kParentField = 1;
  constexpr std::size_t kCpuField = 36;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{0}/task/{0}/stat", thread)), line, '\0');
  // The name is in brackets, and may have anything in it.
  const std::size_t start = line.find('(') + 1;
  const std::size_t end = line.rfind(") ");
  if (end == std::string::npos) return {};
  const std::vector<std::string_view> fields = split(std::string_view(line).substr(end + 2), ' ');
  ThreadStatus status{.comm = line.substr(start, end - start),
                      .parent = static_cast<pid_t>(parse_32_bits(fields.at(kParentField))),
                      .cpu = parse_32_bits(fields.at(kCpuField))};
  std::ifstream more(fmt::format("/proc/{}/status", thread));
  while (std::getline(more, line) && !line.starts_with("Tgid:")) continue;
  if (more) status.tgid = std::stoi(line.substr(line.find(':') + 1));
  return status;
}

std::vector<int> list_numbered(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone), end; entry != end;
       entry.increment(gone)) {
    if (const auto number = parse_unsigned(entry->path().filename().string()))
      numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

std::string read_link(const std::string& path) {
  std::error_code no_link;
  return std::filesystem::read_symlink(path, no_link);
}

}  // namespace skep::exec
