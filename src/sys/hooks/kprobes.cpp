#include <cerrno>

#include "base/error.h"
#include "linux/syscall_history.h"
#include "sys/hooks/kernel_functions.h"
#include "sys/hooks/probes.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

[[noreturn]] void refuse_kprobe(const Attaching& job, const Probe& probe, int status) {
  if (status == -EILSEQ) refuse("no instruction starts at {}+{}", probe.name, probe.offset);
  if (status == -EOPNOTSUPP) refuse("this kernel has no kprobes");
  if (status == -ENOENT || status == -EINVAL || status == -EADDRNOTAVAIL) {
    check_kernel_function(probe.name);
    if (status == -EINVAL) {
      refuse("the kernel forbids a probe {} {}", probe.offset == 0 ? "in" : "at that offset in",
             probe.name);
    }
  }
  job.refuse_for(probe.name, status);
}

// What a pattern matches may well include what no kprobe is allowed in.
std::unique_ptr<Link> attach_single_kprobes(const Attaching& job, const TracedNames& chosen,
                                            std::span<const std::uint64_t> cookies) {
  auto probes = std::make_unique<LinkGroup>();
  for (std::size_t i = 0; i < chosen.names.size(); ++i) {
    const Probe probe{.on_return = job.kind().hook == Hook::kKretprobeMulti,
                      .name = chosen.names[i],
                      .cookie = cookies[i]};
    Probed probed = attach_probe(job, probe);
    const bool is_forbidden = probed.status == -EINVAL || probed.status == -EADDRNOTAVAIL;
    const bool is_last_hope = probes->empty() && i + 1 == chosen.names.size();
    if (probed.link != nullptr) {
      probes->add(std::move(probed.link));
    } else if (!chosen.are_matches || !is_forbidden || is_last_hope) {
      refuse_kprobe(job, probe, probed.status);
    }
  }
  return probes;
}

int link_kprobes(const Attaching& job, const TracedNames& chosen,
                 std::span<const std::uint64_t> cookies) {
  std::vector<const char*> names;
  names.reserve(chosen.names.size());
  for (const std::string& name : chosen.names) names.push_back(name.c_str());
  uapi::link_create_attr request = job.link_to(0);
  request.kprobe_multi = {.flags = job.kind().hook == Hook::kKretprobeMulti ? 1U : 0U,
                          .cnt = static_cast<std::uint32_t>(names.size()),
                          .cookies = address_of(cookies.data())};
  if (chosen.addresses.empty()) {
    request.kprobe_multi.syms = address_of(static_cast<const void*>(names.data()));
  } else {
    request.kprobe_multi.addrs = address_of(chosen.addresses.data());
  }
  return create_link(request);
}

}  // namespace

std::unique_ptr<Link> attach_to_kprobe(const Attaching& job) {
  const Hook hook = job.kind().hook;
  Probe probe = parse_probe(job.target(), hook == Hook::kKretprobe || hook == Hook::kKretsyscall);
  probe.cookie = job.point.cookie;
  if (hook == Hook::kKsyscall || hook == Hook::kKretsyscall)
    probe.name.insert(0,
                      kRunningArchitecture == Architecture::kX86 ? "__x64_sys_" : "__arm64_sys_");
  Probed probed = attach_probe(job, probe);
  if (probed.link == nullptr) refuse_kprobe(job, probe, probed.status);
  return std::move(probed.link);
}

std::unique_ptr<Link> attach_to_kprobes(const Attaching& job) {
  const TracedNames chosen = choose_kernel_functions(job);
  const std::vector<std::uint64_t> cookies = list_cookies(job.point, chosen.names.size());
  const bool is_known =
      static_cast<std::uint32_t>(job.kind().attach_type) < count_attach_types(running_kernel());
  const int fd = job.point.legacy ? -EOPNOTSUPP : link_kprobes(job, chosen, cookies);
  if (fd == -EOPNOTSUPP || (fd == -EINVAL && !is_known)) {
    if (suits_single_probes(job)) return attach_single_kprobes(job, chosen, cookies);
    if (job.point.legacy) refuse("this program cannot do without a kprobe.multi link");
    if (is_known) refuse("this kernel was built without CONFIG_FPROBE, which this program needs");
    refuse("this kernel is {}, and kprobe.session came in 6.10", running_version().text());
  }
  if (fd == -ESRCH || fd == -EINVAL || fd == -ENOENT) explain_untraceable(chosen);
  return job.hold(fd, chosen.label);
}

}  // namespace skep::sys
