#include "ukernel/hooks/syscalls.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

constexpr auto kSyscallNumbers = std::to_array<SyscallNumber>({
#include "syscall_numbers.inc"
});

// Each row has any number of calls, and then their parameters as tracepoints name them. A star
// marks a pointer, and what follows it is the struct that it points to.
constexpr auto kSyscallParameters = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"read write", "fd buf* count"},
    {"pread64 pwrite64", "fd buf* count pos"},
    {"readv writev", "fd vec*iovec vlen"},
    {"open", "filename* flags mode"},
    {"openat", "dfd filename* flags mode"},
    {"openat2", "dfd filename* how*open_how usize"},
    {"creat mkdir chmod access", "pathname* mode"},
    {"mkdirat fchmodat faccessat faccessat2 mknodat", "dfd pathname* mode flags"},
    {"close fsync fdatasync fchdir syncfs dup", "fd"},
    {"dup2 dup3", "oldfd newfd flags"},
    {"stat lstat statfs", "filename* statbuf*"},
    {"newfstatat", "dfd filename* statbuf* flag"},
    {"statx", "dfd filename* flags mask buffer*"},
    {"unlink rmdir chdir chroot", "pathname*"},
    {"unlinkat", "dfd pathname* flag"},
    {"rename link symlink", "oldname* newname*"},
    {"renameat renameat2 linkat", "olddfd oldname* newdfd newname* flags"},
    {"symlinkat", "oldname* newdfd newname*"},
    {"readlinkat", "dfd pathname* buf* bufsiz"},
    {"chown lchown", "filename* user group"},
    {"fchownat", "dfd filename* user group flag"},
    {"truncate", "path* length"},
    {"getdents64", "fd dirent* count"},
    {"ioctl fcntl", "fd cmd arg*"},
    {"mount", "dev_name* dir_name* type* flags data*"},
    {"umount2", "name* flags"},
    {"execve", "filename* argv* envp*"},
    {"execveat", "dfd filename* argv* envp* flags"},
    {"exit exit_group", "error_code"},
    {"kill tkill", "pid sig"},
    {"tgkill", "tgid pid sig"},
    {"ptrace", "request pid addr data"},
    {"prctl", "option arg2* arg3 arg4 arg5"},
    {"setuid", "uid"},
    {"setgid", "gid"},
    {"setns", "fd flags"},
    {"unshare", "unshare_flags"},
    {"mmap", "addr len prot flags fd off"},
    {"mprotect", "start len prot"},
    {"munmap", "addr len"},
    {"memfd_create", "uname* flags"},
    {"init_module", "umod* len uargs*"},
    {"finit_module", "fd uargs* flags"},
    {"bpf", "cmd uattr*bpf_attr size"},
    {"socket", "family type protocol"},
    {"connect", "fd uservaddr*sockaddr_in addrlen"},
    {"bind", "fd umyaddr*sockaddr_in addrlen"},
    {"listen", "fd backlog"},
    {"accept accept4", "fd upeer_sockaddr*sockaddr_in upeer_addrlen* flags"},
    {"sendto", "fd buff* len flags addr*sockaddr_in addr_len"},
    {"recvfrom", "fd ubuf* size flags addr*sockaddr_in addr_len*"},
    {"sendmsg recvmsg", "fd msg*user_msghdr flags"},
    {"setsockopt getsockopt", "fd level optname optval* optlen"},
    {"shutdown", "fd how"},
});

struct SyscallParameter {
  std::string_view name;
  bool may_point = true;
  std::string_view pointee;
};

std::vector<SyscallParameter> parameters_of(std::string_view syscall) {
  std::vector<SyscallParameter> parameters;
  for (const auto& [names, list] : kSyscallParameters) {
    if (std::ranges::count(split(names, ' '), syscall) == 0) continue;
    for (const std::string_view word : split(list, ' ')) {
      const std::size_t star = std::min(word.find('*'), word.size());
      parameters.push_back({word.substr(0, star), star != word.size(),
                            word.substr(std::min(star + 1, word.size()))});
    }
    return parameters;
  }
  parameters.resize(Syscall{}.arguments.size());
  return parameters;
}

