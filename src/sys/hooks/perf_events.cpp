// The hooks that are perf events: samples, tracepoints, and single kprobes and uprobes.

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "linux/syscall_history.h"
#include "sys/hooks/leftovers.h"
#include "sys/hooks/uprobes.h"
#include "sys/host_kernel.h"
#include "sys/perf_event.h"

namespace skep::sys {
namespace {

// Before 5.15, a program stays on an event for as long as that is open.
class EventLink final : public Link {
 public:
  explicit EventLink(UniqueFd event) : event_(std::move(event)) {}
  ~EventLink() override { ioctl(event_.get(), PERF_EVENT_IOC_DISABLE, 0); }

 private:
  UniqueFd event_;
};

std::uint64_t read_number(const std::string& path) {
  const std::optional<std::uint64_t> number = parse_unsigned(read_short_text(path));
  if (!number) fail("{} does not hold a number", path);
  return *number;
}

// `event` is what open_perf_event has just returned.
Probed start_event(const Attaching& job, UniqueFd event, std::uint64_t cookie) {
  if (!event) return {.status = -errno};
  const int raw = event.get();
  uapi::link_create_attr request = job.link_to(raw, AttachType::kPerfEvent);
  request.perf_event.bpf_cookie = cookie;
  const int fd = job.point.legacy ? -EINVAL : create_link(request);
  if (fd < 0 && fd != -EINVAL) return {.status = fd};
  Probed started;
  if (fd >= 0) {
    started.link = job.hold(fd, "");
  } else {
    if (ioctl(raw, PERF_EVENT_IOC_SET_BPF, job.program.handle()) != 0) return {.status = -errno};
    if (cookie != 0) refuse("a cookie takes a perf link, which came in Linux 5.15");
    started.link = std::make_unique<EventLink>(std::move(event));
  }
  if (ioctl(raw, PERF_EVENT_IOC_ENABLE, 0) != 0) return {.status = -errno};
  return started;
}

// A program runs on every CPU, whichever its event was opened for.
UniqueFd open_trace_event(const perf_event_attr& attributes, int pid) {
  return open_perf_event(attributes, pid, pid < 0 ? static_cast<int>(first_allowed_cpu()) : -1);
}

UniqueFd open_tracepoint(const std::string& folder, int pid, bool is_inherited = false) {
  perf_event_attr attributes{};
  attributes.inherit = is_inherited ? 1 : 0;
  attributes.type = PERF_TYPE_TRACEPOINT;
  attributes.config = read_number(folder + "/id");
  return open_trace_event(attributes, pid);
}

std::string need_tracefs(std::string_view user) {
  const std::optional<std::string> root = find_tracefs();
  if (!root) {
    refuse("{} need tracefs, which is not mounted at /sys/kernel/tracing, or cannot be read", user);
  }
  return *root;
}

int write_probe_command(const std::string& root, bool is_in_user_space, const std::string& line) {
  const std::string path = fmt::format("{}/{}probe_events", root, is_in_user_space ? 'u' : 'k');
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return errno == ENOENT ? -EOPNOTSUPP : -errno;
  return write(file.get(), line.data(), line.size()) < 0 ? -errno : 0;
}

std::atomic<std::uint32_t> tracefs_probes_made = 0;

std::string name_tracefs_probe(const LoadedProgram& program, std::uint32_t number) {
  return fmt::format("skep/program_{}_{}", program.id(), number);
}

Probed attach_through_tracefs(const Attaching& job, const Probe& probe, int pid) {
  const std::string root = need_tracefs("legacy probes");
  if (probe.name.find_first_of(" \t\n#") != std::string::npos)
    fail("a legacy probe cannot be put in \"{}\", because of its name", probe.name);
  const std::string event = name_tracefs_probe(job.program, tracefs_probes_made++);
  std::string line = fmt::format("{}:{} {}{}{:#x}", probe.on_return ? 'r' : 'p', event, probe.name,
                                 probe.is_in_user_space ? ':' : '+', probe.offset);
  if (probe.semaphore_offset != 0) line += fmt::format("({:#x})", probe.semaphore_offset);
  auto recorded = std::make_unique<RecordedLink>(Residue{.way = Residue::Way::kProbe,
                                                         .detail = probe.is_in_user_space ? 1U : 0U,
                                                         .path = event,
                                                         .label = "a probe in " + probe.name});
  if (const int status = write_probe_command(root, probe.is_in_user_space, line); status != 0)
    return {.status = status};
  recorded->took_hold();
  auto both = std::make_unique<LinkGroup>();
  both->add(std::move(recorded));
  const std::string folder = fmt::format("{}/events/{}", root, event);
  Probed started = start_event(job, open_tracepoint(folder, pid), probe.cookie);
  if (started.link == nullptr) return started;
  both->add(std::move(started.link));
  return {std::move(both)};
}

// Where the last field of a tracepoint's record ends. Its format has "offset:N;\tsize:N;" for each.
std::uint64_t measure_record(const std::string& folder) {
  const Bytes format = read_file(folder + "/format", 1 << 20);
  std::uint64_t offset = 0;
  std::uint64_t end = 0;
  for (const std::string_view part : split(as_text(format), ';')) {
    const std::uint64_t number = parse_unsigned(part.substr(part.find(':') + 1)).value_or(0);
    if (trim(part).starts_with("offset:")) offset = number;
    if (trim(part).starts_with("size:")) end = offset + number;
  }
  return end;
}

std::set<int> list_threads(int pid) {
  std::set<int> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator each(fmt::format("/proc/{}/task", pid), error), end;
       each != end; each.increment(error))
    threads.insert(static_cast<int>(parse_32_bits(each->path().filename().native())));
  if (threads.empty()) fail("there is no process {}", pid);
  return threads;
}

// `place` is a thread and -1, or -1 and a CPU.
void add_clock(const Attaching& job, int thread, int cpu, LinkGroup& clocks) {
  const std::uint32_t frequency = job.point.samples_per_second;
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.freq = 1;
  attributes.sample_freq = frequency;
  attributes.disabled = 1;
  attributes.inherit = thread >= 0 ? 1 : 0;
  Probed started = start_event(job, open_perf_event(attributes, thread, cpu), job.point.cookie);
  if (started.link != nullptr) return clocks.add(std::move(started.link));
  if (started.status == -ENODEV || started.status == -ESRCH)
    return;  // It is offline, or has ended.
  const std::string limit = "/proc/sys/kernel/perf_event_max_sample_rate";
  if (started.status == -EINVAL && frequency > read_number(limit))
    refuse("cannot sample at {} Hz: {} allows {}", frequency, limit, read_number(limit));
  job.refuse_for(fmt::format("the CPU clock at {} Hz", frequency), started.status);
}

// A new thread inherits its maker's event. One that appears while they are being opened may have or
// may not, so that it would be sampled twice or never, and we start again.
std::unique_ptr<Link> attach_to_threads(const Attaching& job) {
  constexpr int kMostTries = 8;
  for (int tries = 1;; ++tries) {
    auto clocks = std::make_unique<LinkGroup>();
    const std::set<int> threads = list_threads(job.point.pid);
    for (const int thread : threads) add_clock(job, thread, -1, *clocks);
    if (clocks->empty()) fail("process {} has ended", job.point.pid);
    if (tries == kMostTries || std::ranges::includes(threads, list_threads(job.point.pid)))
      return clocks;
  }
}

std::unique_ptr<Link> attach_to_given_event(const Attaching& job) {
  const int event = job.point.perf_event;
  Probed started = start_event(job, UniqueFd(fcntl(event, F_DUPFD_CLOEXEC, 0)), job.point.cookie);
  if (started.status == -EBADF || started.status == -ENOTTY)
    fail("descriptor {} is not a perf event", event);
  if (started.status == -EEXIST) refuse("the perf event already has a program");
  if (started.link == nullptr) job.refuse_for("the perf event", started.status);
  return std::move(started.link);
}

}  // namespace

