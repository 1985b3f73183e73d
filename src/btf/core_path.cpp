#include "btf/core_path.h"

#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "btf/compare.h"

namespace skep::btf {
namespace {

Field nth(Type type, std::uint64_t offset_bits, std::uint32_t index) {
  const Type resolved = type.resolved();
  return {resolved,
          offset_bits + (index == 0 ? 0 : std::uint64_t{index} * resolved.size_bytes() * 8)};
}

Field enter(const Field& parent, const Member& member) {
  return {parent.type.btf().type(member.type).resolved(), parent.offset_bits + member.offset_bits,
          member.bitfield_bits};
}

// An array without a length is flexible, and has any element.
bool has_element(Type type, std::uint32_t index) {
  return type.is(Kind::kArray) && (type.length() == 0 || index < type.length());
}

// Looks inside anonymous members too.
std::optional<Field> find_member(const Field& parent, std::string_view name) {
  std::vector<Field> waiting{parent};
  std::set<TypeId> seen;
  while (!waiting.empty()) {
    const Field holder = waiting.back();
    waiting.pop_back();
    if (!holder.type.is_composite()) continue;
    for (std::uint32_t i = 0; i < holder.type.count(); ++i) {
      const Member member = holder.type.member(i);
      if (member.name == name) return enter(holder, member);
      if (member.name.empty() && seen.insert(member.type).second)
        waiting.push_back(enter(holder, member));
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::uint32_t> parse_indices(std::string_view text) {
  std::vector<std::uint32_t> indices;
  for (const std::string_view part : split(text, ':')) {
    const std::optional<std::uint64_t> index = parse_unsigned(part);
    if (!index || *index > ~0U) fail("\"{}\" is not a list of indices", text);
    indices.push_back(*index);
  }
  if (indices.empty() || indices.size() > limits::kTypeDepth)
    fail("a path has from 1 to {} indices", limits::kTypeDepth);
  return indices;
}

FieldPath::FieldPath(Type root, const std::vector<std::uint32_t>& indices)
    : root_index_(indices.front()), field_(nth(root, 0, root_index_)) {
  for (const std::uint32_t index : std::span(indices).subspan(1)) {
    if (field_.type.is_composite() && index < field_.type.count()) {
      const Member member = field_.type.member(index);
      field_ = enter(field_, member);
      if (!member.name.empty()) steps_.push_back({.name = member.name, .type = field_.type});
    } else if (has_element(field_.type, index)) {
      field_ = nth(field_.type.element(), field_.offset_bits, index);
      steps_.push_back({.index = index, .type = field_.type});
    } else {
      fail("the {} {} has no part {}", name_of(field_.type.kind()), field_.type.name(), index);
    }
  }
}

std::optional<Field> FieldPath::follow(Type root) const {
  Field field = nth(root, 0, root_index_);
  for (const Step& step : steps_) {
    if (step.name.empty()) {
      if (!has_element(field.type, step.index)) return std::nullopt;
      field = nth(field.type.element(), field.offset_bits, step.index);
      continue;
    }
    const std::optional<Field> member = find_member(field, step.name);
    if (!member || !are_compatible_fields(step.type, member->type)) return std::nullopt;
    field = *member;
  }
  return field;
}

std::string FieldPath::text() const {
  std::string text = root_index_ == 0 ? "" : fmt::format("[{}]", root_index_);
  for (const Step& step : steps_)
    text += step.name.empty() ? fmt::format("[{}]", step.index) : fmt::format(".{}", step.name);
  return text;
}

}  // namespace skep::btf