std::size_t choose_parameter(const std::vector<SyscallParameter>& parameters, const Json& value,
                             std::size_t next) {
  if (value.name.empty()) {
    const bool points = value.kind != Json::Kind::kNumber && value.kind != Json::Kind::kNull;
    while (next < parameters.size() && points && !parameters[next].may_point) ++next;
    if (next == parameters.size()) fail("it has no parameter left for {}", value.describe());
    return next;
  }
  const auto found = std::ranges::find(parameters, value.name, &SyscallParameter::name);
  if (found != parameters.end()) return found - parameters.begin();
  std::vector<std::string> names;
  for (const SyscallParameter& each : parameters) {
    if (!each.name.empty()) names.emplace_back(each.name);
  }
  if (names.empty()) fail("its parameters' names are not known, so give its values in order");
  fail("it has no parameter {}; it has: {}", value.name, list_some(names));
}

}  // namespace

std::span<const SyscallNumber> list_syscalls() { return kSyscallNumbers; }

void check_syscall_name(std::string_view name) {
  if (std::ranges::count(kSyscallNumbers, name, &SyscallNumber::name) == 0)
    fail("there is no system call {}", name);
}

Syscall make_syscall(World& world, std::string_view name, std::span<const Json> values,
                     std::uint64_t result) {
  check_syscall_name(name);
  Syscall call{.name = std::string(name),
               .number = std::ranges::find(kSyscallNumbers, name, &SyscallNumber::name)->number,
               .result = result};
  const std::vector<SyscallParameter> parameters = parameters_of(name);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name.ends_with("dfd")) call.arguments.at(i) = std::int64_t{AT_FDCWD};
  }
  std::size_t next = 0;
  for (const Json& value : values) {
    with_context(std::string(name), [&] {
      next = choose_parameter(parameters, value, next);
      const std::string_view pointee = parameters[next].pointee;
      call.arguments.at(next++) = value.kind == Json::Kind::kObject && !pointee.empty()
                                      ? world.part<UserMemory>().add(encode_for_user(
                                            world, value, world.objects.find_type(pointee)))
                                      : make_word(world, value, std::nullopt, true);
    });
  }
  return call;
}

std::optional<SyscallSide> side_of(const ProgramKind& kind, std::string_view syscall) {
  using enum SyscallSide;
  std::string_view target = file_name(kind.target);
  if (kind.type == ProgramType::kTracepoint || kind.hook == Hook::kRawTracepoint ||
      kind.attach_type == AttachType::kTraceRawTp) {
    // Tracepoints go by the names of the kernel's functions, of which a few are newer.
    const bool is_entry = target.starts_with("sys_enter");
    if (!is_entry && !target.starts_with("sys_exit")) return std::nullopt;
    target.remove_prefix(std::string_view(is_entry ? "sys_enter" : "sys_exit").size());
    const std::string_view name = syscall == "umount2" ? "umount" : syscall;
    const std::string_view before = target.substr(0, target.size() - name.size());
    if (!target.empty() && (!target.ends_with(name) || (before != "_" && before != "_new")))
      return std::nullopt;
    return is_entry ? kEntry : kExit;
  }
  if (kind.hook != Hook::kKsyscall && kind.hook != Hook::kKretsyscall) {
    if (kind.hook == Hook::kNone ||
        (!target.starts_with("__x64_sys_") && !target.starts_with("__arm64_sys_")))
      return std::nullopt;
    target.remove_prefix(target.find("_sys_") + 5);
  }
  if (target != syscall) return std::nullopt;
  return kind.hook == Hook::kKretprobe || kind.hook == Hook::kKretsyscall ||
                 kind.hook == Hook::kKretprobeMulti ||
                 kind.attach_type == AttachType::kTraceFexit ||
                 kind.attach_type == AttachType::kTraceFexitMulti
             ? kExit
             : kEntry;
}

}  // namespace skep::ukernel
