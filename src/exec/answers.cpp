// The supervisor's reply to each call that the filter catches.

#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/host.h"
#include "exec/perf_events.h"
#include "exec/polls.h"
#include "exec/supervisor.h"
#include "exec/transfer.h"
#include "ukernel/syscalls/attachments.h"
#include "ukernel/syscalls/process.h"

namespace skep::exec {
namespace {

constexpr std::uint32_t kAllBits = ~0U;

// What is quick, gives no descriptor, and does not depend on whether another was just closed.
bool is_for_one_element(std::uint32_t command) {
  using enum uapi::bpf_cmd;
  return command == BPF_MAP_LOOKUP_ELEM || command == BPF_MAP_UPDATE_ELEM ||
         command == BPF_MAP_DELETE_ELEM || command == BPF_MAP_GET_NEXT_KEY ||
         command == BPF_MAP_LOOKUP_AND_DELETE_ELEM;
}

bool changes_attachments(std::uint32_t command) {
  using enum uapi::bpf_cmd;
  return command == BPF_LINK_CREATE || command == BPF_LINK_UPDATE || command == BPF_LINK_DETACH ||
         command == BPF_RAW_TRACEPOINT_OPEN || command == BPF_PROG_ATTACH ||
         command == BPF_PROG_DETACH;
}

// Our maps count against no limit, so any that is asked for is granted.
Reply raise_memory_limit(Call& call) {
  if (call.arguments[2] == 0) return std::nullopt;
  rlimit old{};
  prlimit(call.thread, RLIMIT_MEMLOCK, nullptr, &old);
  return call.arguments[3] == 0 ? 0 : call.give(call.arguments[3], bytes_of(old));
}

Reply claim_capabilities(Call& call) {
  __user_cap_header_struct header{};
  if (call.arguments[1] == 0 || !call.read(call.arguments[0], mutable_bytes_of(header)) ||
      header.version != _LINUX_CAPABILITY_VERSION_3)
    return std::nullopt;
  constexpr std::uint32_t kHigh = low_bits(CAP_LAST_CAP + 1 - 32);
  const std::array<__user_cap_data_struct, 2> all{{{kAllBits, kAllBits, 0}, {kHigh, kHigh, 0}}};
  return call.give(call.arguments[1], bytes_of(all));
}

Reply name_kernel(Call& call, const std::string& release) {
  utsname names{};
  uname(&names);
  *fmt::format_to_n(&names.release[0], sizeof names.release - 1, "{}", release).out = 0;
  *fmt::format_to(&names.version[0], "#1 SMP") = 0;
  return call.give(call.arguments[0], bytes_of(names));
}

}  // namespace

class Supervisor::Caller final : public ukernel::Process {
 public:
  Caller(Supervisor& supervisor, Call& call) : supervisor_(supervisor), call_(call) {}

  int open(const ukernel::OpenFile& file) override {
    return supervisor_.descriptors_.open(call_, file);
  }
  std::optional<ukernel::OpenFile> find(std::uint32_t fd) override {
    return supervisor_.descriptors_.find(call_, static_cast<int>(fd));
  }
  bool has(std::uint32_t fd) override {
    return static_cast<int>(fd) >= 0 && !read_link(call_.path_of(static_cast<int>(fd))).empty();
  }
  int pin(int folder, const std::string& path, const ukernel::OpenFile& file) override {
    return supervisor_.paths_.pin(call_, folder, path, file);
  }
  int find_pin(int folder, const std::string& path, ukernel::OpenFile& file) override {
    return supervisor_.paths_.find_pin(call_, folder, path, file);
  }
  std::string path_of(std::uint32_t fd) override { return call_.path_of(static_cast<int>(fd)); }
  UniqueFd borrow(std::uint32_t fd) override { return call_.borrow(static_cast<int>(fd)); }
  void on_socket_stored(ukernel::UserMap& map, const UniqueFd& socket) override {
    supervisor_.streams_.add(call_, map, socket);
    supervisor_.watch_syscalls_if_needed();
  }
  int open_text(std::string_view contents) override { return call_.give_text(contents); }
  bool has_signal() override { return call_.has_signal(); }
  std::uint32_t cpu() override { return describe_thread(call_.thread).cpu; }

