#include "profiler/sample/recorder.h"

#include "base/host.h"

namespace skep::profiler {
namespace {

Labels read_labels(const Trace& trace) {
  Labels labels;
  std::optional<std::string> name;
  for (const TraceFrame& frame : trace.frames()) {
    if (frame.kind != bpf::LABEL_TEXT) continue;
    std::string text(as_text(bytes_in(frame.words)).substr(0, frame.address));
    if (name) labels[*name] = text;
    name = name ? std::nullopt : std::optional(std::move(text));
  }
  return labels;
}

}  // namespace

Recorder::Recorder(ByEvent<bool> events, std::uint64_t period_ns)
    : profile_{.events = time_events(events[0], events[1], period_ns), .period_ns = period_ns},
      since_ns_(clock_ns()) {}

std::uint32_t Recorder::add_thread(const Process& process, int tid, std::string_view name) {
  return profile_.threads.add({process.pid, tid, std::string(name),
                               process.name.empty() ? std::string(name) : process.name,
                               process.executable, process.container});
}

SampleKey Recorder::add_stack(const RawSample& sample) {
  Frames frames;
  for (const std::uint64_t address : sample.kernel_frames) {
    // A caller's address is that after its call, which may be in the next function.
    frames.push_back(profile_.locations.add(
        {.address = address - (frames.empty() ? 0 : 1), .kind = std::string(kKernel)}));
  }
  if (sample.is_kernel_cut) frames.push_back(profile_.add_note("[more kernel frames]"));
  const Frames user = stacks_.build(sample.process, sample.trace);
  frames.insert(frames.end(), user.begin(), user.end());
  if (frames.empty()) frames.push_back(profile_.add_note("[no stack]"));
  return {profile_.stacks.add(frames), add_thread(sample.process, sample.tid, sample.thread_name),
          profile_.labels.add(read_labels(sample.trace)),
          static_cast<Event>(sample.trace.header.event)};
}

void Recorder::count(SampleKey key, std::uint64_t samples) {
  profile_.add(key, {samples, samples * profile_.period_ns}, clock_ns() - since_ns_);
  sampled_ns_ += samples * profile_.period_ns;
}

void Recorder::count_system_time(const Process& process, std::uint64_t samples) {
  const Location kernel{.kind = std::string(kKernel), .lines = {{"[system time]"}}};
  count({profile_.stacks.add({profile_.locations.add(kernel)}),
         add_thread(process, process.pid, process.name), profile_.labels.add({})},
        samples);
}

void Recorder::begin_wait(int tid, SampleKey key, std::uint64_t time_ns) {
  waits_[tid] = {key, time_ns, time_ns};
}

void Recorder::end_wait(int tid, std::uint64_t time_ns) {
  const auto found = waits_.find(tid);
  if (found == waits_.end() || time_ns < found->second.seen_ns) return;
  const Wait wait = waits_.extract(found).mapped();
  if (time_ns > wait.since_ns)
    profile_.add(wait.key, {1, time_ns - wait.since_ns},
                 std::max(wait.since_ns, since_ns_) - since_ns_);
}

Profile Recorder::take() {
  const std::uint64_t now_ns = clock_ns();
  stacks_.finish();
  Profile taken =
      std::exchange(profile_, {.events = profile_.events, .period_ns = profile_.period_ns});
  const std::uint64_t began_ns = std::exchange(since_ns_, now_ns);
  taken.duration_ns = now_ns - began_ns;
  taken.start_ns = clock_ns(CLOCK_REALTIME) - taken.duration_ns;
  for (auto& [tid, wait] : waits_) {
    taken.add(wait.key, {1, now_ns - wait.since_ns}, std::max(wait.since_ns, began_ns) - began_ns);
    wait = {profile_.adopt(taken, wait.key), now_ns, wait.seen_ns};
  }
  return taken;
}

void Recorder::restart() {
  take();
  sampled_ns_ = most_in_tails_ns_ = 0;
}

}  // namespace skep::profiler
