// Checked memory: which bytes a program may touch, and what to tell it when it strays.
//
// Programs hold real addresses. Beside a pointer goes its provenance, which names the object that
// it came from: a stack frame, the context, the packet, a map's value or a reserved record. An
// access is allowed if that object holds all of it, so a pointer that wanders into a neighbour
// still faults.
//
// A provenance is looked up before it is believed, and the answer is a Window, which each site
// caches. Only a window that will stay valid may be cached: the packet moves, and a record is given
// back. A map is freed only between runs, and the next run then starts by forgetting its windows.

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "vm/machine.h"
#include "vm/map_base.h"

namespace skep::vm {
namespace {

constexpr std::uint64_t kNear = 4096;
constexpr std::size_t kMostStoredPointers = 1 << 16;

std::int64_t distance(std::uint64_t address, std::uint64_t origin) {
  return static_cast<std::int64_t>(address - origin);
}

}  // namespace

// A freed map's addresses may be a new map's by now. So the pointers that earlier runs left behind
// must lose their provenance too: all those in the stack, and elsewhere those that may be affected.
void Machine::forget_revoked_memory() noexcept {
  const std::uint64_t known = std::exchange(known_revocations_, registry_.count_revocations());
  recent = {};
  last_region_ = {};
  if (checked_ && madvise(stack_memory_.data(), stack_memory_.size(), MADV_DONTNEED) != 0)
    std::memset(stack_memory_.data(), 0, stack_memory_.size());
  std::erase_if(stored_pointers_, [&](const auto& stored) {
    const Provenance provenance = stored.second.provenance;
    if (provenance <= kFromContext || stack_.spans(provenance)) return false;
    const Region* region = find_region(provenance);
    return region == nullptr || !region->spans(provenance) || region->revocations_before > known;
  });
}

const Region* Machine::find_region(std::uint64_t address) {
  if (const std::uint64_t changes = registry_.count_changes(); changes != known_changes_) {
    known_changes_ = changes;
    registry_.copy_regions(regions_);
  }
  const auto above = std::ranges::upper_bound(regions_, address, {}, &Region::begin);
  return above == regions_.begin() ? nullptr : &*(above - 1);
}

const Reservation* Machine::find_reservation(Provenance provenance) const {
  const auto found = std::ranges::find(reservations, provenance,
                                       [](const Reservation& held) { return held.record.begin; });
  return found == reservations.end() ? nullptr : &*found;
}

// Of the object that an address lies in.
Provenance Machine::provenance_at(std::uint64_t address) {
  if (packet.holds(address, 0)) return kFromPacket;
  if (address - context <= context_size) return kFromContext;
  if (stack_.spans(address)) return stack_.piece_at(address).end;
  if (const Region* region = find_region(address); region != nullptr && region->spans(address))
    return region->piece_at(address).begin;
  for (const Reservation& held : reservations) {
    if (held.record.holds(address, 0)) return held.record.begin;
  }
  return kNoProvenance;
}

std::optional<Window> Machine::find_context_window(std::uint64_t address, Access access) const {
  if (access == Access::kRead || context_kind_ == ContextKind::kScratch) {
    return Window{context, context + context_size};
  }
  if (!has_packet(context_kind_)) return std::nullopt;
  for (const auto [offset, bytes] : layout_of(context_kind_).writable) {
    const Window field{context + offset, context + offset + bytes};
    if (field.holds(address, 1)) return field;
  }
  return std::nullopt;
}

// A provenance is only ever looked up, so that a wrong one could not lead outside the program's
// memory.
std::optional<Window> Machine::find_own_window(Address address, std::uint32_t bytes,
                                               Access access) noexcept {
  const Provenance provenance = checked_ ? address.provenance : provenance_at(address.value);
  std::optional<Window> window;
  if (provenance == kNoProvenance) {
    // A tracer is handed the traced program's pointers as numbers.
    if (traced_ == nullptr || access != Access::kRead) return std::nullopt;
    if (shown_.holds(address.value, bytes)) return shown_;
    return traced_->find_window(address.value, bytes, access);
  }
  if (provenance == kFromPacket) {
    window = packet;
  } else if (provenance == kFromContext) {
    window = find_context_window(address.value, access);
  } else if (stack_.spans(provenance)) {
    window = stack_.piece_at(provenance);
  } else if (const Reservation* held = find_reservation(provenance)) {
    window = held->record;
  } else if (const Region* region = find_region(provenance); region && region->spans(provenance)) {
    last_region_ = *region;
    if (region->allows(access)) window = region->piece_at(provenance);
  }
  if (!window || !window->holds(address.value, bytes)) return std::nullopt;
  return Window{window->begin, window->end, provenance};
}

std::optional<Window> Machine::find_window(Address address, std::uint32_t bytes,
                                           Access access) noexcept {
  if (address.provenance == kNoProvenance) address.provenance = provenance_at(address.value);
  return find_own_window(address, bytes, access);
}

bool Machine::check_access(Address address, std::uint32_t bytes, Access access,
                           Window* reusable) noexcept {
  const Provenance provenance = address.provenance;
  if (const Window value = value_in_last_map(provenance, access); value.admits(address, bytes)) {
    if (reusable != nullptr) *reusable = value;
    return true;
  }
  const std::optional<Window> window = find_own_window(address, bytes, access);
  if (!window) {
    if (!checked_) address.provenance = provenance_at(address.value);
    fault(fmt::format("{} {} {}", access == Access::kRead ? "reads" : "writes",
                      count_of(bytes, "byte"), explain_bad_access(address, bytes, access)));
    return false;
  }
  // The packet moves, a record is given back, and what a tracer may read changes unannounced.
  const bool lasts = provenance > kFromPacket && find_reservation(provenance) == nullptr;
  if (reusable != nullptr && lasts) *reusable = *window;
  return true;
}

void Machine::remember(std::uint64_t place, Address pointer) noexcept {
  if (is_in_stack(place)) return remember_in_stack(place, pointer);
  if (pointer.provenance == kNoProvenance) {
    stored_pointers_.erase(place);
    return;
  }
  // Not a fault, since Linux lets a program store pointers that it never follows again.
  if (stored_pointers_.size() == kMostStoredPointers && !stored_pointers_.contains(place))
    stored_pointers_.clear();
  stored_pointers_[place] = pointer;
}

Provenance Machine::recall(std::uint64_t place, std::uint64_t value) const noexcept {
  if (is_in_stack(place)) return recall_in_stack(place, value);
  const auto found = stored_pointers_.find(place);
  return found != stored_pointers_.end() && found->second.value == value ? found->second.provenance
                                                                         : kNoProvenance;
}

std::optional<Place> Machine::locate(std::uint64_t address) {
  using enum Place::Area;
  if (has_packet(context_kind_) && address >= buffer_.lowest() && address < buffer_.highest())
    return Place{kPacket, distance(address, buffer_.data)};
  if (stack_.spans(address)) return Place{kStack, distance(address, stack_.piece_at(address).end)};
  if (address - context <= context_size) return Place{kContext, distance(address, context)};
  if (const MapBase* map = registry_.find_map(address)) return Place{kMap, 0, map->spec().name};
  for (const auto& [ring, record] : reservations) {
    if (record.holds(address, 0)) return Place{kRecord, distance(address, record.begin)};
  }
  const Region* region = find_region(address);
  if (region == nullptr || !region->spans(address)) return std::nullopt;
  return Place{kMapValue, distance(address, region->piece_at(address).begin), region->map_name};
}

std::string Machine::explain_bad_access(Address address, std::uint32_t bytes, Access access) {
  const auto [value, provenance] = address;
  if (value + kNear < 2 * kNear) return "through a null pointer";
  if (provenance == kFromPacket) {
    return fmt::format("at offset {} of a packet of {}{}", distance(value, buffer_.data),
                       count_of(buffer_.size(), "byte"),
                       buffer_.paged_bytes == 0
                           ? ""
                           : fmt::format(", of which {} are linear", buffer_.linear_size()));
  }
  if (provenance == kFromContext) {
    const std::int64_t offset = distance(value, context);
    return Window{context, context + context_size}.holds(value, bytes)
               ? fmt::format("at offset {} of the context, which is read-only there", offset)
               : fmt::format("at offset {} of a context of {}", offset,
                             count_of(context_size, "byte"));
  }
  if (stack_.spans(provenance))
    return fmt::format("at r10{:+}, outside the stack frame", distance(value, provenance));
  if (const Reservation* held = find_reservation(provenance)) {
    return fmt::format("at offset {} of a ring buffer record of {}", distance(value, provenance),
                       count_of(held->record.end - held->record.begin, "byte"));
  }
  if (const Region* region = find_region(provenance); region && region->spans(provenance)) {
    if (!region->allows(access)) {
      return fmt::format("in {}, which is {}", region->map_name,
                         access == Access::kRead ? "write-only" : "read-only");
    }
    return fmt::format("at offset {} of a value of {} in {}", distance(value, provenance),
                       count_of(region->piece_bytes, "byte"), region->map_name);
  }
  if (is_near_map_reference(value)) return "inside a map itself, which only a kernel allows";
  if (provenance != kNoProvenance)
    return "in a ring buffer record that the program no longer holds";
  if (provenance_at(value) != kNoProvenance)
    return fmt::format("at {:#x}, through a number that is not a pointer", value);
  return fmt::format("at {:#x}, which is not in the stack, context, packet or any map", value);
}

}  // namespace skep::vm
