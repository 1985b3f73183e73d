// Helpers that decide what runs next: loops, tail calls and locks.

#include "ukernel/helpers/define.h"
#include "ukernel/maps/program_array.h"
#include "ukernel/spin_lock.h"

namespace skep::ukernel {
namespace {

constexpr std::int64_t kStepsPerCallback = 10;

std::int64_t loop(Thread& thread, std::uint32_t rounds, Callback callback, Address data,
                  std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  if (rounds > kMaxLoopRounds) return -E2BIG;
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const std::uint64_t stop =
        thread.call(*callback.routine, {round, data.value}, {vm::kNoProvenance, data.provenance});
    if (!thread.charge(kStepsPerCallback) || stop != 0) return round + 1;
  }
  return rounds;
}

std::int64_t for_each_element(Thread& thread, AnyMap map, Callback callback, Address data,
                              std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  if (map->spec().key_bytes > kFrameBytes) return -E2BIG;
  Bytes key(map->spec().key_bytes);
  Bytes next(key.size());
  std::int64_t visited = 0;
  bool more = map->key_after(nullptr, next.data()) == 0;
  while (more) {
    // The next key is taken first, since the callback may delete this one.
    key.swap(next);
    more = map->key_after(key.data(), next.data()) == 0;
    const std::uint64_t value = map->find_quietly(key.data(), thread.cpu);
    if (value == 0) continue;
    ++visited;
    const std::uint64_t stop =
        thread.call_on_element(*callback.routine, *map.map, key, value, data);
    if (!thread.charge(5 * kStepsPerCallback + std::ssize(key) / 2) || stop != 0) break;
  }
  return visited;
}

// Returns the code to go on with, or 0. The engine makes the jump itself.
std::uint64_t tail_call(Thread& thread, Context /*context*/, MapArg<ProgramArray> programs,
                        std::uint32_t index) {
  const vm::Routine* target = programs->at(index);
  if (target == nullptr || thread.tail_calls_left <= 0 || target->type != thread.type()) return 0;
  --thread.tail_calls_left;
  return address_of(target->code.load(std::memory_order_acquire));
}

[[gnu::flatten]] std::int64_t lock(Thread& thread, Address word) {
  const std::uint64_t place =
      address_of(reach_if_needed(thread, word, kSpinLockBytes, Access::kWrite));
  if (place == 0) return 0;
  if (place % kSpinLockBytes != 0) {
    thread.fault_misaligned(kSpinLockBytes);
  } else if (thread.held_lock != nullptr) {
    thread.fault("a program may hold only one spin lock at a time");
  } else if (!acquire_spin_lock(*pointer_to<std::uint32_t>(place))) {
    thread.fault("this spin lock is never released; was it overwritten?");
  } else {
    thread.held_lock = pointer_to<std::uint32_t>(place);
    thread.holds_resources = true;
  }
  return 0;
}

[[gnu::flatten]] std::int64_t unlock(Thread& thread, Address word) {
  const std::uint64_t place =
      vm::is_kernel_address(word.value) ? address_of(thread.probe(word).data()) : word.value;
  if (thread.held_lock == nullptr || address_of(thread.held_lock) != place) {
    thread.fault("the program does not hold this spin lock");
  } else {
    release_spin_lock(*std::exchange(thread.held_lock, nullptr));
    thread.note_release();
  }
  return 0;
}

}  // namespace

std::vector<Helper> control_helpers() {
  // Linux has no way to walk a trie with a callback.
  Helper for_each =
      implement<helper_id("for_each_map_elem"), for_each_element>({.may_fault = true});
  for_each.maps.erase(MapType::kLpmTrie);
  return {
      implement<helper_id("loop"), loop>({.may_fault = true}),
      for_each,
      implement<helper_id("tail_call"), tail_call>(),
      implement<helper_id("spin_lock"), lock>({.may_fault = true}),
      implement<helper_id("spin_unlock"), unlock>({.may_fault = true}),
  };
}

}  // namespace skep::ukernel
