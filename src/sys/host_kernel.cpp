#include "sys/host_kernel.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "linux/features.h"
#include "linux/mainline.h"
#include "linux/section_names.h"
#include "linux/syscall_history.h"
#include "linux/vendor_releases.h"

namespace skep::sys {
namespace {

bool has(Capability capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  syscall(SYS_capget, &header, sets.data());
  const auto bit = static_cast<unsigned>(capability);
  return (sets.at(bit / 32).effective >> (bit % 32) & 1) != 0;
}

std::string name_of(Capability capability) {
  switch (capability) {
    case Capability::kNetAdmin: return "CAP_NET_ADMIN";
    case Capability::kPerfmon: return "CAP_PERFMON";
    case Capability::kBpf: return "CAP_BPF";
    default: return "CAP_SYS_ADMIN";
  }
}

constexpr const char* kUbuntuSignature = "/proc/version_signature";

KernelVersion read_version() {
  // Ubuntu's release names hide the patch level: "Ubuntu 5.4.0-26.30-generic 5.4.30".
  if (file_exists(kUbuntuSignature)) {
    const std::string signature = read_short_text(kUbuntuSignature);
    if (const auto version = KernelVersion::parse(split(signature, ' ').back())) return *version;
  }
  utsname names{};
  uname(&names);
  // So do Debian's, but its version string has it.
  const std::string_view build = names.version;
  constexpr std::string_view kDebian = "Debian ";
  const std::size_t debian = build.find(kDebian);
  if (debian != std::string_view::npos) {
    if (const auto version = KernelVersion::parse(build.substr(debian + kDebian.size())))
      return *version;
  }
  return KernelVersion::parse(names.release).value_or(KernelVersion{});
}

KernelDescription describe_running_kernel() {
  const std::string release = running_release();
  const auto by_version = [] { return describe_release(running_version(), kRunningArchitecture); };
  try {
    return has_rebased_bpf(release) ? estimate_release(release, kRunningArchitecture)
                                    : by_version();
  } catch (const Error&) {
    return by_version();  // It is too old for an estimate.
  }
}

}  // namespace

KernelVersion running_version() {
  static const KernelVersion version = read_version();
  return version;
}

std::string running_release() {
  utsname names{};
  uname(&names);
  return names.release;
}

const KernelDescription& running_kernel() {
  static const KernelDescription kernel = describe_running_kernel();
  return kernel;
}

bool has_old_feature(Feature feature) {
  return mainline_has(running_version(), feature) || running_kernel().has(feature);
}

std::optional<std::string> explain_age(std::string_view name, Facility facility) {
  const std::optional<KernelVersion> since = first_release_with(facility);
  if (!since || running_kernel().has(facility)) return std::nullopt;
  return fmt::format("this kernel is {}, and {} came in {}", running_version().text(), name,
                     since->text());
}

// The other types are loaded with whatever attach type they are given.
std::optional<std::string> explain_missing_kind(const ProgramKind& kind) {
  using enum ProgramType;
  const bool is_checked = kind.type == kCgroupSock || kind.type == kCgroupSockAddr ||
                          kind.type == kTracing || kind.type == kLsm;
  const KernelDescription& kernel = running_kernel();
  if ((kind.flags & ~known_program_flags(kernel)) == 0 &&
      (!is_checked || static_cast<std::uint32_t>(kind.attach_type) < count_attach_types(kernel)))
    return std::nullopt;
  return fmt::format("this kernel is {}, which is too old for {}", running_version().text(),
                     name_section({kind.type, kind.attach_type, kind.flags}));
}

bool is_in_user_namespace() {
  constexpr ino_t kFirstNamespace = 0xeffffffd;
  struct stat status{};
  return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != kFirstNamespace;
}

std::string explain_denial(std::initializer_list<Capability> needed) {
  std::vector<std::string> missing;
  for (const Capability capability : needed) {
    if (!has(capability) && !has(Capability::kSysAdmin)) missing.push_back(name_of(capability));
  }
  if (!missing.empty())
    return fmt::format("this process lacks {}; run as root", join(missing, " and "));
  if (is_in_user_namespace())
    return "this process is in a user namespace, and has no BPF token that grants this";
  return "permission is denied although this process has the capabilities: a container, seccomp "
         "filter, security module or lockdown forbids it";
}

std::string explain_denial(ProgramType type) {
  using enum Capability;
  if (type == ProgramType::kSocketFilter || type == ProgramType::kSyscall)
    return explain_denial({kBpf});
  if (type == ProgramType::kExt) return explain_denial({kBpf, kNetAdmin, kPerfmon});
  const bool traces = info(type).context == ContextKind::kRecord;
  return explain_denial({kBpf, traces ? kPerfmon : kNetAdmin});
}

void check_descriptors(int status) {
  if (status == -ENFILE) fail("{}", describe_errno(ENFILE));
  if (status != -EMFILE) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  fail("{}; each map and program takes one, and `ulimit -n` allows {}", describe_errno(EMFILE),
       limit.rlim_cur);
}

void allow_locked_memory() {
  if (has_old_feature(Feature::kMemcgAccounting)) return;
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  setrlimit(RLIMIT_MEMLOCK, &unlimited);  // If this is refused, small objects load all the same.
}

std::optional<std::string> find_tracefs() {
  for (std::string root : {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"}) {
    if (file_exists(root + "/events")) return root;
  }
  return std::nullopt;
}

}  // namespace skep::sys
