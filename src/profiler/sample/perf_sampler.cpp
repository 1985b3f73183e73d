#include "profiler/sample/perf_sampler.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "base/host.h"

namespace skep::profiler {
namespace {

// A task that ends loses half a sample on average. The fine clock is used while that is more than a
// twentieth of the samples.
constexpr int kForEachEnd = 10;
constexpr int kFineFrom = 3 * kForEachEnd;
constexpr int kMostUnsampled = 8 * kForEachEnd;

}  // namespace

PerfSampler::PerfSampler(SamplerParts parts, PerfRecords::Filter filter)
    : parts_(std::move(parts)), events_(parts_), records_(events_.rings(), std::move(filter)) {}

// The second time is for what was mapped before the events could tell of it.
void PerfSampler::start() {
  prepare_targets();
  before_first_sample();
  events_.start();
  prepare_targets();
}

void PerfSampler::prepare_targets() {
  if (parts_.scope.kind != Scope::Kind::kProcesses) return;
  for (const int pid : parts_.scope.pids) {
    Process& process = parts_.processes.get(pid);
    process.read_maps();
    process.prepare_most();
    if (!parts_.unwinder.is_in_kernel() || is_in_first_pid_namespace()) process.publish(pid);
  }
}

std::uint64_t PerfSampler::advance() {
  constexpr std::uint64_t kBusyNs = 5'000'000;
  constexpr std::uint64_t kCalmNs = 20'000'000;
  // A new thread or runtime goes unnoticed until the next look, which should cost few samples.
  const std::uint64_t calm_ns = std::clamp(2 * parts_.period_ns, kBusyNs, kCalmNs);
  const std::uint64_t now_ns = clock_ns();
  for (const PerfRecord& record : records_.take()) handle(record);
  // What was lost may have told of code that replaces what we know.
  if (std::exchange(has_lost_records_, false)) parts_.processes.doubt_maps();
  if (!is_stopped_) choose_clock();
  return now_ns + (std::exchange(must_keep_up_, false) ? kBusyNs : calm_ns);
}

void PerfSampler::stop() {
  is_stopped_ = true;
  events_.stop();
  advance();
}

void PerfSampler::choose_clock() {
  const bool is_fine = unsampled_ >= (is_fine_ ? 1 : kFineFrom);
  const bool switches = std::exchange(is_fine_, is_fine) != is_fine;
  // A task that was being forked during a switch has missed it.
  if (std::exchange(has_just_switched_, switches) || switches) events_.use_fine_clock(is_fine);
}

void PerfSampler::handle(const PerfRecord& record) {
  const std::uint16_t flags = record.header.misc;
  const int tid = record.origin.tid;
  ByteReader body(record.body);
  switch (record.header.type) {
    case PERF_RECORD_SAMPLE: unsampled_ = std::max(unsampled_ - 1, 0); return on_sample(body);
    case PERF_RECORD_MMAP2: return on_map(body, record.file.get());
    case PERF_RECORD_COMM: return on_name(body, (flags & PERF_RECORD_MISC_COMM_EXEC) != 0);
    case PERF_RECORD_FORK: return on_fork(body);
    case PERF_RECORD_EXIT:
      unsampled_ = std::min(unsampled_ + kForEachEnd, kMostUnsampled);
      parts_.recorder.count_tail(events_.tick_ns());
      return on_end(tid, record.origin.time_ns);
    case PERF_RECORD_LOST: return on_loss(body.read<std::array<std::uint64_t, 2>>()[1]);
    case PERF_RECORD_THROTTLE: return parts_.recorder.suspect(Shortfall::kThrottled);
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
      if ((flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0) parts_.recorder.cancel_wait(tid);
      if ((flags & PERF_RECORD_MISC_SWITCH_OUT) == 0)
        parts_.recorder.end_wait(tid, record.origin.time_ns);
      return;
    default: return;
  }
}

void PerfSampler::on_loss(std::uint64_t records) {
  has_lost_records_ = true;
  parts_.recorder.count_lost(records);
  parts_.recorder.suspect(events_.has_small_rings() ? Shortfall::kLockableMemory
                                                    : Shortfall::kFullBuffer);
  // The end of a wait may be among what was lost.
  if (parts_.has_waits()) parts_.recorder.cancel_all_waits();
}

void PerfSampler::on_map(ByteReader& body, const UniqueFd* file) {
  const auto fields = body.read<MapRecord>();
  Process* process = parts_.processes.find(fields.pid);
  if (process == nullptr) return;
  process->task = fields.tid;
  process->map({{fields.start, fields.start + fields.bytes},
                fields.offset,
                makedev(fields.major, fields.minor),
                fields.inode,
                std::string(as_c_string(body.take(body.remaining())))},
               file != nullptr ? file->get() : -1);
  on_new_code(*process, fields.start);
  keep_up();
}

void PerfSampler::on_name(ByteReader& body, bool is_exec) {
  const auto [pid, tid] = body.read<std::array<std::int32_t, 2>>();
  Process* process = parts_.processes.find(pid);
  if (is_exec && pid != 0) {
    std::string container = process == nullptr ? "" : process->container;
    const std::string cgroups = read_proc(pid, "cgroup");
    process = &parts_.processes.start(pid);
    process->container = cgroups.empty() ? std::move(container) : find_container(cgroups);
  }
  const std::string_view name = as_c_string(body.take(body.remaining()));
  if (process != nullptr && pid == tid) process->name = name;
  on_rename(tid, name, is_exec);
}

void PerfSampler::on_fork(ByteReader& body) {
  const auto [pid, parent, tid, parent_tid] = body.read<std::array<std::int32_t, 4>>();
  if (pid == 0 || parent == 0) return;
  if (pid != parent) {
    const Process& original = parts_.processes.get(parent);
    parts_.processes.start(pid).inherit(original);
  }
  on_start(pid, tid, parent_tid);
}

}  // namespace skep::profiler
