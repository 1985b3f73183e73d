#include "profiler/sample/recorder.h"

#include "profiler/events/events.h"

namespace skep::profiler {
namespace {

Labels add_labels(Labels labels, const Trace& trace) {
  if (const bpf::span& span = trace.header.span; !all_zero(bytes_of(span.trace_id))) {
    labels[std::string(kTraceIdLabel)] = to_hex(bytes_of(span.trace_id));
    labels[std::string(kSpanIdLabel)] = to_hex(bytes_of(span.span_id));
  }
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

Recorder::Recorder(EventTypes events, std::uint64_t period_ns, std::uint64_t shortest_wait_ns,
                   std::size_t most_moments)
    : profile_{.timeline = Timeline(most_moments),
               .events = std::move(events),
               .period_ns = period_ns},
      since_ns_(clock_ns()),
      shortest_wait_ns_(shortest_wait_ns) {}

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
  if (sample.is_kernel_cut) frames.push_back(profile_.add_note(kMoreKernelFrames));
  const Frames user = stacks_.build(sample.process, sample.trace);
  frames.insert(frames.end(), user.begin(), user.end());
  if (frames.empty()) frames.push_back(profile_.add_note("[no stack]"));
  return {profile_.stacks.add(frames), add_thread(sample.process, sample.tid, sample.thread_name),
          profile_.labels.add(add_labels(pods_.describe(sample.process.container), sample.trace)),
          static_cast<Event>(sample.trace.header.event)};
}

void Recorder::add(SampleKey key, Weight weight, std::uint64_t time_ns) {
  profile_.add(key, weight, std::max(time_ns, since_ns_) - since_ns_);
}

void Recorder::count(SampleKey key, std::uint64_t samples, std::uint64_t time_ns) {
  const bool is_time = key.event == Event::kOnCpu;
  const std::uint64_t period = is_time ? profile_.period_ns : profile_.events.at(key.event).period;
  add(key, {samples, samples * period}, time_ns);
  if (is_time) sampled_ns_ += samples * period;
}

void Recorder::count_system_time(const Process& process, std::uint64_t samples) {
  const Location kernel{.kind = std::string(kKernel), .lines = {{"[system time]"}}};
  count({profile_.stacks.add({profile_.locations.add(kernel)}),
         add_thread(process, process.pid, process.name),
         profile_.labels.add(pods_.describe(process.container))},
        samples);
}

void Recorder::hold(HeldId id, SampleKey key, Weight weight, std::uint64_t time_ns) {
  held_[id] = {key, time_ns, weight};
}

void Recorder::begin_wait(int tid, Wait wait) {
  const auto [known, is_new] = waits_.try_emplace(tid, wait);
  if (known->second.since_ns != wait.since_ns) known->second = wait;
}

void Recorder::add_wait(Wait& wait, std::uint64_t waited_ns) {
  if (waited_ns <= wait.counted_ns || waited_ns < shortest_wait_ns_) return;
  const std::uint64_t stride = waited_ns < bpf::LONG_WAIT_NS ? wait.stride : 1;
  if (stride == 0) return;
  SampleKey key = wait.key;
  for (const Event event : {Event::kOffCpu, Event::kLock}) {
    key.event = event;
    if (profile_.events.contains(event) && (event == Event::kOffCpu || wait.is_lock))
      add(key, {1, (waited_ns - wait.counted_ns) * stride}, wait.since_ns);
  }
  wait.counted_ns = waited_ns;
}

// An end from before the wait began is that of an earlier one.
void Recorder::end_wait(int tid, std::uint64_t time_ns) {
  const auto found = waits_.find(tid);
  if (found != waits_.end() && time_ns >= found->second.since_ns)
    end_wait_after(tid, time_ns - found->second.since_ns);
}

void Recorder::end_wait_after(int tid, std::uint64_t waited_ns) {
  if (const auto wait = waits_.extract(tid)) add_wait(wait.mapped(), waited_ns);
}

Profile Recorder::take() {
  const std::uint64_t now_ns = clock_ns();
  stacks_.finish();
  // A thinned wait that has in fact ended would count many times over.
  for (auto& [tid, wait] : waits_) {
    const std::uint64_t waited_ns = now_ns - wait.since_ns;
    if (wait.stride == 1 || waited_ns >= bpf::LONG_WAIT_NS) add_wait(wait, waited_ns);
  }
  for (const auto& [id, held] : held_) add(held.key, held.weight, held.time_ns);
  Profile taken = std::exchange(profile_, {.timeline = Timeline(profile_.timeline.bound()),
                                           .events = profile_.events,
                                           .period_ns = profile_.period_ns});
  taken.duration_ns = now_ns - std::exchange(since_ns_, now_ns);
  taken.start_ns = clock_ns(CLOCK_REALTIME) - taken.duration_ns;
  for (auto& [tid, wait] : waits_) wait.key = profile_.adopt(taken, wait.key);
  for (auto& [id, held] : held_) held.key = profile_.adopt(taken, held.key);
  return taken;
}

void Recorder::restart() {
  take();
  sampled_ns_ = most_in_tails_ns_ = 0;
}

}  // namespace skep::profiler
