#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "engine/engine.h"
#include "ukernel/host_answers.h"
#include "ukernel/shared.h"
#include "ukernel/world/world.h"
#include "vm/machine.h"

namespace skep::ukernel {

class NetworkRun;
class Tracer;

// One thread's machine, with the state that helpers keep for it. Every machine that runs our
// helpers is one of these, so a helper gets here from its RunState by a static cast.
class Thread : public vm::Machine {
 public:
  Thread(const Shared& shared, ProgramType type, RunnerOptions options);
  ~Thread();

  const Shared& shared() const { return shared_; }
  World& world() const { return world_; }

  // Follows every run. It is a fault if the program still holds anything.
  std::uint64_t end_run(std::uint64_t result) noexcept {
    if (holds_resources) [[unlikely]]
      return release_resources(result);
    return result;
  }

  // Runs a callback of (map, key, value, data), with the key where the callback may read it.
  std::uint64_t call_on_element(const vm::Routine& callback, const vm::MapBase& map, ByteView key,
                                std::uint64_t value, vm::Address data) noexcept;

  // Ends the run as a fault does, but with a result: the callback's, or else the cookie.
  void throw_exception(std::uint64_t cookie, const vm::Routine* callback) noexcept;

  // `name` is one of ukernel/effects.h.
  void record(std::string_view name, std::int64_t number, std::string text = "") noexcept;

  // The state of a dynptr or an iterator, by its place in the stack, where the program could
  // forge it. It lasts until the run ends.
  template <typename State>
  State& keep(vm::Address place, State state) {
    holds_resources = true;
    return stack_objects_[place.value].emplace<State>(std::move(state));
  }
  template <typename State>
  State* find_kept(vm::Address place) {
    const auto found = stack_objects_.find(place.value);
    return found == stack_objects_.end() ? nullptr : std::any_cast<State>(&found->second);
  }

  void print(std::string_view line) const noexcept;
  std::uint32_t random() noexcept;

  // Where the programs that trace this one run.
  Tracer& tracer();
  Tracer* owner = nullptr;  // If this is such a tracer's own thread.

  decltype(RunnerOptions::read_user) read_user;
  HostAnswers host;

  const Program* program = nullptr;  // The one that was run; null for a tracer or a timer.
  std::vector<Effect> effects;
  std::shared_ptr<NetworkRun> network;  // Made by network_run().

  // Set with a lock or a reservation, which the program must give back before it exits.
  bool holds_resources = false;
  std::uint32_t* held_lock = nullptr;
  void note_release() {
    holds_resources = held_lock != nullptr || !reservations.empty() || !stack_objects_.empty();
  }

  // Set by whatever uses `effects`, `network` or the world, so that a series can skip them if not.
  bool has_acted = false;

 private:
  std::uint64_t release_resources(std::uint64_t result) noexcept;

  const Shared& shared_;
  World& world_;
  PrintSink print_;
  std::unique_ptr<Tracer> tracer_;
  std::map<std::uint64_t, std::any> stack_objects_;
  std::optional<std::pair<std::uint64_t, const vm::Routine*>> exception_;
};

}  // namespace skep::ukernel
