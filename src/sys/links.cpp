#include "sys/links.h"

#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"

namespace skep::sys {

void read_iterator(const Link& link, const std::function<void(ByteView)>& sink) {
  uapi::iter_create_attr request{.link_fd = static_cast<std::uint32_t>(link.handle())};
  const int fd = bpf(uapi::BPF_ITER_CREATE, request);
  check_descriptors(fd);
  if (fd < 0) fail("it is not an iterator");
  const Descriptor walk(linux_kernel(), fd);
  for (Bytes chunk(64 << 10);;) {
    const ssize_t bytes = read(fd, chunk.data(), chunk.size());
    if (bytes == 0) return;
    if (bytes > 0) {
      sink(ByteView(chunk).first(bytes));
    } else if (errno == E2BIG) {
      fail("the iterator wrote more for one element than the kernel's buffer holds");
    } else if (errno != EINTR && errno != EAGAIN) {  // A long silence makes the kernel pause.
      fail_with_errno("cannot read the iterator");
    }
  }
}

void replace_program(const Link& link, const LoadedProgram& program) {
  if (link.handle() < 0) refuse("it is not attached by one BPF link, so it cannot be replaced");
  uapi::link_update_attr request{.link_fd = static_cast<std::uint32_t>(link.handle()),
                                 .new_prog_fd = program.handle()};
  const int status = bpf(uapi::BPF_LINK_UPDATE, request);
  if (status == -EINVAL || status == -EOPNOTSUPP) {
    refuse("{} is of another kind, or this kind of hook cannot change its program",
           program.program().name);
  }
  if (status != 0) refuse("cannot replace its program: {}", describe_errno(-status));
}

}  // namespace skep::sys
