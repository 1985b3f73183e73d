#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

// Late enough that a time of 0 in a fresh map is long ago, as it is on a real machine.
constexpr std::uint64_t kFirstTimeNs = 1'000'000'000'000;

}  // namespace

World::World(const Shared& engine, bool simulated, std::uint64_t most_bytes)
    : shared(engine), is_simulated(simulated), memory(most_bytes) {
  reset();
}

World::~World() = default;

void World::reset() {
  const std::scoped_lock lock(mutex);
  parts_.clear();
  orphans->take();
  objects.reset();
  memory.heap.clear(false);
  memory.variables.clear(true);
  time_ns = kFirstTimeNs;
  random_state = 1;
  next_deadline_ns = kNever;
  has_user_memory = false;
  has_chosen_task = is_simulated;
  ++resets_;
}

}  // namespace skep::ukernel
