#include "sys/attach.h"

#include <fcntl.h>

#include <cerrno>

#include "base/error.h"
#include "sys/bpf_syscall.h"
#include "sys/hooks.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

std::unique_ptr<Link> attach_to_cgroup(const LoadedProgram& program, const AttachPoint& point) {
  if (point.cgroup.empty()) fail(Remedy::kGiveCgroup, "it needs a cgroup");
  const UniqueFd cgroup(open(point.cgroup.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!cgroup) fail_with_errno(point.cgroup);
  const int fd = create_link(program, cgroup.get(), program.program().kind.attach_type);
  if (fd == -EBADF) fail("{} is not a folder of the version 2 cgroup hierarchy", point.cgroup);
  if (fd < 0) refuse_attachment(program, point.cgroup, -fd);
  return std::make_unique<DescriptorLink>(UniqueFd(fd));
}

class TracingLink final : public Link {
 public:
  explicit TracingLink(Descriptor fd) : fd_(std::move(fd)) {}

 private:
  Descriptor fd_;
};

// Without a name, this attaches a program to what it was loaded for.
std::unique_ptr<Link> open_raw_tracepoint(BpfKernel& kernel, const LoadedProgram& program,
                                          const char* name, std::string_view label) {
  uapi::raw_tracepoint_attr request{.name = address_of(name), .prog_fd = program.handle()};
  const int fd = kernel.call(uapi::BPF_RAW_TRACEPOINT_OPEN, request);
  if (fd == -ENOENT && name != nullptr) refuse("this kernel has no tracepoint {}", name);
  if (fd == -EBUSY && program.program().kind.type == ProgramType::kExt) {
    refuse(
        "cannot replace {}: it is traced or replaced already, or its program is in a program array",
        label);
  }
  if (fd == -EINVAL && name == nullptr && !program.program().traced) {
    refuse("cannot attach to {}: the kernel attaches a program to another only once; load it again",
           label);
  }
  if (fd < 0) refuse_attachment(program, label, -fd);
  return std::make_unique<TracingLink>(Descriptor(kernel, fd));
}

std::string system_call_function(std::string_view name) {
#if defined(__aarch64__)
  return fmt::format("__arm64_sys_{}", name);
#else
  return fmt::format("__x64_sys_{}", name);
#endif
}

}  // namespace

int create_link(const LoadedProgram& program, std::uint32_t target, AttachType type) {
  uapi::link_create_attr request{.prog_fd = program.handle(),
                                 .target_fd = target,
                                 .attach_type = static_cast<std::uint32_t>(type)};
  return bpf(uapi::BPF_LINK_CREATE, request);
}

void refuse_attachment(const LoadedProgram& program, std::string_view what, int error) {
  check_descriptors(-error);
  const bool denied = error == EPERM || error == EACCES;
  refuse("cannot attach to {}: {}", what,
         denied ? explain_denial(program.program().kind.type) : describe_errno(error));
}

std::unique_ptr<Link> attach_program(BpfKernel& kernel, const LoadedProgram& program,
                                     const AttachPoint& point) {
  const ProgramKind& kind = program.program().kind;
  const auto target = [&]() -> const std::string& {
    if (point.target.empty() && kind.target.empty()) {
      fail("its section does not say where it goes" +
           Message(Remedy::kGiveAttachTarget, program.program().name));
    }
    return point.target.empty() ? kind.target : point.target;
  };
  if (!is_linux(kernel) && kind.hook != Hook::kTrampoline && kind.hook != Hook::kRawTracepoint)
    refuse("only Linux has this kind of hook");
  switch (kind.hook) {
    case Hook::kXdp: return attach_to_xdp(program, point);
    case Hook::kTc: return attach_to_tc(program, point);
    case Hook::kSocket: return attach_to_socket(program, point);
    case Hook::kCgroup: return attach_to_cgroup(program, point);
    case Hook::kPerfEvent: return attach_to_clock(program, point);
    case Hook::kTracepoint: return attach_to_tracepoint(program, target());
    case Hook::kRawTracepoint:
      return open_raw_tracepoint(kernel, program, target().c_str(), target());
    case Hook::kTrampoline: return open_raw_tracepoint(kernel, program, nullptr, kind.target);
    case Hook::kKprobe:
    case Hook::kKretprobe:
      return attach_to_kprobe(program, target(), kind.hook == Hook::kKretprobe);
    case Hook::kKsyscall:
    case Hook::kKretsyscall:
      return attach_to_kprobe(program, system_call_function(target()),
                              kind.hook == Hook::kKretsyscall);
    case Hook::kUprobe:
    case Hook::kUretprobe:
      return attach_to_uprobe(program, target(), kind.hook == Hook::kUretprobe, point.pid);
    default: break;
  }
  refuse("skep cannot attach this kind of {} program", info(kind.type).name);
}

}  // namespace skep::sys
