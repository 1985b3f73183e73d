#include "base/host.h"
#include "ukernel/helpers/define.h"

namespace skep::ukernel {
namespace {

std::uint64_t lookup(Thread& thread, AnyMap map, KeyIn key) {
  return map->find(key.bytes, thread.cpu);
}

std::uint64_t lookup_on_cpu(Thread& /*thread*/, AnyMap map, KeyIn key, std::uint32_t cpu) {
  return cpu < possible_cpus() ? map->find(key.bytes, cpu) : 0;
}

std::int64_t update(Thread& thread, AnyMap map, KeyIn key, ValueIn value, std::uint64_t flags) {
  // It would wait for a lock that may be its own.
  if ((flags & update_flag::kLock) != 0 && thread.held_lock != nullptr) return -EDEADLK;
  return map->store(key.bytes, value.bytes, flags, thread.cpu);
}

std::int64_t erase(Thread& /*thread*/, AnyMap map, KeyIn key) { return map->remove(key.bytes); }

std::int64_t push(Thread& thread, AnyMap map, ValueIn value, std::uint64_t flags) {
  return map->store(nullptr, value.bytes, flags, thread.cpu);
}

std::int64_t pop(Thread& /*thread*/, AnyMap map, ValueOut value) {
  return map->read_and_remove(nullptr, value.bytes);
}

// A bloom filter reads the value, and a queue writes it.
std::int64_t peek(Thread& thread, AnyMap map, Address value) {
  const Access access = map->spec().type == MapType::kBloomFilter ? Access::kRead : Access::kWrite;
  std::uint8_t* place = reach_if_needed(thread, value, map->spec().value_bytes, access);
  if (place == nullptr) return 0;
  thread.charge(map->spec().value_bytes / 8);
  return map->read(nullptr, place);
}

}  // namespace

std::vector<Helper> map_helpers() {
  // Linux's verifier refuses a lookup in a cpumap, but a run that skips it may make one.
  Helper lookup_elem = implement<helper_id("map_lookup_elem"), lookup>();
  lookup_elem.maps.insert(MapType::kCpumap);
  return {
      lookup_elem,
      implement<helper_id("map_lookup_percpu_elem"), lookup_on_cpu>(),
      implement<helper_id("map_update_elem"), update>({.steps = 50}),
      implement<helper_id("map_delete_elem"), erase>({.steps = 50}),
      implement<helper_id("map_push_elem"), push>(),
      implement<helper_id("map_pop_elem"), pop>(),
      implement<helper_id("map_peek_elem"), peek>({.may_fault = true}),
  };
}

}  // namespace skep::ukernel
