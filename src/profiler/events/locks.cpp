#include "profiler/events/locks.h"

#include <algorithm>

namespace skep::profiler {
namespace {

// Parts of the names of functions that wait for something other than a lock.
constexpr auto kIdleFunctions = std::to_array<std::string_view>(
    {"pthread_cond_", "pthread_join", "pthread_clockjoin", "pthread_timedjoin", "pthread_barrier_",
     "sem_wait", "sem_timedwait", "sem_clockwait", "Condvar", "thread::park", "Parker::park",
     "atomic_futex", "gomp_barrier_", "gomp_team_barrier_", "runtime.notesleep",
     "runtime.notetsleep"});

// And of runtimes' own locks, which are built on those.
constexpr auto kLockFunctions = std::to_array<std::string_view>(
    {"take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "PyThread_acquire_lock",
     "PyMutex_Lock", "rb_mutex_lock", "do_mutex_lock", "Mutex#", "ObjectMonitor::enter",
     "ObjectMonitor::Enter", "ReentrantLock.lock", "ReentrantReadWriteLock$", "AwareLock::Enter",
     "Monitor.Enter"});

bool has_function(const Location& location, std::span<const std::string_view> parts) {
  return location.kind != kKernel && std::ranges::any_of(location.lines, [&](const Line& line) {
           return std::ranges::any_of(parts, [&](std::string_view part) {
             return line.function.find(part) != std::string::npos;
           });
         });
}

}  // namespace

void drop_idle_waits(Profile& profile) {
  if (!profile.events.contains(Event::kLock)) return;
  profile.rewrite_keys([&](SampleKey key) -> std::optional<SampleKey> {
    if (key.event != Event::kLock) return key;
    const Frames frames = profile.stacks[key.stack];
    const auto has = [&](std::span<const std::string_view> parts) {
      return std::ranges::any_of(frames, [&](std::uint32_t frame) {
        return has_function(profile.locations[frame], parts);
      });
    };
    return has(kIdleFunctions) && !has(kLockFunctions) ? std::nullopt : std::optional(key);
  });
}

void limit_kernel_depth_of_waits(Profile& profile, const EventSpecs& specs) {
  if (!specs.contains(Event::kLock) || !specs.contains(Event::kOffCpu)) return;
  const std::uint32_t more = profile.add_note(kMoreKernelFrames);
  profile.rewrite_stacks([&](Frames& frames, Event event) {
    const std::ptrdiff_t most = specs.at(event).most_kernel_frames;
    const auto user = std::ranges::find_if(frames, [&](std::uint32_t frame) {
      return profile.locations[frame].kind != kKernel && frame != more;
    });
    if (most != 0 && user - frames.begin() > most)
      frames.insert(frames.erase(frames.begin() + most, user), more);
  });
}

}  // namespace skep::profiler
