#include "profiler/trace/system_call.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "profiler/process/proc_files.h"

namespace skep::profiler {

// "NUMBER ARGUMENT... SP PC", "-1 SP PC" or "running".
std::optional<SystemCall> SystemCall::of_blocked(int tid) {
  const std::string text = read_proc(tid, "syscall");
  const std::vector<std::string_view> fields = split(trim(text), ' ');
  if (fields.size() < 3) return std::nullopt;
  const auto number = [&](std::size_t at) { return parse_unsigned(fields[at]).value_or(0); };
  SystemCall call{.sp = number(fields.size() - 2), .pc = number(fields.size() - 1)};
  if (fields.size() != call.arguments.size() + 3) return call;
  call.number = static_cast<std::int64_t>(number(0));
  for (std::size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i] = number(i + 1);
  return call;
}

bool SystemCall::is_safe_to_stop(int tid) const {
  constexpr std::int64_t kEpollPwait2 = 441;
  switch (number) {
#ifdef SYS_poll  // Newer machines have only these calls' successors.
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
    case SYS_flock:
    case SYS_semop: return true;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait: return static_cast<std::int32_t>(arguments[3]) < 0;
    case kEpollPwait2:
    case SYS_semtimedop: return arguments[3] == 0;
    case SYS_rt_sigtimedwait: return arguments[2] == 0;
    case SYS_read: {
      // A socket or a terminal may have a timeout of its own. An eventfd and its like have no type.
      struct stat file{};
      const auto fd = static_cast<int>(arguments[0]);
      return stat(fmt::format("/proc/{}/fd/{}", tid, fd).c_str(), &file) == 0 &&
             (S_ISFIFO(file.st_mode) || (file.st_mode & S_IFMT) == 0);
    }
    default: return false;
  }
}

}  // namespace skep::profiler
