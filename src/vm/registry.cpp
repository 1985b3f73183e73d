#include "vm/registry.h"

#include <algorithm>
#include <limits>
#include <random>

namespace skep::vm {
namespace {

std::uint64_t make_reference(std::uint64_t tag, std::uint32_t id) {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return tag << kTagShift | random() >> (64 - kTagShift + kIdBits) << kIdBits | id;
}

}  // namespace

void Registry::add_map(MapBase& map, std::uint32_t id) {
  const std::uint32_t number = maps.add(&map);
  map.set_identity(id, make_reference(kMapTag, number));
  maps.set_key(number, map.reference());
  if (map.values() == nullptr) return;
  const std::scoped_lock lock(mutex_);
  Region region = *map.values();
  region.revocations_before = revocations_;
  regions_.insert(std::ranges::upper_bound(regions_, region.begin, {}, &Region::begin), region);
  ++changes_;
}

void Registry::revoke_map(const MapBase& map) {
  maps.set_key(id_in(map.reference()), 0);
  const std::scoped_lock lock(mutex_);
  if (map.values() != nullptr) {
    const auto found = std::ranges::equal_range(regions_, map.values()->begin, {}, &Region::begin);
    regions_.erase(found.begin(), found.end());
  }
  ++changes_;
  ++revocations_;
}

void Registry::copy_regions(std::vector<Region>& copy) const {
  const std::scoped_lock lock(mutex_);
  copy = regions_;
}

void Registry::add_routine(Routine& routine) {
  const std::uint32_t number = routines.add(&routine);
  routine.reference = make_reference(kRoutineTag, number);
  routines.set_key(number, routine.reference);
}

// The search goes on from where the last one ended, and at most once more from the start.
Site Registry::add_sites(const Program& program) {
  constexpr std::uint64_t kEnd = std::numeric_limits<std::int32_t>::max();
  const std::scoped_lock lock(mutex_);
  for (std::uint64_t first : {next_site_, std::uint64_t{0}}) {
    for (auto next = sites_.lower_bound(first);
         next != sites_.end() && next->first < first + program.code.size(); ++next) {
      first = next->first + next->second->code.size();
    }
    if (first + program.code.size() > kEnd) continue;
    sites_[first] = &program;
    next_site_ = first + program.code.size();
    return first;
  }
  refuse("one engine holds at most 2^31 instructions");
}

void Registry::remove_sites(Site first) {
  const std::scoped_lock lock(mutex_);
  sites_.erase(first);
}

Registry::Sites Registry::find_owner_locked(Site site) const {
  const auto above = sites_.upper_bound(site);
  if (above == sites_.begin()) return {};
  const auto [first, program] = *std::prev(above);
  return site - first < program->code.size() ? Sites{first, program} : Sites{};
}

Registry::Sites Registry::find_owner(Site site) const {
  const std::scoped_lock lock(mutex_);
  return find_owner_locked(site);
}

Message Registry::explain_unresolved(Site site) const {
  const Sites owner = find_owner(site);
  const auto found = owner.program->unresolved.find(site - owner.first);
  return found == owner.program->unresolved.end() ? "there is no such helper" : found->second;
}

// A fault that no instruction raised has whichever site came last, perhaps in an earlier run.
Message Registry::annotate(Site site, const Message& message) const {
  const std::scoped_lock lock(mutex_);
  const Sites owner = find_owner_locked(site);
  return owner.program == nullptr ? message : owner.program->annotate(site - owner.first, message);
}

}  // namespace skep::vm
