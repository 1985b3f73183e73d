#include "sys/bpf_syscall.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>

#include "base/error.h"

namespace skep::sys {
namespace {

int result_of(long returned) { return returned < 0 ? -errno : static_cast<int>(returned); }

}  // namespace

int LinuxKernel::bpf(uapi::bpf_cmd command, MutableByteView attributes) {
  return result_of(
      syscall(SYS_bpf, static_cast<int>(command), attributes.data(), attributes.size()));
}

int LinuxKernel::close(int fd) { return result_of(::close(fd)); }
int LinuxKernel::dup(int fd) { return result_of(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }
int LinuxKernel::unlink(const std::string& pin) { return result_of(::unlink(pin.c_str())); }

int LinuxKernel::mmap(int fd, const PageRequest& request, MappedPages& pages) {
  void* const start = ::mmap(pointer_to(request.address), request.bytes,
                             request.writable ? PROT_READ | PROT_WRITE : PROT_READ,
                             MAP_SHARED | (request.address == 0 ? 0 : MAP_FIXED_NOREPLACE), fd,
                             static_cast<off_t>(request.offset));
  if (start == MAP_FAILED) return -errno;
  pages = {static_cast<std::uint8_t*>(start),
           [bytes = request.bytes](std::uint8_t* data) { munmap(data, bytes); }};
  return 0;
}

ObjectName make_name(std::string_view name) {
  ObjectName result{};
  for (std::size_t i = 0; i < name.size() && i + 1 < result.size(); ++i) {
    const bool is_allowed =
        std::isalnum(static_cast<unsigned char>(name[i])) != 0 || name[i] == '.';
    result.at(i) = is_allowed ? name[i] : '_';
  }
  return result;
}

// It is never destroyed, since a host may close a handle while the process exits.
BpfKernel& linux_kernel() {
  static BpfKernel& kernel = *new LinuxKernel;
  return kernel;
}

MappedPages map_pages(const Descriptor& map, const PageRequest& request) {
  MappedPages pages;
  if (const int status = map.kernel().mmap(map.get(), request, pages); status != 0)
    fail("cannot map {} bytes of memory: {}", request.bytes, describe_errno(-status));
  return pages;
}

}  // namespace skep::sys
