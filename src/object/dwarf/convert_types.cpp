#include "object/dwarf/convert_types.h"

#include <algorithm>

#include "base/limits.h"

namespace skep::dwarf {
namespace {

using btf::info_word;
using btf::Kind;

constexpr std::size_t kMostItems = UINT16_MAX;

std::uint32_t word_in(const Entry& entry, unsigned attribute) {
  return entry.number(attribute).value_or(0);
}

std::vector<Entry> items_of(const Entry& parent, int tag) {
  std::vector<Entry> items;
  for (const Entry& child : parent.children()) {
    if (child.tag() == tag && items.size() < kMostItems) items.push_back(child);
  }
  return items;
}

// DW_AT_bit_offset, the older of two forms, counts down from the top of the storage unit.
std::uint32_t offset_bits_of(const Entry& member) {
  const std::uint32_t unit = word_in(member, DW_AT_data_member_location) * 8;
  if (!member.has(DW_AT_bit_offset)) return unit + word_in(member, DW_AT_data_bit_offset);
  return unit + (word_in(member, DW_AT_byte_size) * 8) - word_in(member, DW_AT_bit_offset) -
         word_in(member, DW_AT_bit_size);
}

}  // namespace

TypeId TypeConverter::promise(const Entry& type, std::size_t dimension) {
  const auto id = static_cast<TypeId>(btf_.end_id() + pending_.size());
  if (dimension == 0) {
    const auto [known, is_new] = ids_.try_emplace(type.die()->addr, id);
    if (!is_new) return known->second;
  }
  pending_.push_back({type, dimension});
  return id;
}

void TypeConverter::finish() {
  for (; !pending_.empty(); pending_.pop_front()) btf_.add(convert(pending_.front()));
  for (std::uint32_t id = btf_.first_id(); id < btf_.end_id(); ++id) {
    const btf::Type type = btf_.type(id).resolved();
    for (std::uint32_t i = 0; type.is_composite() && i < type.count(); ++i)
      btf_.type(type.member(i).type).size_bytes();
  }
}

btf::Words TypeConverter::convert(const Promise& promised) {
  const Entry& type = promised.type;
  switch (type.tag()) {
    case DW_TAG_base_type: return convert_base(type);
    case DW_TAG_array_type: return convert_array(type, promised.dimension);
    case DW_TAG_class_type:
    case DW_TAG_structure_type: return convert_composite(type, Kind::kStruct);
    case DW_TAG_union_type: return convert_composite(type, Kind::kUnion);
    case DW_TAG_enumeration_type: return convert_enum(type);
    case DW_TAG_reference_type:
    case DW_TAG_pointer_type: return convert_reference(type, Kind::kPointer);
    case DW_TAG_typedef: return convert_reference(type, Kind::kTypedef);
    case DW_TAG_const_type: return convert_reference(type, Kind::kConst);
    case DW_TAG_restrict_type: return convert_reference(type, Kind::kRestrict);
    case DW_TAG_atomic_type:
    case DW_TAG_volatile_type: return convert_reference(type, Kind::kVolatile);
    default: return {btf_.add_string(type.name()), info_word(Kind::kForward), 0};
  }
}

btf::Words TypeConverter::convert_reference(const Entry& type, Kind kind) {
  return {kind == Kind::kTypedef ? btf_.add_string(type.name()) : 0, info_word(kind),
          index_of(promise(type.type()))};
}

btf::Words TypeConverter::convert_base(const Entry& type) {
  constexpr std::uint32_t kSigned = 1U << 24;
  constexpr std::uint32_t kBool = 4U << 24;
  const std::uint32_t name = btf_.add_string(type.name());
  const std::uint32_t bytes = word_in(type, DW_AT_byte_size);
  const std::uint32_t encoding = word_in(type, DW_AT_encoding);
  if (encoding == DW_ATE_float) return {name, info_word(Kind::kFloat), bytes};
  return {name, info_word(Kind::kInt), bytes,
          (type.is_signed() ? kSigned : 0) | (encoding == DW_ATE_boolean ? kBool : 0) |
              std::min(bytes, 16U) * 8};
}

btf::Words TypeConverter::convert_array(const Entry& array, std::size_t dimension) {
  const std::vector<Entry> ranges = items_of(array, DW_TAG_subrange_type);
  std::uint32_t length = 0;
  if (dimension < ranges.size()) {
    const Entry& range = ranges[dimension];
    length = range.has(DW_AT_upper_bound) ? word_in(range, DW_AT_upper_bound) + 1
                                          : word_in(range, DW_AT_count);
  }
  const bool is_last = dimension + 1 >= ranges.size() || dimension >= limits::kTypeDepth;
  const TypeId element = is_last ? promise(array.type()) : promise(array, dimension + 1);
  return {0, info_word(Kind::kArray), 0, index_of(element), 0, length};
}

btf::Words TypeConverter::convert_composite(const Entry& type, Kind kind) {
  const std::uint32_t name = btf_.add_string(type.name());
  if (type.has(DW_AT_declaration))
    return {name, info_word(Kind::kForward, 0, kind == Kind::kUnion), 0};
  const std::vector<Entry> members = items_of(type, DW_TAG_member);
  const bool has_bitfields =
      std::ranges::any_of(members, [](const Entry& each) { return each.has(DW_AT_bit_size); });
  btf::Words words{name, info_word(kind, members.size(), has_bitfields),
                   word_in(type, DW_AT_byte_size)};
  for (const Entry& member : members) {
    words.insert(words.end(), {btf_.add_string(member.name()), index_of(promise(member.type())),
                               word_in(member, DW_AT_bit_size) << 24 | offset_bits_of(member)});
  }
  return words;
}

btf::Words TypeConverter::convert_enum(const Entry& type) {
  const std::vector<Entry> enumerators = items_of(type, DW_TAG_enumerator);
  const std::optional<Entry> base = type.type();
  btf::Words words{btf_.add_string(type.name()),
                   info_word(Kind::kEnum64, enumerators.size(), base && base->is_signed()),
                   word_in(type, DW_AT_byte_size)};
  for (const Entry& each : enumerators) {
    const std::uint64_t value = each.number(DW_AT_const_value).value_or(0);
    words.insert(words.end(), {btf_.add_string(each.name()), static_cast<std::uint32_t>(value),
                               static_cast<std::uint32_t>(value >> 32)});
  }
  return words;
}

}  // namespace skep::dwarf
