#include "ukernel/world/timers.h"

#include <fmt/core.h>

#include "ukernel/maps/user_map.h"
#include "ukernel/thread.h"
#include "ukernel/world/allocations.h"

namespace skep::ukernel {

Timers::Timers(World& world) : world_(world) {}
Timers::~Timers() = default;

std::uint64_t Timers::add(const Timer& timer) {
  const std::uint64_t id =
      world_.part<Allocations>().make({.bytes = 1, .on_free = [this](std::uint64_t freed) {
                                         cancel(freed);
                                         timers_.erase(freed);
                                       }});
  if (id != 0) timers_[id] = timer;
  return id;
}

Timer* Timers::find(std::uint64_t id) {
  const auto found = timers_.find(id);
  return found == timers_.end() ? nullptr : &found->second;
}

// The program holds the map, so only a user of the map is left to end this, by abandon_map().
void Timers::set_callback(std::uint64_t id, const vm::Routine* callback) {
  Timer& timer = timers_.at(id);
  const auto* map = static_cast<UserMap*>(world_.shared.registry.find_map(timer.map));
  if (map == nullptr || !map->has_users()) callback = nullptr;
  timer.callback = callback == nullptr ? 0 : callback->reference;
  timer.program = callback == nullptr ? nullptr : world_.shared.programs.find(callback->program_id);
}

void Timers::start(std::uint64_t id, std::uint64_t deadline_ns) {
  cancel(id);
  // Some time always passes before a callback that starts itself runs again.
  deadline_ns = std::max(deadline_ns, world_.now_ns() + (is_firing(id) ? 1 : 0));
  pending_[timers_.at(id).due.emplace(deadline_ns, ++starts_)] = id;
  publish_deadline();
}

bool Timers::cancel(std::uint64_t id) {
  const auto due = std::exchange(timers_.at(id).due, std::nullopt);
  if (due) pending_.erase(*due);
  publish_deadline();
  return due.has_value();
}

void Timers::abandon_map(std::uint64_t map) {
  for (auto& [id, timer] : timers_) {
    if (timer.map != map) continue;
    cancel(id);
    set_callback(id, nullptr);
  }
}

void Timers::publish_deadline() {
  world_.next_deadline_ns = pending_.empty() ? kNever : pending_.begin()->first.first;
}

std::optional<Fault> Timers::call_back(const Timer& timer, const PrintSink& print,
                                       std::unique_ptr<Thread>& spare) {
  const vm::Registry& registry = world_.shared.registry;
  vm::Rcu::Reader reader(registry.rcu());
  const vm::Rcu::Section section(reader);
  const vm::Routine* routine = registry.find_routine(timer.callback);
  if (routine == nullptr) return std::nullopt;
  if (spare == nullptr || spare->type() != routine->type)
    spare = std::make_unique<Thread>(world_.shared, routine->type, RunnerOptions{.print = print});
  Thread& thread = *spare;
  thread.cpu = timer.cpu;
  auto* map = static_cast<UserMap*>(registry.find_map(timer.map));
  Bytes key(map == nullptr ? 0 : map->spec().key_bytes);
  if (map == nullptr || !map->find_key_of(timer.value, key.data())) return std::nullopt;
  thread.begin_run();
  thread.end_run(thread.call_on_element(*routine, *map, key, timer.value, {}));
  return thread.take_fault();
}

std::optional<Fault> Timers::fire(std::uint64_t until_ns, const PrintSink& print) {
  constexpr int kMostCallbacks = 1'000'000;
  std::optional<Fault> fault;
  std::unique_ptr<Thread> thread;
  for (int fired = 0; !fault && firing_ == 0; ++fired) {
    world_.part<Allocations>().release_orphans();
    if (pending_.empty() || pending_.begin()->first.first > until_ns) break;
    if (fired == kMostCallbacks)
      return Fault{fmt::format("timers fired more than {} times at once", kMostCallbacks)};
    const auto [due, id] = *pending_.begin();
    if (world_.is_simulated) world_.time_ns = std::max(due.first, world_.now_ns());
    cancel(id);
    firing_ = id;
    fault = call_back(Timer(timers_.at(id)), print, thread);
    firing_ = 0;
  }
  if (world_.is_simulated) world_.time_ns = until_ns;
  return fault;
}

}  // namespace skep::ukernel
