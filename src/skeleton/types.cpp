// BTF to declarations that every host compiler lays out in the same way.
//
// Only what a value holds is defined. A pointer is a kernel's address, and so a uint64_t, which
// also keeps the kernel's own types out. Typedefs and qualifiers go too, though a typedef lends its
// name to an anonymous struct.
//
// BTF has offsets, but neither `packed` nor `aligned`. A struct is left to the compiler's own rules
// if each member lies where those could put it, and is packed otherwise. Either way, a gap that the
// rules would not leave is filled. Static assertions then check every size and offset.

#include "skeleton/types.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/limits.h"
#include "btf/bits.h"

namespace skep::skeleton {
namespace {

using btf::Kind;

constexpr std::uint32_t kLargestKeyBytes = 4096;

// Anonymous members may be shared, so that a few types can spell an enormous text.
constexpr std::size_t kMostFields = 1 << 20;

HostType make_scalar(std::string name, std::uint32_t bytes) {
  return {std::move(name), {}, bytes, bytes, Bytes(bytes, 0xff)};
}

HostType make_array(HostType element, std::uint32_t length) {
  const Bytes one = std::exchange(element.used_bits, {});
  element.lengths.insert(element.lengths.begin(), length);
  element.size_bytes *= length;
  while (element.size_bytes <= kLargestKeyBytes && element.used_bits.size() < element.size_bytes)
    append(element.used_bits, one);
  return element;
}

HostType make_integer(std::uint32_t bytes, bool is_signed) {
  if (bytes == 16) return make_scalar(is_signed ? "__int128_t" : "__uint128_t", bytes);
  if (bytes > 8 || !std::has_single_bit(bytes)) return make_array(make_integer(1, false), bytes);
  return make_scalar(fmt::format("{}int{}_t", is_signed ? "" : "u", bytes * 8), bytes);
}

std::string_view keyword_for(btf::Type composite) {
  return composite.is(Kind::kUnion) ? "union" : "struct";
}

std::vector<Field> list_fields(btf::Type composite) {
  std::vector<Field> fields;
  for (std::uint32_t index = 0; index < composite.count(); ++index) {
    const btf::Member member = composite.member(index);
    const btf::Type type = composite.btf().type(member.type);
    const std::optional<btf::BitField> bits = btf::bitfield_of(member, type.resolved());
    // The rest of those without names are padding.
    if (member.name.empty() && (!type.resolved().is_composite() || type.resolved().count() == 0))
      continue;
    fields.push_back({std::string(member.name), type, bits ? bits->offset : member.offset_bits,
                      bits ? bits->width : 0, type.size_bytes()});
  }
  return fields;
}

}  // namespace

std::string HostType::declare(std::string_view name) const {
  std::string text = fmt::format("{} {}", base, name);
  for (const std::uint32_t length : lengths) text += fmt::format("[{}]", length);
  return text;
}

bool HostType::has_padding() const {
  return std::ranges::any_of(used_bits, [](std::uint8_t bits) { return bits != 0xff; });
}

struct TypeWriter::Body {
  std::string text;  // From brace to brace, with its attribute.
  HostType type;
  std::vector<std::pair<std::string, std::uint64_t>> offsets;  // Of those that are no bitfields.
};

// Writes one named type's members, with those of its anonymous members, which share its scope.
class TypeWriter::BodyWriter {
 public:
  BodyWriter(TypeWriter& types, std::string owner) : types_(types), owner_(std::move(owner)) {}

  Body write(btf::Type composite, int depth, const std::string& indent = "") {
    return write(list_fields(composite), composite.size_bytes(),
                 composite.is(Kind::kUnion) ? Shape::kUnion : Shape::kStruct, depth, indent);
  }

  enum class Shape : std::uint8_t { kStruct, kUnion, kSection };

