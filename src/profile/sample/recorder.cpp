#include "profile/sample/recorder.h"

#include <algorithm>

#include "base/host.h"
#include "profile/cursor.h"

namespace skep::profile {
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
    : profile_{.has = events, .period_ns = period_ns}, since_ns_(clock_ns()) {}

std::uint32_t Recorder::add_native(const Process& process, std::uint64_t address) {
  Location location{.kind = std::string(kNative)};
  Module module;
  const Region* region = process.find_region(address);
  if (region != nullptr && region->image) {
    module = {region->image->binary->path, region->image->binary, region->image->language};
  } else if (region != nullptr && region->mapped.has_file()) {
    module.path = region->mapped.path;
    std::optional<Line> line;
    if (process.runtime() != nullptr)
      ignoring_damage(
          [&] { line = process.runtime()->name_foreign({module.path, address - region->bias}); });
    if (line)
      return profile_.locations.add(
          {.kind = std::string(process.runtime_image()->language->name), .lines = {*line}});
  }
  if (!module.path.empty()) location.address = address - region->bias;
  location.is_dispatcher = module.binary && region->image.get() == process.runtime_image() &&
                           process.runtime()->is_dispatcher(location.address);
  location.module = profile_.modules.add(module);
  return profile_.locations.add(location);
}

void Recorder::add_source(const Process& process, const TraceFrame& frame, Frames& frames) {
  if (process.runtime() == nullptr) return;
  Location location{.kind = std::string(process.runtime_image()->language->name)};
  if (!ignoring_damage([&] { location.lines = process.runtime()->name(frame); }))
    location.lines = {{fmt::format("[{} code that has gone]", location.kind)}};
  if (!location.lines.empty()) frames.push_back(profile_.locations.add(location));
}

Frames Recorder::walk_user(const Sighting& sighting) {
  const bpf::trace_header& header = sighting.trace.header;
  if (header.is_ending != 0 && sighting.trace.has_failed()) return {};
  Frames native;
  std::vector<Frames> runs(1);  // The heap frames of each native one that dispatches.
  for (const TraceFrame& frame : sighting.trace.frames()) {
    if (frame.kind == bpf::NATIVE_FRAME)
      native.push_back(add_native(sighting.process, frame.address));
    if (frame.kind == bpf::COMPILED_FRAME) add_source(sighting.process, frame, native);
    if (frame.kind == bpf::HEAP_FRAME) add_source(sighting.process, frame, runs.back());
    if (frame.kind == bpf::HEAP_ENTRY && !runs.back().empty()) runs.emplace_back();
  }
  if (runs.back().empty()) runs.pop_back();
  const auto dispatches = [&](std::uint32_t frame) {
    return profile_.locations[frame].is_dispatcher;
  };
  std::string_view failure = explain_outcome(header.outcome);
  if (failure.empty()) failure = explain_outcome(header.heap_outcome);
  // A sample that came before its runtime was known has no heap frames.
  const bool has_missed_heap =
      header.has_walked_heap == 0 && std::ranges::any_of(native, dispatches);
  if (failure.empty() && has_missed_heap) failure = "the runtime was not known yet";

  // The innermost run may be half entered, so whole stacks are matched from their roots.
  std::ptrdiff_t spare =
      failure.empty() ? std::ranges::count_if(native, dispatches) - std::ssize(runs) : 0;
  Frames frames;
  auto run = runs.begin();
  const auto take_run = [&] {
    frames.insert(frames.end(), run->begin(), run->end());
    ++run;
  };
  for (const std::uint32_t frame : native) {
    if (dispatches(frame)) {
      for (; spare < 0; ++spare) take_run();
      if (spare > 0) {
        --spare;
      } else if (run != runs.end()) {
        take_run();
      }
    }
    frames.push_back(frame);
  }
  // With no native frame to belong to, they are inside a whole stack and outside a cut one.
  const std::ptrdiff_t placed = std::ssize(frames);
  while (run != runs.end()) take_run();
  if (failure.empty()) {
    std::rotate(frames.begin(), frames.begin() + placed, frames.end());
  } else {
    frames.push_back(profile_.add_incomplete(failure));
  }
  return frames;
}

SampleKey Recorder::add_stack(const Sighting& sighting) {
  Frames frames;
  for (const std::uint64_t address : sighting.kernel_frames) {
    // A caller's address is that after its call, which may be in the next function.
    frames.push_back(profile_.locations.add(
        {.address = address - (frames.empty() ? 0 : 1), .kind = std::string(kKernel)}));
  }
  if (sighting.is_kernel_cut) frames.push_back(profile_.add_note("[more kernel frames]"));
  const Frames user = walk_user(sighting);
  frames.insert(frames.end(), user.begin(), user.end());
  if (frames.empty()) frames.push_back(profile_.add_note("[no stack]"));
  const Process& process = sighting.process;
  const Thread thread{process.pid,
                      sighting.tid,
                      std::string(sighting.thread_name),
                      process.name.empty() ? std::string(sighting.thread_name) : process.name,
                      process.executable,
                      process.container};
  return {profile_.stacks.add(frames), profile_.threads.add(thread),
          profile_.labels.add(read_labels(sighting.trace)),
          static_cast<Event>(sighting.trace.header.event)};
}

void Recorder::count(SampleKey key, std::uint64_t samples) {
  profile_.samples[key] += {samples, samples * profile_.period_ns};
}

void Recorder::begin_wait(int tid, SampleKey key, std::uint64_t time_ns) {
  waits_[tid] = {key, time_ns};
}

void Recorder::end_wait(int tid, std::uint64_t time_ns) {
  const auto wait = waits_.extract(tid);
  if (wait && time_ns > wait.mapped().since_ns)
    profile_.samples[wait.mapped().key] += {1, time_ns - wait.mapped().since_ns};
}

Profile Recorder::take() {
  const std::uint64_t now_ns = clock_ns();
  Profile taken = std::exchange(profile_, {.has = profile_.has, .period_ns = profile_.period_ns});
  taken.duration_ns = now_ns - std::exchange(since_ns_, now_ns);
  taken.start_ns = clock_ns(CLOCK_REALTIME) - taken.duration_ns;
  for (auto& [tid, wait] : waits_) {
    taken.samples[wait.key] += {1, now_ns - wait.since_ns};
    wait = {profile_.adopt(taken, wait.key), now_ns};
  }
  return taken;
}

}  // namespace skep::profile