Probed attach_probe(const Attaching& job, const Probe& probe) {
  constexpr unsigned kSemaphoreShift = 32;
  const int pid = probe.is_in_user_space ? job.point.pid : -1;
  const std::string type_file =
      fmt::format("/sys/bus/event_source/devices/{}probe/type", probe.is_in_user_space ? 'u' : 'k');
  if (job.point.legacy || !file_exists(type_file)) return attach_through_tracefs(job, probe, pid);
  perf_event_attr attributes{};
  attributes.type = read_number(type_file);
  attributes.config = probe.semaphore_offset << kSemaphoreShift | (probe.on_return ? 1 : 0);
  attributes.config1 = address_of(probe.name.c_str());
  attributes.config2 = probe.offset;
  return start_event(job, open_trace_event(attributes, pid), probe.cookie);
}

// An inherited event makes the kernel put the uprobe in each child too. One of the uprobe PMU
// cannot be inherited, since the child's would read the file's path from the child's memory.
std::unique_ptr<Link> attach_to_family(LoadedProgram& program, const std::string& target, int pid) {
  const std::string root = need_tracefs("inherited uprobes");
  const std::uint32_t first = tracefs_probes_made;
  auto links = std::make_unique<LinkGroup>();
  links->add(program.attach({.target = target, .pid = pid, .legacy = true}));
  for (std::uint32_t number = first; number != tracefs_probes_made; ++number) {
    const std::string folder =
        fmt::format("{}/events/{}", root, name_tracefs_probe(program, number));
    if (!file_exists(folder)) continue;  // Another thread has made it, for another program.
    for (const int thread : list_threads(pid)) {
      if (UniqueFd event = open_tracepoint(folder, thread, true))
        links->add(std::make_unique<EventLink>(std::move(event)));
    }
  }
  return links;
}