  Body write(std::span<const Field> fields, std::uint32_t size_bytes, Shape shape, int depth,
             const std::string& indent) {
    if (depth > limits::kTypeDepth) fail("its types are nested too deeply");
    types_.fields_written_ += fields.size();
    if (types_.fields_written_ > kMostFields) fail("it has too many members");
    const std::string inner = indent + "  ";
    std::vector<Body> members;
    members.reserve(fields.size());
    std::uint32_t alignment = 1;
    bool is_packed = false;
    for (const Field& field : fields) {
      const HostType& type = members.emplace_back(write_member(field, depth, inner)).type;
      alignment = std::max(alignment, type.alignment);
      is_packed = is_packed || first_place(field, type, field.offset_bits) != field.offset_bits;
    }
    is_packed = is_packed || (shape != Shape::kSection && size_bytes % alignment != 0);
    if (is_packed) alignment = 1;

    Body body{"{\n", {.size_bytes = round_up(size_bytes, alignment), .alignment = alignment}};
    if (size_bytes <= kLargestKeyBytes) body.type.used_bits.resize(size_bytes);
    std::uint64_t end = 0;  // In bits.
    for (std::size_t index = 0; index < fields.size(); ++index) {
      const Field& field = fields[index];
      const Body& member = members[index];
      const std::uint64_t from = shape == Shape::kUnion ? 0 : end;
      const std::uint64_t bits =
          field.bitfield_bits != 0 ? field.bitfield_bits : std::uint64_t{field.size_bytes} * 8;
      if (field.offset_bits < from || field.offset_bits + bits > std::uint64_t{size_bytes} * 8 ||
          (shape == Shape::kUnion && field.offset_bits != 0) ||
          (field.bitfield_bits == 0 && field.offset_bits % 8 != 0))
        fail("{}: C cannot put \"{}\" at bit {}", owner_, field.name, field.offset_bits);
      const HostType unaligned{.size_bytes = field.size_bytes};
      const std::uint64_t usual =
          is_packed && field.bitfield_bits != 0
              ? from
              : first_place(field, is_packed ? unaligned : member.type, from);
      if (usual != field.offset_bits) body.text += pad(from, field.offset_bits, inner);
      body.text += fmt::format("{}{};\n", inner, member.text);
      end = std::max(end, field.offset_bits + bits);
      note_member(body, field, member);
    }
    // Without a member, it would take a byte in C++.
    if (fields.empty() || round_up<std::uint64_t>(end, alignment * 8) / 8 != body.type.size_bytes) {
      const std::uint64_t start = shape == Shape::kUnion ? 0 : (end + 7) / 8;
      body.text += pad_bytes(size_bytes - start, inner);
    }
    body.text += indent + (is_packed ? "} __attribute__((packed))" : "}");
    return body;
  }

 private:
  // Where a compiler puts the field, if the members before it end at bit `from`.
  static std::uint64_t first_place(const Field& field, const HostType& type, std::uint64_t from) {
    const std::uint64_t unit = std::uint64_t{type.alignment} * 8;
    const bool fits_unit = field.bitfield_bits != 0 && from % unit + field.bitfield_bits <= unit;
    return fits_unit ? from : round_up(from, unit);
  }

  Body write_member(const Field& field, int depth, const std::string& indent) {
    if (field.name.empty() && field.type && field.type->resolved().is_composite()) {
      const btf::Type composite = field.type->resolved();
      Body body = write(composite, depth + 1, indent);
      body.text = fmt::format("{} {}", keyword_for(composite), body.text);
      return body;
    }
    // In C++, what an anonymous member holds may not have its struct's name.
    const bool is_owners =
        indent.size() > 2 && make_identifier(field.name) == make_identifier(owner_);
    const std::string name = types_.take_member(scope_, is_owners ? field.name + "_" : field.name);
    HostType type =
        types_.translate_sized(field.type, field.size_bytes, owner_ + "_" + name, depth + 1);
    if (field.bitfield_bits == 0) return {type.declare(name), type, {{name, 0}}};
    const btf::Type number = field.type->resolved();
    if (!type.lengths.empty() || field.bitfield_bits > field.size_bytes * 8 ||
        !(number.is(Kind::kInt) || number.is_enum()))
      fail("{}: \"{}\" cannot be a bitfield of {} bits", owner_, name, field.bitfield_bits);
    if (type.base != "bool" || field.bitfield_bits != 1)
      type = make_integer(field.size_bytes, number.is_signed());
    return {fmt::format("{} : {}", type.declare(name), field.bitfield_bits), type};
  }

