#include "exec/filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>

#include "base/error.h"

namespace skep::exec {
namespace {

using Filter = std::vector<sock_filter>;

#ifdef __x86_64__
constexpr std::uint32_t kOwnArchitecture = AUDIT_ARCH_X86_64;
constexpr std::uint32_t kBpfOf32Bits = 357;
#else
constexpr std::uint32_t kOwnArchitecture = AUDIT_ARCH_AARCH64;
constexpr std::uint32_t kBpfOf32Bits = 386;
#endif
constexpr std::uint32_t kX32Bit = 1U << 30;

sock_filter load_word(std::size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
}
sock_filter skip_unless(std::uint32_t value, std::uint8_t count) {
  return {BPF_JMP | BPF_JEQ | BPF_K, 0, count, value};
}
sock_filter skip_if(std::uint32_t value, std::uint8_t count) {
  return {BPF_JMP | BPF_JEQ | BPF_K, count, 0, value};
}
sock_filter decide(std::uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }

// We serve no other ABI, but its bpf(2) must not reach Linux either.
Filter make_filter(const std::vector<Catch>& catches, std::uint32_t action) {
  const sock_filter load_number = load_word(offsetof(seccomp_data, nr));
  Filter filter{load_word(offsetof(seccomp_data, arch)),
                skip_if(kOwnArchitecture, 4),
                load_number,
                skip_unless(kBpfOf32Bits, 1),
                decide(SECCOMP_RET_ERRNO | ENOSYS),
                decide(SECCOMP_RET_ALLOW),
                load_number,
                skip_unless(kX32Bit | SYS_bpf, 1),
                decide(SECCOMP_RET_ERRNO | ENOSYS)};
  for (const Catch& each : catches) {
    if (each.mask == 0) {
      filter.insert(filter.end(), {skip_unless(each.number, 1), decide(action)});
      continue;
    }
    filter.insert(filter.end(), {skip_unless(each.number, 5),
                                 load_word(offsetof(seccomp_data, args) + (each.argument * 8)),
                                 {BPF_ALU | BPF_AND | BPF_K, 0, 0, each.mask},
                                 (each.is_inverted ? skip_if : skip_unless)(each.value, 1),
                                 decide(action),
                                 load_number});
  }
  filter.push_back(decide(SECCOMP_RET_ALLOW));
  return filter;
}

int install(Filter filter, unsigned flags) {
  const sock_fprog program{static_cast<std::uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) fail_with_errno("cannot set no_new_privs");
  const auto result =
      static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
  if (result < 0 && errno == EINVAL) fail("this needs Linux 5.19 or later, with seccomp");
  if (result < 0 && errno == EBUSY)
    fail("another program already answers this process's system calls, and Linux allows only one");
  if (result < 0) fail_with_errno("cannot install a seccomp filter");
  return result;
}

}  // namespace

// Unless the wait is killable, a signal makes a call that we have already answered run again.
UniqueFd install_notifying_filter(const std::vector<Catch>& catches) {
  return UniqueFd(
      install(make_filter(catches, SECCOMP_RET_USER_NOTIF),
              SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV));
}

void install_trapping_filter() {
  install(make_filter({{SYS_bpf}, {SYS_perf_event_open}}, SECCOMP_RET_TRAP), 0);
}

}  // namespace skep::exec
