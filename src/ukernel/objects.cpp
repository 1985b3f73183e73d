// Runs count no references, so an object outlives its last one, in three steps:
//
// 1. Its id goes at once. Runs that are under way may still be in it, after a tail call or a lookup
//    in a map of maps, and to them it must look as before.
// 2. Once those have ended, it is revoked. No run can rightly name it now, but an unverified
//    program may have kept a pointer or a reference from an earlier run, and those stop working.
// 3. Once the runs that may have used such a leftover have ended too, it is freed, and drops the
//    references that it holds.
//
// While no other thread is in a run, all three are over by the time that a close returns.

#include "ukernel/objects.h"

#include <utility>

#include "ukernel/maps/make_map.h"
#include "ukernel/maps/value_pool.h"
#include "ukernel/user_program.h"
#include "ukernel/world/timers.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

// Generous estimates, for the budget. Translating a program takes far more than keeping it.
constexpr std::uint64_t kBytesPerMap = 1024;
constexpr std::uint64_t kBytesPerProgram = 16 << 10;
constexpr std::uint64_t kKeptBytesPerSlot = 128;
constexpr std::uint64_t kTranslationBytesPerSlot = 2048;

void revoke(Shared& shared, UserMap& map) { shared.registry.revoke_map(map); }
void revoke(Shared& /*shared*/, UserProgram& program) { program.revoke(); }
void unregister(Shared& shared, UserMap& map) { shared.registry.remove_map(map); }
void unregister(Shared& /*shared*/, UserProgram& program) { program.unregister(); }

// Charges the budget, and reserves an id for `enter` to give it.
template <typename T, std::invocable<T&, std::uint32_t> Enter>
std::shared_ptr<T> count_references(Shared& shared, ObjectTable<T>& table, std::unique_ptr<T> made,
                                    std::uint64_t bytes, Enter enter) {
  shared.budget.spend(bytes);
  const std::uint32_t id = table.reserve();
  const std::shared_ptr<T> counted(made.release(), [&shared, &table, id, bytes](T* object) {
    table.remove(id);
    shared.registry.rcu().defer([&shared, object, bytes] {
      revoke(shared, *object);
      shared.registry.rcu().defer([&shared, object, bytes] {
        unregister(shared, *object);
        delete object;
        shared.budget.refund(bytes);
      });
    });
  });
  enter(*counted, id);
  table.publish(id, counted);
  return counted;
}

}  // namespace

std::shared_ptr<UserMap> create_map(Shared& shared, const MapSpec& spec) {
  // A new map has addresses, but no pages yet.
  return adopt_map(shared, make_map(spec, shared));
}

std::shared_ptr<UserMap> adopt_map(Shared& shared, std::unique_ptr<UserMap> made) {
  shared.registry.rcu().collect();
  const std::scoped_lock lock(shared.mutex);
  if (made->pool() != nullptr) made->pool()->leave_orphans_to(shared.world->orphans);
  const std::uint64_t bytes = kBytesPerMap + made->most_bytes();
  return count_references(
      shared, shared.maps, std::move(made), bytes,
      [&](UserMap& map, std::uint32_t id) { shared.registry.add_map(map, id); });
}

void require_room_to_translate(const Shared& shared, const Program& program) {
  shared.budget.require(kBytesPerProgram + program.code.size() * kTranslationBytesPerSlot);
}

std::shared_ptr<UserProgram> load_program(Shared& shared, Program program,
                                          std::span<Map* const> maps, TracedFunction traced,
                                          LoadRecord record) {
  shared.registry.rcu().collect();
  const std::scoped_lock lock(shared.mutex);
  const std::size_t slots = program.code.size();
  require_room_to_translate(shared, program);
  return count_references(shared, shared.programs,
                          std::make_unique<UserProgram>(shared, std::move(program), maps, traced),
                          kBytesPerProgram + slots * kKeptBytesPerSlot,
                          [&](UserProgram& loaded, std::uint32_t id) {
                            loaded.record = std::move(record);
                            loaded.translate(id);
                          });
}

// A timer holds its program, which holds the map. So timers end with the last user, as in Linux.
std::shared_ptr<UserMap> hold_for_user(Shared& shared, std::shared_ptr<UserMap> map) {
  UserMap* const pointer = map.get();
  pointer->add_user();
  return {pointer, [&shared, held = std::move(map)](UserMap* /*map*/) mutable {
            if (held->drop_user() && held->has_special_fields()) {
              const std::scoped_lock lock(shared.world->mutex);
              shared.world->part<Timers>().abandon_map(held->reference());
            }
            held.reset();
            shared.registry.rcu().collect();
          }};
}

std::shared_ptr<UserProgram> hold_for_user(Shared& shared, std::shared_ptr<UserProgram> program) {
  UserProgram* const pointer = program.get();
  return {pointer, [&shared, held = std::move(program)](UserProgram* /*program*/) mutable {
            held.reset();
            shared.registry.rcu().collect();
          }};
}

}  // namespace skep::ukernel
