#pragma once

#include <atomic>
#include <cstdint>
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
#include "vm/region.h"
#include "vm/run_state.h"

namespace skep::vm {

inline constexpr unsigned kIdBits = 22;

// Numbers objects from 1. Reading takes no lock, since entries never move or go away.
template <typename T>
class IdTable : Pinned {
 public:
  std::uint32_t add(T* item) {
    const std::scoped_lock lock(mutex_);
    const std::uint32_t id = end_.load(std::memory_order_relaxed);
    if (id == kCapacity) refuse("one engine holds at most {} maps or functions", kCapacity - 1);
    items_.template data<T*>()[id] = item;
    end_.store(id + 1, std::memory_order_release);
    return id;
  }

  // Null for a number that was never given out.
  T* find(std::uint64_t id) const noexcept {
    return id < end() ? items_.template data<T*>()[id] : nullptr;
  }

  std::uint32_t end() const noexcept { return end_.load(std::memory_order_acquire); }

 private:
  static constexpr std::uint32_t kCapacity = 1U << kIdBits;

  Mapping items_ = Mapping::zeroed(kCapacity * sizeof(void*));
  std::atomic<std::uint32_t> end_ = 1;
  std::mutex mutex_;
};

// A program holds a map or a callback as a reference: a tag that no address has, 34 random bits,
// and the id. So one reference leads to no other, and a program cannot name what it was not given.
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
  IdTable<const Region> regions;

  const HelperTable* helpers = nullptr;
  std::vector<Helper> host_helpers;

  const KernelMemory* kernel = nullptr;
  std::function<std::uint64_t(const Program&, const Ksym&)> place_ksym;

  // The host's, or else ours.
  const Helper* find_helper(HelperId id, ContextKind context) const {
    const auto found = std::ranges::find(host_helpers, id, &Helper::id);
    return found == host_helpers.end() ? helpers->find(id, context) : &*found;
  }

  // Each gives it an id and a reference. The caller holds the engine's lock.
  void add_map(MapBase& map);
  std::uint32_t add_routine(Routine& routine);

  MapBase* find_map(std::uint64_t reference) const noexcept {
    MapBase* map = maps.find(id_in(reference));
    return map != nullptr && map->reference() == reference ? map : nullptr;
  }

  // Null unless it has code.
  const Routine* find_routine_by_id(std::uint32_t id) const noexcept {
    const Routine* routine = routines.find(id);
    return routine != nullptr && routine->code.load() != nullptr ? routine : nullptr;
  }
  const Routine* find_routine(std::uint64_t reference) const noexcept {
    const Routine* routine = find_routine_by_id(id_in(reference));
    return routine != nullptr && routine->reference == reference ? routine : nullptr;
  }

  // Returns the site of the program's first instruction. The program must stay where it is.
  Site add_sites(const Program& program);

  // As Program::annotate.
  Message annotate(Site site, const Message& message) const;
  Message explain_unresolved(Site site) const;

  struct Sites {
    Site first;
    const Program* program;
  };

  Sites find_owner(Site site) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Sites> sites_;
  std::uint64_t next_site_ = 0;
};

}  // namespace skep::vm
