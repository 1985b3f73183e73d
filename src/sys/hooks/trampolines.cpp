// Raw tracepoints, and the programs that a trampoline calls: fentry and its kin, LSM and freplace.

#include <algorithm>
#include <cerrno>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "link/target.h"
#include "sys/bpf_syscall.h"
#include "sys/hooks/kernel_functions.h"
#include "sys/hooks/probes.h"

namespace skep::sys {
namespace {

// Without a name, this attaches a program to what it was loaded for.
int open_raw_tracepoint(const Attaching& job, const char* name) {
  uapi::raw_tracepoint_attr request{
      .name = address_of(name), .prog_fd = job.program.handle(), .cookie = job.point.cookie};
  const int fd = job.kernel.call(uapi::BPF_RAW_TRACEPOINT_OPEN, request);
  if (job.point.cookie != 0 && (fd == -E2BIG || fd == -EINVAL)) {
    request.cookie = 0;
    if (Descriptor(job.kernel, job.kernel.call(uapi::BPF_RAW_TRACEPOINT_OPEN, request)))
      refuse("this kernel gives a raw tracepoint no cookie, which came in 6.10");
  }
  return fd;
}

// The kernel would take the program, and never call it.
void check_lsm_is_active() {
  const std::string path = "/sys/kernel/security/lsm";
  if (!file_exists(path)) return;
  const std::string active = read_short_text(path);
  if (std::ranges::count(split(active, ','), "bpf") == 0)
    refuse("the BPF security module is not active; boot the kernel with lsm={},bpf", active);
}

// A trampoline saves at most 12 words of arguments, and one of a result.
bool fits_any_trampoline(btf::Type prototype) {
  constexpr std::uint32_t kMostWords = 12;
  constexpr std::uint32_t kLargestArgument = 16;
  std::uint32_t words = 0;
  for (std::uint32_t i = 0; i < prototype.count(); ++i) {
    const btf::Type type = prototype.btf().type(prototype.parameter(i).type).resolved();
    if (type.is(btf::Kind::kVoid) || type.is(btf::Kind::kForward) || type.size_bytes() == 0 ||
        type.size_bytes() > kLargestArgument)
      return false;
    words += (type.size_bytes() + 7) / 8;
  }
  return words <= kMostWords && !prototype.target().resolved().is_composite();
}

}  // namespace

std::unique_ptr<Link> attach_to_raw_tracepoint(const Attaching& job) {
  const std::string& name = job.target();
  const int fd = open_raw_tracepoint(job, name.c_str());
  if (fd == -ENOENT) refuse("this kernel has no tracepoint {}", name);
  if (fd == -EINVAL) {
    refuse("cannot attach to {}: it reads more arguments than the tracepoint has{}", name,
           (job.kind().flags & program_flag::kSleepable) != 0 ? ", or cannot sleep there"
           : job.kind().type == ProgramType::kRawTracepointWritable
               ? ", or reaches past what the tracepoint lets it write"
               : "");
  }
  return job.hold(fd, name);
}

std::unique_ptr<Link> attach_to_trampoline(const Attaching& job) {
  const ProgramKind& kind = job.kind();
  const std::string& label = kind.target;
  if (kind.type == ProgramType::kLsm && is_linux(job.kernel)) check_lsm_is_active();
  if (job.point.cookie != 0 && kind.attach_type != AttachType::kTraceRawTp) {
    uapi::link_create_attr request = job.link_to(0);
    request.tracing.cookie = job.point.cookie;
    const int fd = job.kernel.call(uapi::BPF_LINK_CREATE, request);
    if (fd == -EINVAL || fd == -E2BIG)
      refuse("this kernel gives a trampoline no cookie, which came in 5.19");
    return job.hold(fd, label);
  }
  const int fd = open_raw_tracepoint(job, nullptr);
  if (fd == -EBUSY && kind.type == ProgramType::kExt) {
    refuse(
        "cannot replace {}: it is traced or replaced already, or its program is in a program array",
        label);
  }
  if (fd == -EINVAL && !job.program.program().traced) {
    refuse("cannot attach to {}: the kernel attaches a program to another only once; load it again",
           label);
  }
  if (fd == -EBUSY)
    refuse("cannot attach to {}: this program is there already, or another replaces it", label);
  return job.hold(fd, label);
}

// Of a pattern's matches, only those are taken that have BTF, and a prototype that fits.
std::unique_ptr<Link> attach_to_trampolines(const Attaching& job) {
  const Program& program = job.program.program();
  const TracedNames chosen = choose_kernel_functions(job);
  const std::vector<std::uint64_t> given = list_cookies(job.point, chosen.names.size());
  const std::uint32_t owner = program.traced.value_or(KernelType{}).module;
  const std::string module = owner == 0 ? "vmlinux" : program.modules[owner - 1];
  Target running({.types = "/sys/kernel/btf/vmlinux", .modules = "/sys/kernel/btf"});
  std::vector<std::uint32_t> ids;
  std::vector<std::uint64_t> cookies;
  std::map<std::string_view, int> counts;
  for (const std::string& name : chosen.names) ++counts[name];
  for (std::size_t i = 0; i < chosen.names.size(); ++i) {
    const std::string& name = chosen.names[i];
    const std::optional<Target::Found> found = running.find(btf::Kind::kFunction, name, module);
    if (found && fits_any_trampoline(found->type.target()) && counts[name] == 1) {
      ids.push_back(index_of(found->type.id()));
      cookies.push_back(given[i]);
    } else if (!chosen.are_matches) {
      if (counts[name] > 1) fail("{} is named twice", name);
      if (!found) refuse("the BTF of {} has no function {}", module, name);
      refuse("{} cannot be traced, because of its prototype", name);
    }
  }
  if (ids.empty()) refuse("no function of {} that matches {} can be traced", module, chosen.label);
  uapi::link_create_attr request = job.link_to(0);
  request.tracing_multi = {address_of(ids.data()), address_of(cookies.data()),
                           static_cast<std::uint32_t>(ids.size())};
  const int fd = create_link(request);
  if (fd == -EINVAL || fd == -ENOENT) {
    explain_untraceable(chosen);
    refuse(
        "cannot attach to {}: the kernel lets no program {} one of those functions", chosen.label,
        (program.kind.flags & program_flag::kSleepable) != 0 ? "sleep in" : "of this kind trace");
  }
  return job.hold(fd, chosen.label);
}

}  // namespace skep::sys
