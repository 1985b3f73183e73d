#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/mapping.h"
#include "base/unique_fd.h"
#include "loader/engines.h"
#include "loader/loaded_object.h"
#include "profiler/process/memory.h"
#include "profiler/profile.h"
#include "profiler/unwind/tables.h"
#include "profiler/unwind/trace.h"

namespace skep::profiler {

struct UnwinderOptions {
  EngineKind engine = EngineKind::kJit;
  ByEvent<std::uint32_t> most_frames{};
  ByEvent<std::uint64_t> periods{};
  bpf::scope scope = bpf::EVERY_PROCESS;  // Of probes.
  bool wants_only_locks = false;
  bool is_busy = false;  // Many samples may come before their tables.
  bool is_for_whole_system = false;
  bool prints = false;
  bool is_checked = true;  // Every kernel's verifier passes it, so it can do without.
};

// What of its thread a walk may still trust.
struct WalkLimits {
  AddressRange stack;           // Empty for all of it.
  bool is_native_only = false;  // Native code alone, without any runtime's walker.
};

// The programs of bpf/, on an engine.
class Unwinder : Pinned {
 public:
  explicit Unwinder(const UnwinderOptions& options);

  bool is_in_kernel() const { return !runner_; }
  Tables& tables() { return *tables_; }

  // False for one that is written only for another machine.
  bool has_walker(std::string_view program) const;

  // Loads a language's walker, the first time.
  std::uint16_t slot_of(std::string_view program);

  // Whether a walk can find a thread's own variables.
  bool knows_thread_pointer() const { return knows_thread_pointer_; }

  // On our own engines.
  Trace walk(std::uint32_t pid, Event event, const bpf::registers& registers, Memory& memory,
             WalkLimits limits = {});

  // In the kernel: what to attach to perf events, and where it writes.
  LoadedProgram& program(std::string_view name);
  Map& map(std::string_view name);
  bool can_time_waits() const { return can_time_waits_; }

  // In the kernel: an event's own copy of a program, with walkers of that program's type.
  LoadedProgram& entry(Event event, std::string_view name);

  // In the kernel: walks a trace's stashed stack with the tables as they are now.
  void walk_again(Trace& trace);
  void release_stash(const Trace& trace);

 private:
  EngineOptions engine_options(const UnwinderOptions& options);
  LoadedObject& walkers_for(const std::string& section);
  void open_doorbell();
  Trace ask(const bpf::request& request);

  Target target_;
  std::unique_ptr<Engine> engine_;
  bool knows_thread_pointer_ = true;
  bool can_time_waits_ = false;
  ByEvent<std::uint64_t> periods_;
  LoadOptions load_;
  std::optional<LoadedObject> object_;
  std::map<ProgramType, LoadedObject> other_walkers_;
  std::map<Event, LoadedObject> entries_;
  std::optional<Tables> tables_;
  std::map<std::string, std::uint16_t, std::less<>> slots_;
  Bytes reply_ = Bytes(sizeof(bpf::trace));

  std::unique_ptr<Runner> runner_;
  CachedMemory memory_;
  std::pair<std::uint32_t, std::uint64_t> last_thread_;  // Its process and thread pointer.

  UniqueFd doorbell_;
  Mapping doorstep_;
};

}  // namespace skep::profiler