  static void note_member(Body& body, const Field& field, const Body& member) {
    const std::uint64_t offset = field.offset_bits / 8;
    for (const auto& [name, within] : member.offsets)
      body.offsets.emplace_back(name, offset + within);
    Bytes& used = body.type.used_bits;
    if (used.empty()) return;
    if (field.bitfield_bits != 0)
      return btf::write_bits(used, {field.offset_bits, field.bitfield_bits}, ~Uint128{0});
    for (std::size_t at = 0; at < member.type.used_bits.size(); ++at)
      used[offset + at] |= member.type.used_bits[at];
  }

  std::string pad_bytes(std::uint64_t count, const std::string& indent) {
    return fmt::format("{}uint8_t {}[{}];\n", indent,
                       scope_.take(fmt::format("padding{}_", pads_++)), count);
  }

  // No bitfield here crosses a byte's edge, so it means the same whether it is packed or not.
  std::string pad(std::uint64_t from, std::uint64_t to, const std::string& indent) {
    const auto pad_bits = [&](std::uint64_t count) {
      return count == 0 ? "" : fmt::format("{}uint8_t : {};\n", indent, count);
    };
    const std::uint64_t edge = std::min(round_up<std::uint64_t>(from, 8), to);
    const std::uint64_t whole = (to - edge) / 8;
    return pad_bits(edge - from) + (whole == 0 ? "" : pad_bytes(whole, indent)) +
           pad_bits((to - edge) % 8);
  }

