// Which memory a program may touch, and what to tell it when it strays.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "runtime/machine.h"
#include "runtime/maps/user_map.h"
#include "runtime/tracing/tracer.h"

namespace skep::runtime {
namespace {

constexpr std::uint64_t kNear = 4096;

std::int64_t distance(std::uint64_t address, std::uint64_t origin) {
  return static_cast<std::int64_t>(address - origin);
}

}  // namespace

const Region* Machine::find_region(std::uint64_t address) {
  while (regions_.size() + 1 < registry_.regions.end()) {
    const Region& region = *registry_.regions.find(regions_.size() + 1);
    regions_.insert(std::ranges::upper_bound(regions_, region.begin, {}, &Region::begin), region);
  }
  const auto above = std::ranges::upper_bound(regions_, address, {}, &Region::begin);
  return above == regions_.begin() ? nullptr : &*(above - 1);
}

std::optional<Window> Machine::find_context_window(std::uint64_t address, Access access) const {
  if (access == Access::kRead || context_kind_ == ContextKind::kScratch) {
    return Window{context, context + context_size_};
  }
  if (context_kind_ != ContextKind::kSocketBuffer) return std::nullopt;
  for (const auto [offset, bytes] : kWritableSkbFields) {
    const Window field{context + offset, context + offset + bytes};
    if (field.holds(address, 1)) return field;
  }
  return std::nullopt;
}

std::optional<Window> Machine::find_window(std::uint64_t address, std::uint32_t bytes,
                                           Access access) noexcept {
  std::optional<Window> window;
  if (packet.holds(address, bytes)) {
    window = packet;
  } else if (stack_.spans(address)) {
    window = stack_.piece_at(address);
  } else if (address - context < context_size_) {
    window = find_context_window(address, access);
  } else if (const Region* region = find_region(address); region && region->spans(address)) {
    last_region_ = *region;
    if (region->allows(access)) window = region->piece_at(address);
  } else {
    for (const Reservation& reservation : reservations) {
      if (reservation.record.holds(address, bytes)) window = reservation.record;
    }
  }
  if (!window && owner != nullptr && access == Access::kRead)
    window = owner->find_window(address, bytes);
  return window && window->holds(address, bytes) ? window : std::nullopt;
}

bool Machine::check_access(std::uint64_t address, std::uint32_t bytes, Access access,
                           Window* reusable) noexcept {
  // Most often it is a map's value, which this finds with the least work.
  if (last_region_.spans(address) && last_region_.allows(access) && reusable != nullptr) {
    *reusable = last_region_.piece_at(address);
    if (reusable->holds(address, bytes)) return true;
  }
  const std::optional<Window> window = find_window(address, bytes, access);
  if (!window) {
    fault(fmt::format("{} {} {}", access == Access::kRead ? "reads" : "writes",
                      count_of(bytes, "byte"), explain_bad_access(address, bytes, access)));
    return false;
  }
  const bool is_reserved = std::ranges::any_of(
      reservations, [&](const Reservation& held) { return held.record.begin == window->begin; });
  // What a tracer may read changes without its knowing.
  if (reusable != nullptr && !is_reserved && owner == nullptr) *reusable = *window;
  return true;
}

std::optional<Place> Machine::locate(std::uint64_t address) {
  using enum Place::Area;
  if (has_packet(context_kind_) && address >= buffer_.lowest() && address < buffer_.highest())
    return Place{kPacket, distance(address, buffer_.data)};
  if (stack_.spans(address)) return Place{kStack, distance(address, stack_.piece_at(address).end)};
  if (address - context <= context_size_) return Place{kContext, distance(address, context)};
  if (const UserMap* map = registry_.find_map(address)) return Place{kMap, 0, map->spec().name};
  for (const auto& [ring, record] : reservations) {
    if (record.holds(address, 0)) return Place{kRecord, distance(address, record.begin)};
  }
  const Region* region = find_region(address);
  if (region == nullptr || !region->spans(address)) return std::nullopt;
  return Place{kMapValue, distance(address, region->piece_at(address).begin), region->map_name};
}

std::string Machine::explain_bad_access(std::uint64_t address, std::uint32_t bytes, Access access) {
  if (address + kNear < 2 * kNear) return "through a null pointer";
  if (has_packet(context_kind_) && address >= buffer_.lowest() && address < buffer_.highest()) {
    return fmt::format("at offset {} of a packet of {}", distance(address, buffer_.data),
                       count_of(buffer_.size(), "byte"));
  }
  if (stack_.spans(address)) {
    const std::uint64_t nearest_frame = stack_.piece_at(address + kFrameBytes / 2).end;
    return fmt::format("at r10{:+}, outside the stack frame", distance(address, nearest_frame));
  }
  if (address - context < limits::kContextBytes) {
    const std::uint64_t offset = address - context;
    return offset + bytes <= context_size_
               ? fmt::format("at offset {} of the context, which is read-only there", offset)
               : fmt::format("at offset {} of a context of {}", offset,
                             count_of(context_size_, "byte"));
  }
  for (const auto& [ring, record] : reservations) {
    if (address - record.begin + kNear < record.end - record.begin + 2 * kNear) {
      return fmt::format("at offset {} of a ring buffer record of {}",
                         distance(address, record.begin),
                         count_of(record.end - record.begin, "byte"));
    }
  }
  const Region* region = find_region(address);
  if (region != nullptr && address < region->begin + region->stride * region->count + kNear) {
    if (!region->allows(access)) {
      return fmt::format("in {}, which is {}", region->map_name,
                         access == Access::kRead ? "write-only" : "read-only");
    }
    const std::uint64_t last = region->begin + region->stride * (region->count - 1);
    return fmt::format("at offset {} of a value of {} in {}",
                       address - region->piece_at(std::min(address, last)).begin,
                       count_of(region->piece_bytes, "byte"), region->map_name);
  }
  if (address - kMapTag < kNear * kNear) return "inside a map itself, which only a kernel allows";
  return fmt::format("at {:#x}, which is not in the stack, context, packet or any map", address);
}

}  // namespace skep::runtime
