#include "testing/trace_values.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "btf/decode.h"

namespace skep::testing {
namespace {

using Area = Place::Area;

constexpr std::size_t kMostValueColumns = 160;

// Empty for what is not plain memory.
std::string_view name_area(Area area) {
  switch (area) {
    case Area::kStack: return "stack";
    case Area::kPacket: return "packet";
    case Area::kContext: return "context";
    case Area::kRecord: return "record";
    default: return "";
  }
}

std::string with_offset(const std::string& name, std::uint64_t offset) {
  return offset == 0 ? name : fmt::format("{}+{}", name, offset);
}

std::string name_place(const Place& place) {
  if (place.area == Area::kMapValue)
    return with_offset(fmt::format("{}[...]", place.map), place.offset);
  return name_area(place.area).empty() ? with_offset(std::string(place.map), place.offset)
                                       : fmt::format("{}[{}]", name_area(place.area), place.offset);
}

}  // namespace

std::string TraceValues::Owner::name_of(const btf::Part& part) const {
  if (!is_pointer) return name + part.path;
  return part.path.empty() ? "*" + name : name + "->" + part.path.substr(1);
}

bool TraceValues::read(std::uint64_t address, MutableByteView bytes) const {
  const std::optional<Place> first = step_.locate(address);
  const std::optional<Place> last = step_.locate(address + bytes.size() - 1);
  if (!first || !last || first->area != last->area ||
      last->offset - first->offset != std::ssize(bytes) - 1 ||
      (first->area != Area::kMapValue && name_area(first->area).empty()))
    return false;
  // These two are also located by the address just past their end.
  if ((first->area == Area::kContext || first->area == Area::kRecord) &&
      !step_.locate(address + bytes.size()))
    return false;
  std::copy_n(pointer_to(address), bytes.size(), bytes.begin());
  return true;
}

std::optional<TraceValues::Owner> TraceValues::find_global_or_value(const Place& place) const {
  const auto offset = static_cast<std::uint64_t>(place.offset);
  for (const LoadedObject& loaded : workspace_->objects()) {
    const Object& object = loaded.object();
    for (const Variable& variable : object.variables) {
      if (loaded.plans()[plan_of_section(object, variable.section)].spec.name != place.map ||
          offset - variable.offset >= variable.size_bytes)
        continue;
      if (const std::optional<btf::Type> type = object.type_of(variable))
        return Owner{variable.name, *type, offset - variable.offset};
    }
    const std::optional<std::uint32_t> plan = loaded.find_plan(place.map);
    const std::optional<btf::Type> type = plan ? loaded.plans()[*plan].spec.value() : std::nullopt;
    if (type) return Owner{fmt::format("{}[...]", place.map), *type, offset};
  }
  return std::nullopt;
}

// A pointer that has lost its register may be stale, so one that still has it comes first. Then
// the nearest does, which in a packet is that of the innermost header.
std::optional<TraceValues::Owner> TraceValues::find_pointer_to(std::uint64_t address) const {
  const TraceFrame& frame = frames_.back();
  std::optional<Owner> best;
  std::pair<bool, std::uint64_t> best_rank;
  for (std::size_t index = 0; index < frame.locals.size(); ++index) {
    const dwarf::Local& local = frame.locals[index];
    const btf::Type type = local.type.resolved();
    const TraceFrame::Known& known = frame.known[index];
    if (!type.is(btf::Kind::kPointer) || !type.target().resolved().is_composite() ||
        known.size() != sizeof address || !local.is_in_scope(frame.slot))
      continue;
    std::uint64_t start = 0;
    for (const auto byte : std::views::reverse(known)) start = start << 8 | byte.value_or(0);
    const std::pair rank(local.location_at(frame.slot) == nullptr, address - start);
    if (address - start >= type.target().size_bytes() || (best && rank > best_rank)) continue;
    best = Owner{local.name, type.target(), address - start, true};
    best_rank = rank;
  }
  return best;
}

std::optional<TraceValues::Owner> TraceValues::find_owner(std::uint64_t address,
                                                          const Place& place) const {
  if (place.area == Area::kMapValue && workspace_ != nullptr) return find_global_or_value(place);
  const auto frame = std::ranges::find(frames_, address - place.offset, &TraceFrame::base);
  if (place.area != Area::kStack || frame == frames_.end()) return std::nullopt;
  const auto held = dwarf::find_in_frame(frame->locals, frame->slot, place.offset);
  if (!held) return std::nullopt;
  return Owner{held->local->name, held->local->type, held->offset};
}

std::string TraceValues::show(std::uint64_t value) const {
  constexpr std::int64_t kSmall = 1 << 16;
  const auto number = static_cast<std::int64_t>(value);
  if (number > -kSmall && number < kSmall) return std::to_string(number);
  const std::optional<Place> place = step_.locate(value);
  if (!place) return fmt::format("{:#x}", value);
  const std::optional<Owner> owner = find_owner(value, *place);
  if (!owner) return "&" + name_place(*place);
  const std::vector<btf::Part> parts = btf::find_parts(owner->type, owner->offset, 1);
  if (owner->offset == 0 || parts.empty()) return "&" + with_offset(owner->name, owner->offset);
  return "&" + with_offset(owner->name_of(parts[0]), owner->offset - parts[0].offset);
}

TraceChange TraceValues::describe_part(std::string name, const btf::Part& part,
                                       ByteView bytes) const {
  const btf::Type type = part.type.resolved();
  if (type.is(btf::Kind::kPointer) && !part.bitfield)
    return {std::move(name), show(read_unaligned<std::uint64_t>(bytes.data()))};
  Uint128 bits = 0;
  if (part.bitfield) {
    bits = btf::read_bits(bytes, *part.bitfield);
    if (type.is_signed()) bits = sign_extend(bits, std::clamp(part.bitfield->width, 1U, 64U));
    bytes = bytes_of(bits);
  }
  std::string value =
      btf::to_json(part.type, bytes,
                   {.needed_characters = kMostValueColumns + 1,
                    .shows_network_order = !part.bitfield,
                    .name = std::string_view(name).substr(name.find_last_of(".>") + 1)});
  if (value.size() > kMostValueColumns) value = value.substr(0, kMostValueColumns) + "...";
  return {std::move(name), std::move(value)};
}

std::vector<TraceChange> TraceValues::describe_write(std::uint64_t address,
                                                     std::size_t bytes) const {
  const std::optional<Place> place = step_.locate(address);
  if (!place || bytes == 0 || bytes > limits::kPacketBytes) return {};
  std::optional<Owner> owner = find_owner(address, *place);
  if (!owner) owner = find_pointer_to(address);
  std::vector<TraceChange> changes;
  if (owner) {
    for (const btf::Part& part : btf::find_parts(owner->type, owner->offset, bytes)) {
      Bytes value(std::min(part.extent(), limits::kPacketBytes));
      if (read(address - owner->offset + part.offset, value))
        changes.push_back(describe_part(owner->name_of(part), part, value));
    }
  }
  Bytes value(bytes);
  if (!changes.empty() || !read(address, value)) return changes;
  const bool is_number = bytes <= sizeof(std::uint64_t);
  value.resize(is_number ? sizeof(std::uint64_t) : std::min(bytes, kMostValueColumns / 2));
  return {{name_place(*place),
           is_number ? show(read_unaligned<std::uint64_t>(value.data())) : to_hex(value),
           owner || place->area == Area::kStack}};
}

std::vector<TraceChange> TraceValues::update_local(std::size_t index,
                                                   const dwarf::Location& location) const {
  const dwarf::Local& local = frames_.back().locals[index];
  TraceFrame::Known& known = frames_.back().known[index];
  known.resize(local.type.size_bytes());
  std::vector<TraceChange> changes;
  for (const auto& [offset, bytes] : dwarf::evaluate(location, known.size(), step_.registers,
                                                     std::bind_front(&TraceValues::read, this))) {
    std::size_t first = known.size();
    std::size_t end = 0;
    for (std::size_t at = offset; at < offset + bytes.size(); ++at) {
      if (std::exchange(known[at], bytes[at - offset]) == bytes[at - offset]) continue;
      first = std::min(first, at);
      end = at + 1;
    }
    if (end == 0) continue;
    for (const btf::Part& part : btf::find_parts(local.type, first, end - first)) {
      if (part.offset < offset || part.offset + part.extent() > offset + bytes.size()) continue;
      changes.push_back(describe_part(local.name + part.path, part,
                                      slice(bytes, part.offset - offset, part.extent())));
    }
  }
  return changes;
}

}  // namespace skep::testing