int remove_probe_event(const std::string& event, bool is_in_user_space) {
  const std::optional<std::string> root = find_tracefs();
  return root ? write_probe_command(*root, is_in_user_space, "-:" + event) : -EPERM;
}

Probe parse_probe(std::string_view text, bool on_return) {
  const std::size_t plus = text.rfind('+');
  const std::optional<std::uint64_t> offset =
      plus == std::string_view::npos ? std::nullopt : parse_unsigned(text.substr(plus + 1));
  if (on_return && offset.value_or(0) != 0)
    fail("a return probe goes at the start of a function, not at {}", text);
  return {.on_return = on_return,
          .name = std::string(offset ? text.substr(0, plus) : text),
          .offset = offset.value_or(0)};
}

std::vector<std::uint64_t> list_cookies(const AttachPoint& point, std::size_t count) {
  return point.cookies.empty() ? std::vector(count, point.cookie) : point.cookies;
}

// A kernel that knows the program for a multi-probe's gives it other versions of two helpers, which
// would read the wrong memory on a single probe.
bool suits_single_probes(const Attaching& job) {
  const AttachType type = job.kind().attach_type;
  if (type == AttachType::kTraceKprobeSession || type == AttachType::kTraceUprobeSession)
    return false;
  return static_cast<std::uint32_t>(type) >= count_attach_types(running_kernel()) ||
         std::ranges::none_of(job.program.program().code, [](Instruction instruction) {
           const auto id = static_cast<HelperId>(instruction.imm);
           return instruction.is_call(CallKind::kHelper) &&
                  (id == helper_id("get_func_ip") || id == helper_id("get_attach_cookie"));
         });
}

std::unique_ptr<Link> attach_to_clock(const Attaching& job) {
  if (job.point.perf_event >= 0) return attach_to_given_event(job);
  if (job.point.pid > 0) return attach_to_threads(job);
  auto clocks = std::make_unique<LinkGroup>();
  for (std::uint32_t cpu = 0; cpu < possible_cpus(); ++cpu)
    add_clock(job, -1, static_cast<int>(cpu), *clocks);
  return clocks;
}

std::unique_ptr<Link> attach_to_tracepoint(const Attaching& job) {
  const std::string& name = job.target();
  std::string event(name);
  std::ranges::replace(event, ':', '/');
  if (std::ranges::count(event, '/') != 1 || event.find("..") != std::string::npos)
    fail("a tracepoint is named as CATEGORY/EVENT, not \"{}\"", name);
  const std::string folder = fmt::format("{}/events/{}", need_tracefs("tracepoints"), event);
  if (!file_exists(folder + "/id")) refuse("this kernel has no tracepoint {}", name);
  UniqueFd opened = open_tracepoint(folder, -1);
  if (!opened) job.refuse_for(name, -errno);
  Probed started = start_event(job, std::move(opened), job.point.cookie);
  if (started.status == -EACCES) {
    refuse(
        "cannot attach to {}: it reads past the end of the tracepoint's record, which is {} bytes",
        name, measure_record(folder));
  }
  if (started.status == -EINVAL && (job.kind().flags & program_flag::kSleepable) != 0)
    refuse("a program cannot sleep in {}", name);
  if (started.link == nullptr) job.refuse_for(name, started.status);
  return std::move(started.link);
}

}  // namespace skep::sys
