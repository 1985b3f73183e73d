#include "profiler/sample/thinned_waits.h"

namespace skep::profiler {
namespace {

// A site that is being thinned gives a sample every 2 ms or so.
constexpr std::uint64_t kQuietNs = 100'000'000;

}  // namespace

bool ThinnedWaits::should_begin() {
  return has_been_busy_ && parts_.unwinder.can_time_waits() && !std::exchange(is_thinning_, true);
}

void ThinnedWaits::on_begin(const RawSample& sample, std::uint64_t time_ns) {
  // 5,000 a second cost about a twentieth of a CPU.
  constexpr std::uint64_t kWindowNs = 100'000'000;
  constexpr std::uint64_t kMostInWindow = 500;
  if (std::exchange(window_, time_ns / kWindowNs) != time_ns / kWindowNs) waits_in_window_ = 0;
  has_been_busy_ = has_been_busy_ || ++waits_in_window_ > kMostInWindow;

  const bpf::trace_header& header = sample.trace.header;
  parts_.recorder.begin_wait(sample.tid, {parts_.recorder.add_stack(sample), time_ns,
                                          header.is_lock != 0, std::max(header.weight, 1ULL)});
  if (!has_been_busy_) return;
  Waiter& waiter = waiters_[sample.tid];
  waiter.pid = sample.process.pid;
  waiter.global_tid = header.tid;
  waiter.seen_ns = time_ns;
  std::erase_if(waiter.sites,
                [&](const auto& each) { return each.second.seen_ns + kQuietNs < time_ns; });
  waiter.sites[header.subject] = {std::string(sample.thread_name),
                                  sample.trace,
                                  {sample.kernel_frames.begin(), sample.kernel_frames.end()},
                                  sample.is_kernel_cut,
                                  time_ns};
}

void ThinnedWaits::begin_unsampled(int tid, const Waiter& waiter, const bpf::wait& wait) {
  const auto found = waiter.sites.find(wait.site);
  Process* process = parts_.processes.find(waiter.pid);
  if (wait.stride != 0 || found == waiter.sites.end() || process == nullptr) return;
  const Site& site = found->second;
  const SampleKey key = parts_.recorder.add_stack(
      {*process, tid, site.thread_name, site.trace, site.kernel_frames, site.is_kernel_cut});
  parts_.recorder.begin_wait(tid, {key, wait.since_ns, site.trace.header.is_lock != 0, 0});
}

void ThinnedWaits::on_end(int tid, const bpf::wait_end& end) {
  if (const auto waiter = waiters_.find(tid); waiter != waiters_.end())
    begin_unsampled(tid, waiter->second, end.wait);
  if (end.wait.site == 0) return parts_.recorder.end_wait(tid, end.wait.since_ns);
  parts_.recorder.end_wait_after(tid, end.waited_ns);
}

bpf::wait ThinnedWaits::read_wait(const Waiter& waiter) const {
  bpf::wait wait{};
  parts_.unwinder.map("waits").lookup(bytes_of(waiter.global_tid), mutable_bytes_of(wait));
  return wait;
}

// While waits are thinned, the end of a thread's last may be known only to within a clock's tick.
void ThinnedWaits::on_exit(int tid, std::uint64_t time_ns) {
  if (const auto waiter = waiters_.extract(tid))
    begin_unsampled(tid, waiter.mapped(), read_wait(waiter.mapped()));
  is_thinning_ ? parts_.recorder.end_wait(tid, time_ns) : parts_.recorder.cancel_wait(tid);
}

void ThinnedWaits::look_for_long_waits(std::uint64_t handled_ns) {
  std::erase_if(waiters_, [&](const auto& each) {
    const auto& [tid, waiter] = each;

    if (waiter.seen_ns + kQuietNs > handled_ns) return false;
    const bpf::wait wait = read_wait(waiter);
    if (wait.since_ns > handled_ns) return false;  // Records from before it may be waiting.
    begin_unsampled(tid, waiter, wait);
    return true;
  });
}

void ThinnedWaits::stop() {
  for (const auto& [tid, waiter] : std::exchange(waiters_, {}))
    begin_unsampled(tid, waiter, read_wait(waiter));
}

}  // namespace skep::profiler
