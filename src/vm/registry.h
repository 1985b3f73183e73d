#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/mapping.h"
#include "base/pinned.h"
#include "link/program.h"
#include "vm/helper.h"
#include "vm/kernel_memory.h"
#include "vm/map_base.h"
#include "vm/rcu.h"
#include "vm/region.h"
#include "vm/run_state.h"

namespace skep::vm {

inline constexpr unsigned kIdBits = 22;

// Numbers objects from 1, and uses a removed one's number again. Reading takes no lock.
template <typename T>
class IdTable : Pinned {
 public:
  std::uint32_t add(T* item) {
    const std::scoped_lock lock(mutex_);
    if (unused_.empty()) {
      if (end() == kCapacity)
        refuse("one engine holds at most {} maps or functions", kCapacity - 1);
      unused_.push_back(end_++);
    }
    const std::uint32_t id = unused_.back();
    unused_.pop_back();
    slot(id).item = item;
    return id;
  }

  void remove(std::uint32_t id) {
    if (id == 0) return;
    const std::scoped_lock lock(mutex_);
    slot(id).item = nullptr;
    unused_.push_back(id);
  }

  // Null for a number that is not in use.
  T* find(std::uint64_t id) const noexcept { return id < end() ? slot(id).item.load() : nullptr; }

  // An item can also be found by a key that ends in its number, until that is set back to 0.
  void set_key(std::uint32_t id, std::uint64_t key) { slot(id).key = key; }
  T* find_by_key(std::uint64_t key) const noexcept {
    const std::uint32_t id = key % kCapacity;
    return id < end() && slot(id).key == key ? slot(id).item.load() : nullptr;
  }

  std::uint32_t end() const noexcept { return end_.load(std::memory_order_acquire); }

 private:
  static constexpr std::uint32_t kCapacity = 1U << kIdBits;

  struct Slot {
    std::atomic<T*> item;
    std::atomic<std::uint64_t> key;
  };

  Slot& slot(std::uint32_t id) const { return slots_.template data<Slot>()[id]; }

  Mapping slots_ = Mapping::zeroed(kCapacity * sizeof(Slot));
  std::atomic<std::uint32_t> end_ = 1;
  std::vector<std::uint32_t> unused_;
  std::mutex mutex_;
};

// A program holds a map or a callback as a reference: a tag that no address has, 34 random bits,
// and its number in an IdTable. So one reference leads to no other, and a program can name neither
// what it was not given, nor what has taken the place of that.
inline constexpr std::uint64_t kMapTag = 0x4d;
inline constexpr std::uint64_t kRoutineTag = 0x46;
inline constexpr unsigned kTagShift = 56;

constexpr bool is_near_map_reference(std::uint64_t value) { return value >> kTagShift == kMapTag; }
constexpr std::uint32_t id_in(std::uint64_t reference) { return reference & ((1U << kIdBits) - 1); }

// Everything of one engine's that a running program can name.
class Registry {
 public:
  IdTable<MapBase> maps;
  IdTable<const Routine> routines;

  const HelperTable* helpers = nullptr;
  std::vector<Helper> host_helpers;

  const KernelMemory* kernel = nullptr;
  std::function<std::uint64_t(const Program&, const Ksym&)> place_ksym;

  // Refuses unless the engine's memory budget has what translating it may take for a while.
  std::function<void(const Program&)> require_room_to_translate;

  // The host's, or else ours.
  const Helper* find_helper(HelperId id, ContextKind context) const {
    const auto found = std::ranges::find(host_helpers, id, &Helper::id);
    return found == host_helpers.end() ? helpers->find(id, context) : &*found;
  }

  // Each gives it a reference. Revoking makes that, and a map's values, unknown to later runs. A
  // run that has checked the reference can still go by its number, until it is removed.
  void add_map(MapBase& map, std::uint32_t id);
  void revoke_map(const MapBase& map);
  void remove_map(const MapBase& map) { maps.remove(id_in(map.reference())); }
  void add_routine(Routine& routine);
  void revoke_routine(const Routine& routine) { routines.set_key(id_in(routine.reference), 0); }
  void remove_routine(const Routine& routine) { routines.remove(id_in(routine.reference)); }

  // What these two give lasts for the rest of the run, and outside a run only while it is held.
  MapBase* find_map(std::uint64_t reference) const noexcept { return maps.find_by_key(reference); }

  // Null unless it has code.
  const Routine* find_routine(std::uint64_t reference) const noexcept {
    const Routine* routine = routines.find_by_key(reference);
    return routine != nullptr && routine->code.load() != nullptr ? routine : nullptr;
  }

  Rcu& rcu() const { return rcu_; }

  // Each machine keeps a copy of the maps' regions, by address. These counts tell it when that is
  // out of date, and when memory that it knows may have come to be something else's.
  std::uint64_t count_changes() const { return changes_.load(std::memory_order_acquire); }
  std::uint64_t count_revocations() const { return revocations_.load(std::memory_order_acquire); }
  void copy_regions(std::vector<Region>& copy) const;

  // Returns the site of the program's first instruction. The program must stay where it is.
  Site add_sites(const Program& program);
  void remove_sites(Site first);

  // As Program::annotate.
  Message annotate(Site site, const Message& message) const;
  Message explain_unresolved(Site site) const;

  struct Sites {
    Site first;
    const Program* program;
  };

  // Its program is null for a site that is no longer in use.
  Sites find_owner(Site site) const;

 private:
  Sites find_owner_locked(Site site) const;

  mutable Rcu rcu_;
  std::atomic<std::uint64_t> revocations_ = 0;
  std::atomic<std::uint64_t> changes_ = 0;

  mutable std::mutex mutex_;
  std::vector<Region> regions_;
  std::map<Site, const Program*> sites_;
  std::uint64_t next_site_ = 0;
};

}  // namespace skep::vm
