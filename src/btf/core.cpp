// CO-RE (compile once, run everywhere). The compiler leaves a relocation wherever the code depends
// on a kernel type: a local type, an access string such as "0:1:2", and a kind, such as the field's
// offset or whether it exists. We work out what the value is in the target kernel's BTF.
//
// The access string is first turned into member names, since indices mean nothing in another
// version of the type (core_path.h). The candidates are the target's types of the same name, less
// any flavour such as "___old". Each that has the member, with a compatible type, gives a value,
// and all of those must agree. A kernel may have unrelated types of one name, as two drivers'
// `struct adapter`, so each record also rules out those that lack its member (narrow()).
//
// If none does, a question about existence or about a whole type is answered with 0. A field's
// offset has no answer, which is not yet an error: the program may test for the field first. The
// linker then poisons that instruction (link/relocate_core.cpp).

#include "btf/core.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "btf/c_syntax.h"
#include "btf/compare.h"
#include "btf/core_path.h"
#include "btf/name_index.h"

namespace skep::btf {
namespace {

using enum CoreKind;

bool is_about_field(CoreKind kind) { return kind <= kFieldRightShift; }
bool is_about_enumerator(CoreKind kind) {
  return kind == kEnumeratorExists || kind == kEnumeratorValue;
}

// The smallest aligned load that holds all of a field.
struct Load {
  std::uint64_t offset_bytes;
  std::uint32_t bytes;
};

Load find_load(const Field& field) {
  if (field.bitfield_bits == 0) return {field.offset_bits / 8, field.type.size_bytes()};
  for (std::uint32_t bytes = std::max(field.type.size_bytes(), 1U); bytes <= sizeof(std::uint64_t);
       bytes *= 2) {
    const std::uint64_t offset = field.offset_bits / 8 / bytes * bytes;
    if (field.offset_bits + field.bitfield_bits <= (offset + bytes) * 8) return {offset, bytes};
  }
  refuse("no one load holds all of the bitfield");
}

std::uint64_t measure(const Field& field, CoreKind kind) {
  if (kind == kFieldExists) return 1;
  if (kind == kFieldSigned) return field.type.is_signed() ? 1 : 0;
  const Load load = find_load(field);
  const std::uint64_t bits = field.bitfield_bits != 0 ? field.bitfield_bits : load.bytes * 8;
  switch (kind) {
    case kFieldOffset: return load.offset_bytes;
    case kFieldSize: return load.bytes;
    case kFieldLeftShift: return 64 - (field.offset_bits + bits - (load.offset_bytes * 8));
    default: return 64 - bits;
  }
}

// A load from an array's own offset reads its first element.
Type first_scalar(Type type) {
  static_cast<void>(type.size_bytes());  // Fails for an array that contains itself.
  while (type.is(Kind::kArray)) type = type.element().resolved();
  return type;
}

std::optional<Resized> compare_sizes(const Field& local, const Field& target) {
  // A bitfield is read by code that asks for its size too.
  if (local.bitfield_bits != 0 || target.bitfield_bits != 0) return std::nullopt;
  const Type from = first_scalar(local.type);
  const Type to = first_scalar(target.type);
  if (from.size_bytes() == to.size_bytes()) return std::nullopt;
  const auto is_unsigned = [](Type type) {
    return (type.is(Kind::kInt) || type.is_enum()) && !type.is_signed();
  };
  return Resized{from.size_bytes(), to.size_bytes(), is_unsigned(from) && is_unsigned(to)};
}

class Question {
 public:
  Question(const Btf& local, const CoreRelocation& record)
      : kind_(record.kind), root_(local.type(record.type)) {
    if (kind_ > kTypeMatches) fail("the kind {} is unknown", static_cast<std::uint32_t>(kind_));
    const std::vector<std::uint32_t> indices = parse_indices(local.string(record.access));
    if (is_about_field(kind_)) path_.emplace(root_, indices);
    if (!is_about_enumerator(kind_)) return;
    const Type values = root_.resolved();
    if (!values.is_enum() || indices.front() >= values.count())
      fail("{} has no enumerator {}", declare(root_), indices.front());
    enumerator_ = without_flavour(values.enumerator(indices.front()).name);
  }

