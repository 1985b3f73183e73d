#include "profiler/sample/perf_events.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "profiler/arch/thread_registers.h"
#include "profiler/cursor.h"
#include "sys/host_kernel.h"
#include "sys/perf_event.h"

namespace skep::profiler {
namespace {

std::optional<std::uint64_t> read_setting(std::string_view name) {
  return parse_unsigned(read_short_text(fmt::format("/proc/sys/kernel/perf_event_{}", name)));
}

std::uint32_t read_stack_limit() {
  return read_setting("max_stack").value_or(PERF_MAX_STACK_DEPTH);
}

std::uint64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// A prime, so that tasks which are all alike are not all sampled at the same tick.
std::uint64_t count_fine_ticks(std::uint64_t period_ns) {
  constexpr std::uint64_t kShortestNs = 750'000;
  const std::uint64_t most_hz =
      std::max<std::uint64_t>(read_setting("max_sample_rate").value_or(1), 1);
  const std::uint64_t shortest_ns = std::max(kShortestNs, 2'000'000'000 / most_hz);
  for (const std::uint64_t ticks : {1009, 101, 53, 23, 13, 7, 5, 3, 2}) {
    if (period_ns / ticks >= shortest_ns) return ticks;
  }
  return 1;
}

std::string explain_denial(bool is_in_kernel) {
  if (is_in_kernel) return sys::explain_denial({sys::Capability::kPerfmon});
  const std::uint64_t level = read_setting("paranoid").value_or(0);
  return level > 2 ? fmt::format("the sysctl kernel.perf_event_paranoid is {}", level)
                   : "the process is another user's, or a sandbox forbids perf_event_open";
}

[[noreturn]] void report_failure(std::string_view action, bool is_in_kernel = true) {
  const int error = errno;
  refuse("cannot {}: {}", action,
         error == EPERM || error == EACCES ? explain_denial(is_in_kernel) : describe_errno(error));
}

void control(const UniqueFd& event, unsigned long request, std::uint64_t argument,
             std::string_view action) {
  if (ioctl(event.get(), request, argument) != 0) report_failure(action);
}

void control_all(const std::vector<UniqueFd>& events, unsigned long request) {
  for (const UniqueFd& event : events) ioctl(event.get(), request, 0);
}

void tell_of_tasks(perf_event_attr& attributes) {
  attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = 1;
}

}  // namespace

perf_event_attr software_event(std::uint64_t kind, std::uint64_t period) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = kind;
  attributes.sample_period = period;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

PerfEvents::PerfEvents(const SamplerParts& parts)
    : parts_(parts), is_in_kernel_(parts.unwinder.is_in_kernel()), tick_ns_(parts.period_ns) {
  for (const auto& [event, spec] : parts.specs)
    most_kernel_frames_[event] =
        spec.most_kernel_frames == 0 ? read_stack_limit() : spec.most_kernel_frames;
  // A thread that starts between the list and its parent's event is missed, so slow work comes
  // first.
  open_rings();
  const std::vector<Plan> plans = plan_sources();
  const std::vector<int> tasks = list_tasks();
  for (const Plan& plan : plans) {
    if (open_sources(plan, tasks)) continue;
    refuse("cannot open perf events: {} on {} need more than the {} open files of `ulimit -n`",
           count_of(tasks.size(), "thread"), count_of(cpus_.size(), "CPU"), descriptor_limit());
  }
  const std::uint64_t ticks = count_fine_ticks(parts.period_ns);
  if (!parts.has_on_cpu() || !parts.scope.is_family() || ticks == 1) return;
  // Rounded up, so that the last tick completes the period.
  fine_tick_ns_ = (parts.period_ns + ticks - 1) / ticks;
  Plan fine = plan_clock(fine_tick_ns_, fine_clocks_);
  fine.starts_at_once = false;
  if (open_sources(fine, tasks)) return;
  fine_clocks_.clear();
  parts.recorder.suspect(Shortfall::kDescriptors);
}

PerfEvents::Plan PerfEvents::plan_clock(std::uint64_t period_ns, std::vector<UniqueFd>& sources) {
  Plan plan{copying_stacks(software_event(PERF_COUNT_SW_CPU_CLOCK, period_ns)), &sources};
  tell_of_tasks(plan.attributes);
  if (is_in_kernel_) plan.program = &parts_.unwinder.program("on_clock");
  return plan;
}

// The kernel's own events are cheap to see one by one, so the unwinder picks among them by chance.
PerfEvents::Plan PerfEvents::plan_counter(Event event, const EventSpec& spec) {
  const bool sees_each = is_in_kernel_ && spec.kind->perf_type == PERF_TYPE_SOFTWARE;
  Plan plan{copying_stacks(software_event(spec.kind->perf_config, sees_each ? 1 : spec.period)),
            &others_, event};
  plan.attributes.type = spec.kind->perf_type;
  if (is_in_kernel_)
    plan.program = &parts_.unwinder.entry(event, sees_each ? "on_count" : "on_overflow");
  return plan;
}

void PerfEvents::plan_waits(std::vector<Plan>& plans) {
  constexpr std::uint64_t kTickNs = 10'000'000;
  Unwinder& unwinder = parts_.unwinder;
  plans.push_back({software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1), &others_, Event::kOffCpu,
                   &unwinder.program("on_switch")});
  plans.push_back({software_event(PERF_COUNT_SW_DUMMY, 1), &switch_records_});
  plans.back().attributes.context_switch = 1;
  if (unwinder.can_time_waits())
    plans.push_back({software_event(PERF_COUNT_SW_CPU_CLOCK, kTickNs), &wait_clocks_,
                     Event::kOffCpu, &unwinder.program("on_wait_clock"), false});
}

std::vector<PerfEvents::Plan> PerfEvents::plan_sources() {
  std::vector<Plan> plans;
  if (parts_.has_on_cpu()) plans.push_back(plan_clock(parts_.period_ns, clocks_));
  if (parts_.has_waits()) plan_waits(plans);
  for (const auto& [event, spec] : parts_.specs) {
    if (spec.kind->trigger == Trigger::kCounter) plans.push_back(plan_counter(event, spec));
  }
  if (has_probes(parts_.specs) && parts_.scope.is_family()) {
    const LoadedProgram* marker = &parts_.unwinder.program("on_member");
    plans.push_back({software_event(PERF_COUNT_SW_PAGE_FAULTS, 1), &others_, {}, marker});
    // A process that is running already may have no more faults, and we do not know its number.
    if (parts_.scope.kind == Scope::Kind::kProcesses && !is_in_first_pid_namespace())
      plans.push_back({software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1), &others_, {}, marker});
  }
  if (plans.empty()) plans.push_back({software_event(PERF_COUNT_SW_DUMMY, 1), &others_});
  tell_of_tasks(plans.front().attributes);
  return plans;
}

