#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/limits.h"
#include "base/message.h"
#include "base/pinned.h"
#include "engine/attach_point.h"
#include "engine/map.h"
#include "link/program.h"

namespace skep {

class BpfKernel;

namespace ukernel {
class World;
}

struct RunInput {
  ByteView packet;           // From the Ethernet header on.
  ByteView context;          // A packet program's may be empty or short, and is then filled in.
  std::uint32_t repeat = 1;  // The packet is not restored between rounds.
  bool timed = true;
};

// Why a checked run was stopped.
struct Fault {
  Message message;  // With the source line, if the object has one.
};

// Something that a run did to the world, such as a redirect or a signal.
struct Effect {
  std::string_view name;
  std::int64_t number = 0;
  std::string text;  // In place of the number, if it is not empty.

  std::string describe() const { return text.empty() ? std::to_string(number) : text; }
};

// The views last until the runner's next run.
struct RunResult {
  std::uint64_t value = 0;  // The last round's r0. The kernel reports only its low half.
  double ns_per_run = 0;
  ByteView packet;
  ByteView context;
  std::optional<Fault> fault;
  std::span<const Effect> effects;  // Of the last round, on our own engines.

  std::uint32_t retval() const { return static_cast<std::uint32_t>(value); }
};

// One run of a batch. It holds a packet or, for a program that takes none, a context.
struct BatchItem {
  std::uint8_t* data = nullptr;
  std::size_t size = 0;
  std::size_t capacity = 0;  // Unless it is 0, `data` and `size` are set to what the run leaves.
  std::uint64_t value = 0;   // Set to r0.
};

using PrintSink = std::function<void(std::string_view line)>;

struct RunnerOptions {
  std::uint32_t cpu = 0;  // Whose per-CPU values the program sees.
  PrintSink print;        // Gets what bpf_printk writes.

  // On our own engines, stands for the user's memory in probe reads. It must not throw.
  std::function<bool(std::uint64_t address, MutableByteView bytes)> read_user;
};

// One thread's means of running a program.
class Runner : Pinned {
 public:
  explicit Runner(ProgramType type) : type_(type) {}
  virtual ~Runner() = default;
  virtual RunResult run(const RunInput& input) = 0;

  // Runs each item as run() would, but reports no effects. Every packet gets `context`. It stops
  // at a fault or an error, and `done` then counts the items before that one.
  virtual std::optional<Fault> run_batch(std::span<BatchItem> items, ByteView context,
                                         std::size_t& done);

  // A clock for timing runs, which stands still while this runner waits for the compiler.
  virtual std::uint64_t running_ns() const;

 protected:
  std::optional<Fault> run_item(BatchItem& item, ByteView context);

  const ProgramType type_;
};

// A program's attachment, which ends when this is destroyed. It must not outlive its engine.
class Link : Pinned {
 public:
  virtual ~Link() = default;

  // The descriptor of its BPF link. It is -1 unless one such link is all that holds it.
  virtual int handle() const { return -1; }
};

// An instruction or a label of compiled code.
struct MachineLine {
  std::string function;
  std::size_t slot = 0;  // In Program::code: what it was made from.
  std::string text;
};

class LoadedProgram : Pinned {
 public:
  explicit LoadedProgram(Program program) : program_(std::move(program)) {}
  virtual ~LoadedProgram() = default;

  const Program& program() const { return program_; }

  // As for Map.
  virtual std::uint32_t handle() const = 0;
  virtual std::uint32_t id() const = 0;

  virtual std::unique_ptr<Runner> make_runner(RunnerOptions options) = 0;

  // Our own engines attach only to the function that a program was loaded for.
  virtual std::unique_ptr<Link> attach(const AttachPoint& point) = 0;

  // Empty unless the JIT compiled it.
  virtual std::vector<MachineLine> list_code() { return {}; }

  // How much work the kernel's verifier did, if it was the kernel that loaded this.
  virtual std::optional<std::uint32_t> processed_instructions() const { return std::nullopt; }

 private:
  Program program_;
};

// A function of a loaded program, for an fentry, fexit or freplace program to be loaded for.
struct TracedFunction {
  LoadedProgram* program = nullptr;
  std::size_t function = 0;  // An index into Program::functions.
};

// What a helper of the host's sees of the program that called it.
class HelperCall {
 public:
  virtual const std::array<std::uint64_t, kArgumentCount>& arguments() const = 0;

  // Null, after a fault, unless the program itself may touch all of those bytes.
  virtual std::uint8_t* memory(std::uint64_t address, std::uint32_t bytes, bool writes) = 0;

  // Ends the run once the helper returns.
  virtual void fault(std::string_view cause) = 0;

 protected:
  ~HelperCall() = default;
};

// It takes the place of any of ours with that number, and must not throw.
struct HostHelper {
  HelperId id{};
  std::function<std::uint64_t(HelperCall&)> call;
};

// What a pointer points into.
struct Place {
  enum class Area : std::uint8_t { kStack, kPacket, kContext, kMap, kMapValue, kRecord };

  Area area{};
  std::int64_t offset = 0;  // From r10, from the packet's data, or else from the start.
  std::string_view map;
};

// An instruction that the interpreter is about to carry out.
struct StepSight {
  const Program& program;
  std::size_t slot;
  const std::array<std::uint64_t, kRegisterCount>& registers;
  std::function<std::optional<Place>(std::uint64_t address)> locate;
};

struct EngineOptions {
  // For our own engines: check memory accesses, and stop a run after `max_steps`.
  bool checked = true;
  std::int64_t max_steps = limits::kDefaultSteps;

  // For our own engines: refuse the map or program that could take the engine past this.
  std::uint64_t max_memory_bytes = ~std::uint64_t{0};

  // For the JIT: list its functions in /tmp/perf-PID.map; and use only baseline instructions.
  bool writes_perf_map = false;
  bool is_portable = false;

  // For the JIT: the steps for which it interprets a program, or 0 to compile each as it is loaded.
  // Without this, $SKEP_COMPILE_AFTER says, or else the program's size.
  std::optional<std::int64_t> compile_after_steps;

  // For our own engines.
  std::vector<HostHelper> helpers;
  bool is_simulated = false;  // Whether time, chance and tasks are made up, and always the same.
  // For the interpreter, which it makes checked. It must not throw.
  std::function<void(const StepSight&)> on_step;
  Notify notify = [](const Message& /*notice*/) {};
};

// The maps and programs that an engine makes are open, as if by a descriptor, until they are closed
// or the engine is destroyed. It must outlive its runners and links. What it will not take fails
// with ErrorKind::kRefused.
class Engine : Pinned {
 public:
  virtual ~Engine() = default;

  // What its programs see of a kernel; null if that is Linux itself.
  virtual ukernel::World* world() { return nullptr; }

  virtual Map& create_map(const MapSpec& spec) = 0;

  // `maps` are this engine's, in the order of Program::maps.
  virtual LoadedProgram& load(Program program, std::span<Map* const> maps,
                              TracedFunction traced) = 0;

  // Each is freed once no program, map, link or runner holds it either. As in Linux, closing a
  // program array empties it.
  virtual void close(Map& map) = 0;
  virtual void close(LoadedProgram& program) = 0;

  // The kernel that it runs on, in which its maps and programs have their ids.
  virtual BpfKernel& kernel() = 0;
};

}  // namespace skep