 private:
  Supervisor& supervisor_;
  Call& call_;
};

std::vector<Catch> Supervisor::list_catches(bool has_release) {
  constexpr std::uint32_t kIoctlType = _IOC_TYPEMASK << _IOC_TYPESHIFT;
  std::vector<Catch> catches{
      {SYS_bpf},
      {SYS_perf_event_open},
      {SYS_epoll_create1},
      {SYS_epoll_ctl},
      {SYS_mmap, 3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED},
      {SYS_ioctl, 1, kIoctlType, PERF_EVENT_IOC_ENABLE & kIoctlType},
      {SYS_prlimit64, 1, kAllBits, RLIMIT_MEMLOCK},
      {SYS_setrlimit, 0, kAllBits, RLIMIT_MEMLOCK},
      {SYS_setsockopt, 2, kAllBits, SO_ATTACH_BPF},
      {SYS_setsockopt, 2, kAllBits, SO_DETACH_BPF},
      {SYS_sendto},
      {SYS_sendmsg, 2, kOwnMessageFlag, 0},
      {SYS_recvfrom},
      {SYS_recvmsg},
#ifdef __x86_64__
      {kSpareForWrite},
      {kSpareForWritev},
      {SYS_epoll_create},
      {kSpareForBpf},
      {kSpareForPerf},
#endif
  };
  if (has_release) catches.push_back({SYS_uname});
  std::ranges::copy(Paths::list_catches(), std::back_inserter(catches));
  std::ranges::copy(list_poll_catches(), std::back_inserter(catches));
  return catches;
}

Reply Supervisor::answer(Call& call) noexcept {
  try {
    return dispatch(call);
  } catch (const Error& error) {
    tell_once(error.message());
    return -EIO;
  } catch (const std::exception&) {
    return -ENOMEM;
  }
}

Reply Supervisor::dispatch(Call& call) {
  switch (call.number) {
#ifdef __x86_64__
    case SYS_epoll_create: return call.fd_at(0) > 0 ? readers_.create_set(call, 0) : -EINVAL;
    case kSpareForWrite:
    case kSpareForWritev: return answer_send(call);
    case kSpareForPerf: return answer_perf_open(call);
    case kSpareForBpf:
#endif
    case SYS_bpf: return answer_bpf(call);
    case SYS_perf_event_open: return answer_perf_open(call);
    case SYS_ioctl: return answer_perf_ioctl(call);
    case SYS_mmap: return answer_mmap(call);
    case SYS_setsockopt: return attach_to_socket(call);
    case SYS_sendto:
    case SYS_sendmsg: return answer_send(call);
    case SYS_recvfrom:
    case SYS_recvmsg: return netlink_.answer_receive(call);
    case SYS_epoll_create1: return readers_.create_set(call, call.fd_at(0));
    case SYS_epoll_ctl: {
      const std::optional<ukernel::OpenFile> file = descriptors_.find(call, call.fd_at(2));
      if (file) last_set_up_ns_ = clock_ns();
      return file ? Reply(readers_.control(call, *file)) : std::nullopt;
    }
    case SYS_prlimit64: return raise_memory_limit(call);
    case SYS_capget: return claim_capabilities(call);
    case SYS_uname: return name_kernel(call, *release());
    case SYS_setrlimit:
    case SYS_capset:
    case SYS_geteuid: return 0;
    default:
      return is_poll(call.number) ? answer_poll(call, descriptors_, readers_) : paths_.answer(call);
  }
}

Reply Supervisor::answer_bpf(Call& call) {
  using enum uapi::bpf_cmd;
  const auto command = static_cast<std::uint32_t>(call.arguments[0]);
  Caller caller(*this, call);
  const auto serve = [&] {
    return syscalls_.answer(command, call.arguments[1], call.arguments[2], call, &caller);
  };
  if (is_for_one_element(command)) {
    constexpr std::size_t kFramesBytes = 1024;
    std::array<std::uint8_t, kFramesBytes> frames{};
    call.read_ahead(call.arguments[1], frames);
    return serve();
  }
  if (call.listener < 0) return std::nullopt;

  auto turn = take_turn();
  const bool sets_up = changes_attachments(command) || command == BPF_PROG_LOAD ||
                       command == BPF_MAP_CREATE || command == BPF_BTF_LOAD;
  sweep(!sets_up && command != BPF_PROG_TEST_RUN);
  if (command == BPF_MAP_FREEZE || command == BPF_PROG_LOAD) descriptors_.look_at_mappings(call);
  if (command == BPF_PROG_TEST_RUN && !has_begun_events_) hooks_.make_current(call.thread);
  calls_setting_up_ += sets_up ? 1 : 0;
  const int result = serve();
  if (sets_up) last_set_up_ns_ = clock_ns();
  calls_setting_up_ -= sets_up ? 1 : 0;
  if (command == BPF_PROG_TEST_RUN) after_run();
  turn = {};
  if (changes_attachments(command) && result >= 0) note_attachments();
  return result;
}

// If we have no objection, Linux maps the memfd.
Reply Supervisor::answer_mmap(Call& call) {
  const std::optional<ukernel::OpenFile> file = descriptors_.find(call, call.fd_at(4));
  if (!file) return std::nullopt;
  const PageRequest request{.offset = call.arguments[5],
                            .bytes = round_up(call.arguments[1], page_bytes()),
                            .writable = (call.arguments[2] & PROT_WRITE) != 0};
  int status = -ENODEV;
  if (const auto* event = std::get_if<std::shared_ptr<ukernel::PerfEvent>>(&file->object)) {
    status = dynamic_cast<Event&>(**event).prepare_mapping(request.offset, request.bytes,
                                                           request.writable);
  } else if (const auto* map = std::get_if<std::shared_ptr<ukernel::UserMap>>(&file->object)) {
    status = check_mapping(*file, request.writable);
    if (status == 0) status = (*map)->check_pages(request);
    if (status == 0 && !file->may_write) {
      tell_lack("mapping a read-only descriptor");
      status = -EACCES;
    }
  }
  return status == 0 ? std::nullopt : Reply(status);
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
Reply Supervisor::answer_perf_open(Call& call) {
  perf_event_attr given{};
  if (!call.read(call.arguments[0], mutable_bytes_of(given).first(PERF_ATTR_SIZE_VER1)))
    return -EFAULT;
  if (call.fd_at(2) >= static_cast<int>(possible_cpus())) return -EINVAL;
  if (call.fd_at(1) != 0 && call.fd_at(1) != -1 && !ukernel::has_process(call.fd_at(1)) &&
      (call.arguments[4] & PERF_FLAG_PID_CGROUP) == 0)
    return -ESRCH;
  const auto event = std::make_shared<Event>(given);
  if (call.fd_at(2) >= 0) event->cpu = call.fd_at(2);
  const bool is_on_return = (given.config & 1) != 0;
  if (given.type == PERF_TYPE_TRACEPOINT) {
    const std::optional<ProgramKind> hook = files_.find_tracepoint(given.config);
    if (!hook) return -ENOENT;
    event->hook = *hook;
  } else if (given.type == kKprobeSource || given.type == kUprobeSource) {
    const std::string name = call.read_path(given.config1);
    const bool is_kernels = given.type == kKprobeSource;
    if (!(is_kernels ? files_.has_function(name) : access(name.c_str(), F_OK) == 0)) return -ENOENT;
    constexpr std::array kHooks{Hook::kUprobe, Hook::kUretprobe, Hook::kKprobe, Hook::kKretprobe};
    event->hook = {.type = ProgramType::kKprobe,
                   .hook = kHooks.at((is_kernels ? 2 : 0) + (is_on_return ? 1 : 0)),
                   .target = name};
    event->offset = given.config2;
  } else if (given.type == PERF_TYPE_SOFTWARE) {
    event->hook = {.type = ProgramType::kPerfEvent, .hook = Hook::kPerfEvent};
  } else {
    tell_lack("hardware counters");
    return -ENOENT;
  }
  if (event->is_for_output && (given.sample_type & ~PERF_SAMPLE_TIME) != PERF_SAMPLE_RAW) {
    tell_lack("perf samples with more than a time and raw data");
    return -EINVAL;
  }
  last_set_up_ns_ = clock_ns();
  return descriptors_.open(call, {event}, event->memfd());
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

Reply Supervisor::answer_perf_ioctl(Call& call) {
  const auto event = std::static_pointer_cast<Event>(
      descriptors_.find_object<ukernel::PerfEvent>(call, call.fd_at(0)));
  if (event == nullptr) return std::nullopt;
  switch (static_cast<std::uint32_t>(call.arguments[1])) {
    case PERF_EVENT_IOC_ENABLE: event->is_enabled = true; return 0;
    case PERF_EVENT_IOC_DISABLE: event->is_enabled = false; return 0;
    case PERF_EVENT_IOC_PAUSE_OUTPUT: event->is_paused = call.arguments[2] != 0; return 0;
    case PERF_EVENT_IOC_RESET: return 0;
    case PERF_EVENT_IOC_SET_BPF: {
      auto program = descriptors_.find_object<ukernel::UserProgram>(call, call.fd_at(2));
      if (program == nullptr) return -EBADF;
      if (program->program().kind.type != event->hook.type) return -EINVAL;
      hooks_.attach(std::move(program), event);
      note_attachments();
      return 0;
    }
    default: tell_lack(fmt::format("the perf ioctl {:#x}", call.arguments[1])); return -ENOTTY;
  }
}

Reply Supervisor::answer_send(Call& call) {
  const bool is_diverted = call.number == kSpareForWrite || call.number == kSpareForWritev;
  if (!is_diverted && !streams_.governs(call, call.fd_at(0))) return netlink_.answer_send(call);
  const auto turn = take_turn();
  return streams_.answer_send(call);
}

Reply Supervisor::attach_to_socket(Call& call) {
  int fd = -1;
  if (call.fd_at(1) != SOL_SOCKET) return std::nullopt;
  const std::uint64_t socket = call.inode_of(call.fd_at(0));
  std::shared_ptr<ukernel::UserProgram> program;
  if (call.fd_at(2) == SO_ATTACH_BPF) {
    if (!call.read(call.arguments[3], mutable_bytes_of(fd))) return -EFAULT;
    program = descriptors_.find_object<ukernel::UserProgram>(call, fd);
    if (program == nullptr || program->program().kind.type != ProgramType::kSocketFilter)
      return -EINVAL;
  }
  // Linux may have a classic filter to take off.
  if (!hooks_.set_socket_filter(socket, std::move(program))) return std::nullopt;
  note_attachments();
  return 0;
}

}  // namespace skep::exec