std::vector<int> PerfEvents::list_tasks() {
  const Scope& scope = parts_.scope;
  if (scope.kind == Scope::Kind::kAll) return {-1};
  if (scope.kind == Scope::Kind::kCgroup) {
    cgroup_ = open_for_reading(scope.cgroup);
    return {cgroup_.get()};
  }
  std::vector<int> tasks;
  for (const int pid : scope.pids) std::ranges::copy(list_threads_of(pid), back_inserter(tasks));
  return tasks;
}

// Rings count against `ulimit -l`, beyond what the sysctl kernel.perf_event_mlock_kb grants.
void PerfEvents::open_rings() {
  constexpr std::size_t kSmallestBytes = 16 << 10;
  const bool is_busy = is_busy_run(parts_.specs);
  const std::size_t calm_bytes = is_in_kernel_ ? 512 << 10 : 2 << 20;
  // At an agent's rate, a ring is emptied between any two samples, and two of the largest fit.
  const bool is_slow = is_in_kernel_ && !is_busy && parts_.period_ns >= 25'000'000;
  const std::size_t all_bytes = is_slow ? 4 << 20 : 32 << 20;
  ring_bytes_ =
      std::clamp<std::size_t>(std::bit_floor(all_bytes / possible_cpus()),
                              is_slow ? 128 << 10 : 512 << 10, is_busy ? 4 << 20 : calm_bytes);
  for (std::uint32_t cpu = 0; cpu < possible_cpus();) {
    if (open_ring(cpu++)) continue;
    if (ring_bytes_ == kSmallestBytes)
      refuse("cannot map a perf buffer: the lockable memory of `ulimit -l` is used up");
    cpu = 0;
    cpus_.clear();
    rings_.clear();
    outputs_.clear();
    ring_bytes_ /= 2;
    has_small_rings_ = true;
  }
}

// Empty if the CPU is offline.
UniqueFd PerfEvents::open_output(std::uint32_t cpu, Event event) {
  perf_event_attr attributes =
      software_event(is_in_kernel_ ? PERF_COUNT_SW_BPF_OUTPUT : PERF_COUNT_SW_DUMMY, 1);
  attributes.watermark = 1;
  attributes.wakeup_watermark = ring_bytes_ / 4;
  if (is_in_kernel_) {
    attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
    attributes.exclude_callchain_user = 1;
    attributes.sample_max_stack = parts_.specs.at(event).most_kernel_frames;
  } else {
    attributes.exclude_kernel = 1;
  }
  UniqueFd output =
      sys::open_perf_event(attributes, is_in_kernel_ ? -1 : getpid(), static_cast<int>(cpu));
  if (!output && errno == EOVERFLOW) {
    fail(
        "{} kernel frames are more than the sysctl kernel.perf_event_max_stack allows, which is {}",
        attributes.sample_max_stack, read_stack_limit());
  }
  if (!output && errno != ENODEV) report_failure("open a perf buffer", is_in_kernel_);
  if (!output || !is_in_kernel_) return output;
  const std::uint32_t slot = cpu * bpf::EVENTS + static_cast<std::uint32_t>(event);
  const int status =
      parts_.unwinder.map("outputs").update(bytes_of(slot), bytes_of(output.get()), 0);
  if (status != 0) fail("cannot install a perf buffer: {}", describe_errno(-status));
  return output;
}