  std::string subject() const {
    if (path_) return fmt::format("field {}{}", declare(root_), path_->text());
    return is_about_enumerator(kind_) ? fmt::format("enumerator {}", enumerator_)
                                      : fmt::format("type {}", declare(root_));
  }

  // Leaves the value absent if this candidate has no answer.
  CoreAnswer ask(Type candidate) const {
    if (!are_same_kind(root_, candidate)) return {};
    if (path_) {
      const std::optional<Field> field = path_->follow(candidate);
      if (!field) return {};
      return {
          .value = measure(*field, kind_),
          .resized = kind_ == kFieldOffset ? compare_sizes(path_->field(), *field) : std::nullopt};
    }
    return {.value =
                is_about_enumerator(kind_) ? ask_enum(candidate.resolved()) : ask_type(candidate)};
  }

  // What a program is told when the target has no such thing; some questions have no such answer.
  std::optional<std::uint64_t> denial() const {
    const bool needs_subject =
        (is_about_field(kind_) && kind_ != kFieldExists) || kind_ == kEnumeratorValue;
    return needs_subject ? std::nullopt : std::optional<std::uint64_t>(0);
  }

 private:
  std::optional<std::uint64_t> ask_enum(Type values) const {
    for (std::uint32_t i = 0; values.is_enum() && i < values.count(); ++i) {
      const Enumerator found = values.enumerator(i);
      if (without_flavour(found.name) == enumerator_)
        return kind_ == kEnumeratorExists ? 1 : found.value;
    }
    return std::nullopt;
  }

  std::optional<std::uint64_t> ask_type(Type candidate) const {
    if (kind_ == kTypeMatches ? !matches(root_, candidate)
                              : !are_compatible_types(root_, candidate))
      return std::nullopt;
    if (kind_ == kTargetTypeId) return index_of(candidate.id());
    return kind_ == kTypeSize ? candidate.size_bytes() : 1;
  }

  CoreKind kind_;
  Type root_;
  std::optional<FieldPath> path_;
  std::string_view enumerator_;
};

}  // namespace

std::string describe(const Btf& local, const CoreRelocation& record) {
  // In the order of CoreKind.
  constexpr auto kAspects = std::to_array<std::string_view>(
      {"offset", "size", "existence", "sign", "left shift", "right shift", "local id", "target id",
       "existence", "size", "existence", "value", "match"});
  const Question question(local, record);
  return fmt::format("{} of {}", kAspects.at(static_cast<std::size_t>(record.kind)),
                     question.subject());
}

std::string name_subject(const Btf& local, const CoreRelocation& record) {
  return Question(local, record).subject();
}

bool narrow(const Btf& local, const CoreRelocation& record, std::vector<Type>& candidates) {
  if (record.kind == kLocalTypeId) return false;
  const Question question(local, record);
  const auto lacks_it = [&](Type candidate) { return !question.ask(candidate).value; };
  return !std::ranges::all_of(candidates, lacks_it) && std::erase_if(candidates, lacks_it) != 0;
}

CoreAnswer answer(const Btf& local, const CoreRelocation& record, const CandidateFinder& find) {
  const Question question(local, record);
  if (record.kind == kLocalTypeId) return {index_of(record.type)};
  const std::string_view name = local.type(record.type).name();
  if (name.empty()) fail("{} has no name to look for in the target", question.subject());

  CoreAnswer agreed;
  for (const Type candidate : find(local.type(record.type))) {
    const CoreAnswer found = question.ask(candidate);
    if (!found.value) continue;
    if (agreed.value && agreed.value != found.value) {
      refuse("the target has several types named {}, and for {} they give both {} and {}",
             without_flavour(name), question.subject(), *agreed.value, *found.value);
    }
    if (agreed.value && agreed.resized != found.resized) {
      refuse("the target has several types named {}, and their {} differs in size or sign",
             without_flavour(name), question.subject());
    }
    agreed = found;
  }
  if (!agreed.value) agreed.value = question.denial();
  return agreed;
}

}  // namespace skep::btf
