#include "profile/sample/perf_events.h"

#include <sys/ioctl.h>

#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "kernel/host_kernel.h"
#include "kernel/perf_event.h"

namespace skep::profile {
namespace {

std::uint32_t read_stack_limit() {
  return parse_unsigned(read_short_text("/proc/sys/kernel/perf_event_max_stack"))
      .value_or(PERF_MAX_STACK_DEPTH);
}

perf_event_attr software_event(std::uint64_t kind, std::uint64_t period) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = kind;
  attributes.sample_period = period;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

[[noreturn]] void report_failure(std::string_view action) {
  if (errno == EPERM || errno == EACCES)
    refuse("cannot {}: {}", action, kernel::explain_denial({kernel::Capability::kPerfmon}));
  refuse("cannot {}: {}", action, describe_errno(errno));
}

void control(const UniqueFd& event, unsigned long request, std::uint64_t argument,
             std::string_view action) {
  if (ioctl(event.get(), request, argument) != 0) report_failure(action);
}

}  // namespace

PerfEvents::PerfEvents(const SamplerParts& parts)
    : parts_(parts), most_kernel_frames_(parts.most_kernel_frames) {
  for (std::uint32_t& most : most_kernel_frames_) most = most == 0 ? read_stack_limit() : most;
  // A thread that starts between the list and its parent's event is missed, so slow work comes
  // first.
  std::vector<std::uint32_t> cpus;
  for (std::uint32_t cpu = 0; cpu < possible_cpus(); ++cpu) {
    if (open_ring(cpu)) cpus.push_back(cpu);
  }
  for (const Event event : {Event::kOnCpu, Event::kOffCpu}) {
    if (parts.events[static_cast<std::size_t>(event)]) parts.unwinder.entry(event);
  }
  std::vector<int> tasks{parts.scope.pid};
  if (parts.scope.kind == Scope::Kind::kProcess)
    tasks = list_ids(fmt::format("/proc/{}/task", parts.scope.pid));
  if (parts.scope.kind == Scope::Kind::kCgroup) {
    cgroup_ = open_for_reading(parts.scope.cgroup);
    tasks = {cgroup_.get()};
  }
  for (const int task : tasks) {
    for (std::size_t i = 0; i < cpus.size(); ++i) open_sources(task, cpus[i], rings_[i]);
  }
}

bool PerfEvents::open_ring(std::uint32_t cpu) {
  const bool is_busy = parts_.events[bpf::OFF_CPU] || parts_.period_ns < 5'000'000;
  const std::size_t ring_bytes = is_busy ? 4 << 20 : 1 << 20;
  bool has_ring = false;
  for (const std::uint32_t event : {bpf::ON_CPU, bpf::OFF_CPU}) {
    if (!parts_.events[event]) continue;
    perf_event_attr attributes = software_event(PERF_COUNT_SW_BPF_OUTPUT, 1);
    attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
    attributes.exclude_callchain_user = 1;
    attributes.sample_max_stack = parts_.most_kernel_frames[event];
    UniqueFd output = kernel::open_perf_event(attributes, -1, static_cast<int>(cpu));
    if (!output && errno == ENODEV) return false;  // The CPU is offline.
    if (!output && errno == EOVERFLOW) {
      fail(
          "{} kernel frames are more than the sysctl kernel.perf_event_max_stack allows, which is "
          "{}",
          parts_.most_kernel_frames[event], read_stack_limit());
    }
    if (!output) report_failure("open a perf buffer");
    const int fd = output.get();
    if (std::exchange(has_ring, true)) {
      control(output, PERF_EVENT_IOC_SET_OUTPUT, rings_.back().fd(), "share a perf buffer");
      outputs_.push_back(std::move(output));
    } else {
      rings_.emplace_back(std::move(output), ring_bytes);
    }
    const std::uint32_t slot = cpu * bpf::EVENTS + event;
    if (const int status = parts_.unwinder.outputs().update(bytes_of(slot), bytes_of(fd), 0);
        status != 0)
      fail("cannot install a perf buffer: {}", describe_errno(-status));
  }
  return true;
}

void PerfEvents::open_sources(int task, std::uint32_t cpu, const kernel::PerfRing& ring) {
  const Scope::Kind kind = parts_.scope.kind;
  bool tells_of_tasks = true;
  for (const Event event : {Event::kOnCpu, Event::kOffCpu}) {
    if (!parts_.events[static_cast<std::size_t>(event)]) continue;
    perf_event_attr attributes = event == Event::kOnCpu
                                     ? software_event(PERF_COUNT_SW_CPU_CLOCK, parts_.period_ns)
                                     : software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1);
    attributes.disabled = 1;
    attributes.enable_on_exec = kind == Scope::Kind::kCommand ? 1 : 0;
    attributes.inherit = kind == Scope::Kind::kCommand || kind == Scope::Kind::kProcess ? 1 : 0;
    attributes.context_switch = event == Event::kOffCpu ? 1 : 0;
    if (std::exchange(tells_of_tasks, false))
      attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec =
          attributes.task = 1;
    const std::uint32_t program = parts_.unwinder.entry(event).handle();
    UniqueFd source = kernel::open_perf_event(attributes, task, static_cast<int>(cpu),
                                              cgroup_ ? PERF_FLAG_PID_CGROUP : 0);
    if (!source && errno == ESRCH) return;  // The thread has just ended.
    if (!source && errno == ENOENT && cgroup_)
      refuse("cannot open a perf event: {} lacks the perf_event controller", parts_.scope.cgroup);
    if (!source) report_failure("open a perf event");
    control(source, PERF_EVENT_IOC_SET_OUTPUT, ring.fd(), "share a perf buffer");
    control(source, PERF_EVENT_IOC_SET_BPF, program, "attach the unwinder");
    sources_.push_back(std::move(source));
  }
}

void PerfEvents::start() {
  if (parts_.scope.kind == Scope::Kind::kCommand) return;
  for (const UniqueFd& source : sources_)
    control(source, PERF_EVENT_IOC_ENABLE, 0, "start a perf event");
}

void PerfEvents::stop() {
  for (const UniqueFd& source : sources_) ioctl(source.get(), PERF_EVENT_IOC_DISABLE, 0);
}

}  // namespace skep::profile