// False if there is no room for it.
bool PerfEvents::open_ring(std::uint32_t cpu) {
  for (const auto& [event, spec] : parts_.specs) {
    UniqueFd output = open_output(cpu, event);
    if (!output) continue;
    if (!cpus_.empty() && cpus_.back() == cpu) {
      control(output, PERF_EVENT_IOC_SET_OUTPUT, rings_.back().fd(), "share a perf buffer");
      outputs_.push_back(std::move(output));
      continue;
    }
    if (!ignoring_damage([&] { rings_.emplace_back(std::move(output), ring_bytes_); }))
      return false;
    cpus_.push_back(cpu);
  }
  return true;
}

perf_event_attr PerfEvents::copying_stacks(perf_event_attr attributes) const {
  if (is_in_kernel_) return attributes;
  constexpr std::size_t kMostStackBytes = 60 << 10;  // A record has at most 64 KiB.
  attributes.exclude_kernel = 1;
  attributes.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = kSampledRegisters;
  attributes.sample_stack_user = std::min(kMostStackBytes, ring_bytes_ / 8);
  return attributes;
}

// False if descriptors run short.
bool PerfEvents::open_sources(Plan plan, const std::vector<int>& tasks) {
  perf_event_attr& attributes = plan.attributes;
  attributes.enable_on_exec =
      plan.starts_at_once && parts_.scope.kind == Scope::Kind::kCommand ? 1 : 0;
  const std::uint64_t highest_fd = descriptor_limit() / 8 * 7;  // Files of code need some too.
  attributes.disabled = 1;
  attributes.inherit = parts_.scope.is_family() ? 1 : 0;
  for (const int task : tasks) {
    for (std::size_t i = 0; i < cpus_.size(); ++i) {
      UniqueFd source = sys::open_perf_event(attributes, task, static_cast<int>(cpus_[i]),
                                             cgroup_ ? PERF_FLAG_PID_CGROUP : 0);
      if (!source && errno == ESRCH) break;  // The thread has just ended.
      if (source ? std::cmp_greater(source.get(), highest_fd) : errno == EMFILE) return false;
      if (!source && attributes.type == PERF_TYPE_HARDWARE && errno != EACCES && errno != EPERM)
        fail("event {}: this processor cannot sample it, as is usual in a virtual machine",
             parts_.specs.at(plan.event).name);
      if (!source && errno == ENOENT && cgroup_)
        refuse("cannot open a perf event: {} lacks the perf_event controller", parts_.scope.cgroup);
      if (!source) report_failure("open a perf event", is_in_kernel_);
      control(source, PERF_EVENT_IOC_SET_OUTPUT, rings_[i].fd(), "share a perf buffer");
      if (plan.program != nullptr)
        control(source, PERF_EVENT_IOC_SET_BPF, plan.program->handle(), "attach the unwinder");
      if (std::uint64_t id = 0; !is_in_kernel_ && ioctl(source.get(), PERF_EVENT_IOC_ID, &id) == 0)
        sources_[id] = {plan.event, attributes.sample_period};
      plan.sources->push_back(std::move(source));
    }
  }
  return true;
}

void PerfEvents::start() {
  if (parts_.scope.kind == Scope::Kind::kCommand) return;
  for (const std::vector<UniqueFd>* sources : {&clocks_, &switch_records_, &others_}) {
    for (const UniqueFd& source : *sources)
      control(source, PERF_EVENT_IOC_ENABLE, 0, "start a perf event");
  }
}

void PerfEvents::stop() {
  for (const std::vector<UniqueFd>* sources :
       {&clocks_, &fine_clocks_, &others_, &switch_records_, &wait_clocks_})
    control_all(*sources, PERF_EVENT_IOC_DISABLE);
}

PerfSource PerfEvents::source(std::uint64_t id) const {
  const auto found = sources_.find(id);
  return found == sources_.end() ? PerfSource() : found->second;
}

// A command's threads have clones of one perf context, so at a switch between two of them the
// kernel just swaps pointers. To close an event would end that: it would then stop and start every
// event, clocks' timers included. Other targets gain by closing, since disabled records cost a
// little.
void PerfEvents::thin_waits() {
  parts_.unwinder.map("thins_waits").update(bytes_of(0U), bytes_of(1U), 0);
  control_all(wait_clocks_, PERF_EVENT_IOC_ENABLE);
  control_all(switch_records_, PERF_EVENT_IOC_DISABLE);
  if (parts_.scope.kind != Scope::Kind::kCommand) switch_records_.clear();
}

// Each tells of tasks too, so one starts before the other stops.
void PerfEvents::use_fine_clock(bool is_fine) {
  if (fine_clocks_.empty()) return;
  tick_ns_ = is_fine ? fine_tick_ns_ : parts_.period_ns;
  control_all(is_fine ? fine_clocks_ : clocks_, PERF_EVENT_IOC_ENABLE);
  control_all(is_fine ? clocks_ : fine_clocks_, PERF_EVENT_IOC_DISABLE);
}

}  // namespace skep::profiler
