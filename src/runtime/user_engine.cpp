#include "runtime/user_engine.h"

#include <mutex>
#include <utility>

#include "base/host.h"
#include "engine/run_input.h"
#include "runtime/machine.h"
#include "runtime/maps/make_map.h"
#include "runtime/test_run.h"

namespace skep::runtime {
namespace {

// What an engine shares with its programs and their runners.
struct Shared {
  std::unique_ptr<Backend> backend;
  EngineOptions options;
  Registry registry;
};

class UserRunner final : public Runner {
 public:
  UserRunner(const Shared& shared, const Routine& entry, RunnerOptions options)
      : entry_(entry),
        machine_(shared.registry, shared.options, shared.backend->executor(), entry.type,
                 std::move(options)) {}

  RunResult run(const RunInput& input) override {
    check_run_input(machine_.type(), input);
    set_up_run(machine_, input);
    const std::uint64_t start_ns = input.timed ? clock_ns() : 0;
    std::uint64_t value = 0;
    std::uint32_t rounds = 0;
    while (rounds < input.repeat && !machine_.faulted) {
      value = machine_.run(entry_);
      ++rounds;
    }
    RunResult result{.value = value};
    if (input.timed) result.ns_per_run = static_cast<double>(clock_ns() - start_ns) / rounds;
    result.fault = machine_.take_fault();
    finish_run(machine_, result);
    return result;
  }

 private:
  const Routine& entry_;
  Machine machine_;
};

class UserProgram final : public LoadedProgram {
 public:
  UserProgram(Shared& shared, Program given, std::span<Map* const> maps)
      : LoadedProgram(std::move(given)),
        shared_(shared),
        bound_(program(), maps, shared.registry) {}

  void translate() {
    translation_ = shared_.backend->translate(bound_);
    for (std::size_t function = 0; function < translation_->entries.size(); ++function) {
      bound_.routine(function).code.store(translation_->entries[function],
                                          std::memory_order_release);
    }
  }

  std::uint32_t handle() const override { return id(); }
  std::uint32_t id() const override { return bound_.routine(0).program_id; }

  std::unique_ptr<Runner> make_runner(RunnerOptions options) override {
    if (options.cpu >= possible_cpus()) fail("this machine has no CPU {}", options.cpu);
    return std::make_unique<UserRunner>(shared_, bound_.routine(0), std::move(options));
  }

  std::unique_ptr<Link> attach(const AttachPoint& /*point*/) override {
    refuse("attaching needs --engine kernel");
  }

 private:
  Shared& shared_;
  BoundProgram bound_;
  std::unique_ptr<Translation> translation_;
};

class UserEngine final : public Engine {
 public:
  UserEngine(std::unique_ptr<Backend> backend, EngineOptions options)
      : shared_{.backend = std::move(backend), .options = std::move(options), .registry = {}} {}

  Map& create_map(const MapSpec& spec) override {
    const std::scoped_lock lock(mutex_);
    UserMap& map = *maps_.emplace_back(make_map(spec, shared_.registry));
    map.set_id(shared_.registry.maps.add(&map));
    if (map.values() != nullptr) shared_.registry.regions.add(map.values());
    return map;
  }

  LoadedProgram& load(Program program, std::span<Map* const> maps,
                      TracedFunction /*traced*/) override {
    const std::scoped_lock lock(mutex_);
    // Kept even if translating fails, since the registry already points into it.
    UserProgram& loaded =
        *programs_.emplace_back(std::make_unique<UserProgram>(shared_, std::move(program), maps));
    loaded.translate();
    return loaded;
  }

 private:
  Shared shared_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<UserMap>> maps_;
  std::vector<std::unique_ptr<UserProgram>> programs_;
};

}  // namespace

std::unique_ptr<Engine> make_user_engine(std::unique_ptr<Backend> backend, EngineOptions options) {
  return std::make_unique<UserEngine>(std::move(backend), std::move(options));
}

}  // namespace skep::runtime
