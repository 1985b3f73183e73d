// Merges an interpreter's frames into the native stack.
//
// A trace has the two apart: first the interpreter's frames, and then the native ones. The former
// come in runs, one for each call of the eval loop, or dispatcher. Each run belongs just inside the
// native frame of its dispatcher.
//
// The counts may differ by one, since a sample can find the innermost dispatcher half entered. So a
// complete stack is matched from its root. Where the match is still ambiguous, the stack is marked
// as incomplete.

#include "profiler/sample/stack_builder.h"

#include <algorithm>

#include "base/text.h"
#include "profiler/cursor.h"

namespace skep::profiler {
namespace {

bool is_generated(const Region* region) {
  return region != nullptr && !region->image && !region->mapped.has_file();
}

// Whether the frame at this address needed its runtime's walker.
bool is_runtimes_own(const Process& process, std::uint64_t address) {
  const Image* image = process.runtime_image();
  if (image == nullptr || image->language->stack_walker.empty()) return false;
  const Region* region = process.find_region(address);
  return is_generated(region) || (region != nullptr && region->image.get() == image &&
                                  image->language->heap_walker.empty());
}

bool is_in_unreadable_runtime(const Process& process, const TraceFrame& frame) {
  const Region* region =
      frame.kind == bpf::NATIVE_FRAME ? process.find_region(frame.address) : nullptr;
  return region != nullptr && region->image && region->image->is_unreadable_runtime;
}

Location name_generated(std::string_view name) {
  return {.kind = std::string(kNative), .lines = {{std::string(name)}}};
}

}  // namespace

std::uint32_t StackBuilder::add_generated(const Process& process, std::uint64_t address) {
  auto known = generated_.find(process.pid);
  if (known == generated_.end())
    known = generated_.emplace(process.pid, PerfMap(process.pid, roots_.find(process.task))).first;
  GeneratedCode& code = known->second;
  if (!std::exchange(has_read_names_, true)) code.names.refresh();
  if (const std::string_view name = code.names.find(address); !name.empty())
    return profile_.locations.add(name_generated(name));
  // It stands in until finish(), and must be like no other.
  return code.unnamed[address] = profile_.locations.add(
             {.address = address,
              .kind = std::string(kNative),
              .lines = {{.number = static_cast<std::uint32_t>(process.pid)}}});
}

void StackBuilder::finish() {
  for (auto& [pid, code] : generated_) {
    code.names.refresh();
    for (const auto& [address, location] : code.unnamed) {
      const std::string_view name = code.names.find(address);
      profile_.locations.edit()[location] =
          name.empty() ? Location{.module = profile_.modules.add({}), .kind = std::string(kNative)}
                       : name_generated(name);
    }
  }
  generated_.clear();
}

std::uint32_t StackBuilder::add_native(const Process& process, std::uint64_t address) {
  Location location{.kind = std::string(kNative)};
  Module module;
  const Region* region = process.find_region(address);
  if (is_generated(region)) return add_generated(process, address);
  if (region != nullptr && region->image) {
    module = {region->image->binary->path, region->image->binary, region->image->language};
  } else if (region != nullptr) {
    module.path = region->mapped.path;
    std::optional<Line> line;
    if (process.runtime() != nullptr)
      ignoring_damage([&] {
        line = process.runtime()->symbolize_foreign({module.path, address - region->bias});
      });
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

void StackBuilder::add_source(const Process& process, const TraceFrame& frame, Frames& frames) {
  if (process.runtime() == nullptr) return;
  Location location{.kind = std::string(process.runtime_image()->language->name)};
  if (!ignoring_damage([&] { location.lines = process.runtime()->symbolize(frame); }))
    location.lines = {{fmt::format("[{} code that has gone]", location.kind)}};
  if (!location.lines.empty()) frames.push_back(profile_.locations.add(location));
}

bool StackBuilder::rename_unwalked(const Process& process, std::uint64_t address,
                                   std::uint32_t& frame) {
  Location location{.kind = std::string(process.runtime_image()->language->name)};
  ignoring_damage([&] { location.lines = process.runtime()->symbolize_unwalked(address); });
  if (location.lines.empty()) return false;
  frame = profile_.locations.add(location);
  return true;
}

// Whether a library that switches stacks has called one of its dispatchers.
bool StackBuilder::switches_stacks(const Process& process, const Frames& native) const {
  const std::string_view library = process.runtime_image()->language->stack_switcher;
  bool has_dispatched = false;
  return !library.empty() && std::ranges::any_of(native, [&](std::uint32_t frame) {
    const Location& location = profile_.locations[frame];
    has_dispatched = has_dispatched || location.is_dispatcher;
    return has_dispatched && location.module &&
           file_name(profile_.modules[*location.module].path).find(library) != std::string::npos;
  });
}

Frames StackBuilder::build(Process& process, const Trace& trace) {
  const bpf::trace_header& header = trace.header;
  if (header.is_ending != 0 && trace.has_failed()) return {};
  Frames native;
  std::vector<Frames> runs(1);  // The heap frames of each native one that dispatches.
  bool has_missed_runtime = false;
  bool has_unread_runtime = false;
  std::uint64_t last_address = 0;
  has_read_names_ = false;
  for (const TraceFrame& frame : trace.frames()) {
    if (frame.kind == bpf::GUESSED_CALLER && is_runtimes_own(process, last_address) &&
        !rename_unwalked(process, last_address, native.back()))
      has_missed_runtime = true;
    last_address = frame.address;
    has_unread_runtime = has_unread_runtime || is_in_unreadable_runtime(process, frame);
    if (frame.kind == bpf::NATIVE_FRAME) native.push_back(add_native(process, frame.address));
    if (frame.kind == bpf::COMPILED_FRAME) add_source(process, frame, native);
    if (frame.kind == bpf::HEAP_FRAME) add_source(process, frame, runs.back());
    if (frame.kind == bpf::HEAP_ENTRY && !runs.back().empty()) runs.emplace_back();
  }
  if (runs.back().empty()) runs.pop_back();
  const auto dispatches = [&](std::uint32_t frame) {
    return profile_.locations[frame].is_dispatcher;
  };
  const std::ptrdiff_t dispatchers = std::ranges::count_if(native, dispatches);
  std::string_view failure = explain_outcome(header.outcome);
  // A thread that runs no interpreter has no frames to lose on the heap.
  if (failure.empty() && (dispatchers > 0 || !runs.empty()))
    failure = explain_outcome(header.heap_outcome);
  if (has_missed_runtime || (failure.empty() && header.has_walked_heap == 0 && dispatchers > 0))
    failure = "the runtime was not known yet";
  if (has_unread_runtime) failure = "this build of its runtime is not supported";
  if (process.has_unsupported_runtime()) failure = "its runtime is not supported on this machine";

  // The innermost run may be half entered, so whole stacks are matched from their roots. Any other
  // dispatcher without a run leaves it open where the runs belong.
  std::ptrdiff_t spare = failure.empty() ? dispatchers - std::ssize(runs) : 0;
  if (spare > 1 || (spare == 1 && !runs.empty() && switches_stacks(process, native))) {
    failure = explain_outcome(bpf::UNREADABLE_RUNTIME);
    spare = 0;
  }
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

}  // namespace skep::profiler