  TypeWriter& types_;
  std::string owner_;
  Scope scope_;
  std::size_t pads_ = 0;
};

TypeWriter::TypeWriter(Language language, std::string skeleton)
    : language_(language), skeleton_(std::move(skeleton)) {}

std::string TypeWriter::take_member(Scope& scope, std::string_view name) {
  std::string taken = scope.take(name);
  if (may_be_macro(taken)) guarded_.insert(taken);
  return taken;
}

std::string TypeWriter::take_global(std::string_view name) {
  if (language_ == Language::kCpp) return take_member(globals_, name);
  return globals_.take(fmt::format("{}_{}", skeleton_, name));
}

// With its keyword, and in C++ its namespace, a member of the same name cannot hide it.
std::string TypeWriter::refer_to(std::string_view keyword, const std::string& tag) const {
  return fmt::format("{} {}{}", keyword,
                     language_ == Language::kC ? "" : "::" + skeleton_ + "::", tag);
}

HostType TypeWriter::define(std::string_view keyword, const std::string& name, const Body& body) {
  const auto [known, is_new] =
      by_text_.try_emplace(fmt::format("{} {} {}", keyword, name, body.text), body.type);
  if (!is_new) return known->second;
  const std::string tag = take_global(name);
  known->second.base = refer_to(keyword, tag);
  const std::string whole = fmt::format("{} {}", keyword, tag);
  definitions_ += fmt::format("{} {};\nSKEP_ASSERT_SIZE({}, {});\n", whole, body.text, whole,
                              body.type.size_bytes);
  for (const auto& [member, offset] : body.offsets)
    definitions_ += fmt::format("SKEP_ASSERT_OFFSET({}, {}, {});\n", whole, member, offset);
  definitions_ += '\n';
  return known->second;
}

HostType TypeWriter::translate_composite(btf::Type type, const std::string& name, int depth) {
  return define(keyword_for(type), name, BodyWriter(*this, name).write(type, depth));
}

HostType TypeWriter::translate_enum(btf::Type type, const std::string& name) {
  HostType number = make_integer(type.size_bytes(), type.is_signed());
  if (type.count() == 0 || !number.lengths.empty() || number.size_bytes > 8) return number;
  std::vector<std::pair<std::string, std::string>> enumerators;
  std::string identity = fmt::format("enum {} {}", name, number.base);
  bool fits_int = true;
  for (std::uint32_t index = 0; index < type.count(); ++index) {
    const btf::Enumerator enumerator = type.enumerator(index);
    const unsigned unused_bits = 64 - number.size_bytes * 8;
    const std::uint64_t raised = enumerator.value << unused_bits;
    const std::uint64_t plain = raised >> unused_bits;
    const std::int64_t value = static_cast<std::int64_t>(raised) >> unused_bits;
    const bool is_int = type.is_signed() ? std::in_range<int>(value) : std::in_range<int>(plain);
    fits_int = fits_int && is_int;
    std::string text =
        type.is_signed() ? std::to_string(value) : std::to_string(plain) + (is_int ? "" : "U");
    if (type.is_signed() && value == INT64_MIN) text = "INT64_MIN";
    identity += fmt::format(" {}={}", enumerator.name, text);
    enumerators.emplace_back(enumerator.name, std::move(text));
  }
  const auto [known, is_new] = by_text_.try_emplace(identity, number);
  if (!is_new) return known->second;

  // An enum of C's is an int, so any other is a plain number with constants beside it.
  if (language_ == Language::kC && !fits_int) {
    for (const auto& [label, value] : enumerators)
      definitions_ += fmt::format("#define {} (({}){})\n", take_global(label), number.base, value);
    definitions_ += '\n';
    return number;
  }
  const std::string tag = take_global(name);
  definitions_ +=
      fmt::format("enum {}{} {{\n", tag, language_ == Language::kC ? "" : " : " + number.base);
  for (const auto& [label, value] : enumerators)
    definitions_ += fmt::format("  {} = {},\n", take_global(label), value);
  definitions_ += "};\n\n";
  if (language_ == Language::kCpp || number.size_bytes == sizeof(int))
    known->second.base = refer_to("enum", tag);
  return known->second;
}

HostType TypeWriter::translate(btf::Type type, const std::string& hint, int depth) {
  if (depth > limits::kTypeDepth) fail("its types are nested too deeply");
  const std::uint32_t size = type.size_bytes();
  std::string name = hint;
  for (; type.id() != type.resolved().id(); type = type.target()) {
    if (type.is(Kind::kTypedef)) name = type.name();
  }
  switch (type.kind()) {
    case Kind::kArray: return make_array(translate(type.element(), name, depth + 1), type.length());
    case Kind::kFloat:
      if (size == 4 || size == 8) return make_scalar(size == 4 ? "float" : "double", size);
      return make_array(make_integer(1, false), size);
    case Kind::kInt:
      if (size == 1 && type.is_bool()) return make_scalar("bool", 1);
      if (size == 1 && type.name() == "char") return make_scalar("char", 1);
      return make_integer(size, type.is_signed());
    case Kind::kStruct:
    case Kind::kUnion:
    case Kind::kEnum:
    case Kind::kEnum64: break;
    default: return make_integer(size, false);
  }
  const std::pair id(&type.btf(), type.id());
  if (const auto known = by_id_.find(id); known != by_id_.end()) return known->second;
  if (type.has_name()) name = type.name();
  const HostType made =
      type.is_enum() ? translate_enum(type, name) : translate_composite(type, name, depth);
  return by_id_[id] = made;
}

HostType TypeWriter::translate_sized(std::optional<btf::Type> type, std::uint32_t size_bytes,
                                     const std::string& hint, int depth) {
  if (type && type->size_bytes() == size_bytes) return translate(*type, hint, depth);
  return size_bytes <= 8 ? make_integer(size_bytes, false)
                         : make_array(make_integer(1, false), size_bytes);
}

HostType TypeWriter::define_section(const std::string& name, std::span<const Field> variables,
                                    std::uint32_t size_bytes) {
  return define(
      "struct", name + "_section",
      BodyWriter(*this, name).write(variables, size_bytes, BodyWriter::Shape::kSection, 0, ""));
}

HostType TypeWriter::wrap_array(HostType type, const std::string& hint) {
  if (type.lengths.empty()) return type;
  const std::string items = type.declare("items");
  for (; !type.lengths.empty(); type.lengths.pop_back())
    type.base = fmt::format("::std::array<{}, {}>", type.base, type.lengths.back());
  if (language_ == Language::kCpp) return type;
  return define("struct", hint, {fmt::format("{{\n  {};\n}}", items), type});
}

}  // namespace skep::skeleton
