#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "base/numbered.h"
#include "base/stack_tree.h"

// What was sampled, as plain data. Everything is kept once, so that a longer run of the same code
// takes no more room, but for the times of its samples, which have a bound.
namespace skep::profiler {

struct Binary;
struct Language;

// A profile numbers its other events as it likes, from 2. A run of ours has these numbers.
enum class Event : std::uint8_t { kOnCpu, kOffCpu, kLock, kAlloc, kLive, kFirstOther };

// Units, under pprof's names.
inline constexpr std::string_view kNanoseconds = "nanoseconds";
inline constexpr std::string_view kBytes = "bytes";
inline constexpr std::string_view kCount = "count";

// What the samples of an event measure.
struct EventType {
  std::string name;
  std::string unit;          // Of Weight::value.
  std::uint64_t period = 0;  // How much of the unit passes between samples; 0 if that varies.
  bool operator==(const EventType&) const = default;
};

using EventTypes = std::map<Event, EventType>;

// Time on the CPU, time off it, or both.
EventTypes time_events(bool on_cpu, bool off_cpu, std::uint64_t period_ns);

inline constexpr std::size_t kMostEvents = 16;  // In one run.

template <typename T>
using ByEvent = std::array<T, kMostEvents>;

// Besides these, a location's kind is the name of its language.
inline constexpr std::string_view kNative = "native";
inline constexpr std::string_view kKernel = "kernel";
inline constexpr std::string_view kNote =
    "note";  // No code, but a remark such as why a stack ends.

// A stack that could not be finished has a note at its root: this, the reason, and a bracket.
inline constexpr std::string_view kIncomplete = "[incomplete: ";

// Where both events are shown as one, this ends the stacks that were off the CPU.
inline constexpr std::string_view kBlocked = "[blocked]";

struct Line {
  std::string function;
  std::string file;
  std::uint32_t number = 0;
  std::uint32_t start_line = 0;  // The function's first; 0 if it is not known.
  auto operator<=>(const Line&) const = default;
};

struct Module {
  std::string path;
  std::shared_ptr<const Binary> binary;  // Null if the file could not be opened.
  const Language* runs = nullptr;        // If it is a language's runtime.
  std::string build_id;                  // If it is known only from a stored profile.
  auto operator<=>(const Module&) const = default;
};

struct Location {
  std::uint64_t address = 0;  // As the module's file has it.
  std::optional<std::uint32_t> module;
  std::string kind;
  bool is_dispatcher = false;  // It is where an interpreter runs its frames.
  std::vector<Line> lines;     // Innermost first. Native code has none until it is named.
  auto operator<=>(const Location&) const = default;
};

struct Thread {
  std::int32_t pid = 0;
  std::int32_t tid = 0;
  std::string name;
  std::string process;
  std::string executable;
  std::string container;
  auto operator<=>(const Thread&) const = default;
};

using Labels = std::map<std::string, std::string>;

struct SampleKey {
  std::uint32_t stack = 0;
  std::uint32_t thread = 0;
  std::uint32_t labels = 0;
  Event event = Event::kOnCpu;
  auto operator<=>(const SampleKey&) const = default;
};

struct Weight {
  std::uint64_t count = 0;  // Of samples.
  std::uint64_t value = 0;  // What they stand for, in their event's unit.

  void operator+=(Weight more) {
    count += more.count;
    value += more.value;
  }
};

// When samples were taken. At its bound it halves its resolution, and merges the equal samples
// that then fall together, so no weight is lost.
class Timeline {
 public:
  struct Moment {
    SampleKey key;
    std::uint64_t time_ns = 0;  // Since the profile's start. A wait has that of its beginning.
    Weight weight;
  };

  static constexpr std::size_t kUsualBound = 1 << 20;  // 40 MB.

  // With a bound of 0 it keeps nothing.
  explicit Timeline(std::size_t bound) : bound_(bound) {}
  Timeline() = default;

  void add(const Moment& moment);
  const std::vector<Moment>& moments() const { return moments_; }  // In no order.
  std::vector<Moment>& edit() { return moments_; }
  std::size_t bound() const { return bound_; }

 private:
  void coarsen();

  std::vector<Moment> moments_;
  std::size_t bound_ = kUsualBound;
  std::uint64_t resolution_ns_ = 500'000;
};

struct Profile {
  Numbered<Module> modules;
  Numbered<Location> locations;
  Numbered<Thread> threads;
  Numbered<Labels> labels;
  StackTree stacks;
  std::map<SampleKey, Weight> samples;
  Timeline timeline;  // It may lack some samples, or all.

  EventTypes events;
  std::uint64_t period_ns = 0;  // Between samples on the CPU.
  std::uint64_t start_ns = 0;   // Since the epoch.
  std::uint64_t duration_ns = 0;
  std::uint64_t lost = 0;
  bool is_foreign = false;  // From a file that does not say what was lost or incomplete.

  bool has_off_cpu() const { return events.contains(Event::kOffCpu); }
  bool has_both() const { return has_off_cpu() && events.contains(Event::kOnCpu); }

  // Adds to both `samples` and the timeline. The time is since the profile's start.
  void add(SampleKey key, Weight weight, std::uint64_t time_ns);

  std::uint64_t count() const;

  std::uint32_t add_note(std::string_view text);
  std::uint32_t add_incomplete(std::string_view reason);

  // The key here of another profile's sample.
  SampleKey adopt(const Profile& other, SampleKey key);

  // Gives each sample another key, or drops it.
  void rewrite_keys(const std::function<std::optional<SampleKey>(SampleKey)>& change);
  void rewrite_stacks(const std::function<void(Frames&, Event)>& change);
};

}  // namespace skep::profiler
