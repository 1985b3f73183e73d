#include "ukernel/helpers/show_type.h"

#include <fmt/format.h>

#include "base/limits.h"
#include "btf/bits.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kCompact = 1;
constexpr std::uint64_t kNoNames = 2;
constexpr std::uint64_t kWithZeroes = 8;

// "(struct list_head *)" or "(char[])". Only the outermost typedef is kept.
std::string name_for_cast(btf::Type type) {
  std::string pointers;
  std::string arrays;
  for (int depth = 0; depth < limits::kTypeDepth && !type.is(btf::Kind::kTypedef); ++depth) {
    if (type.is(btf::Kind::kArray)) {
      arrays += "[]";
      type = type.element();
    } else if (type.is(btf::Kind::kPointer) || type.is_qualifier()) {
      if (type.is(btf::Kind::kPointer)) pointers += '*';
      type = type.target();
    }
  }
  std::string name(type.name());
  if (type.is_composite() || type.is_enum()) {
    name = fmt::format("{}{}{}",
                       type.is_enum()               ? "enum"
                       : type.is(btf::Kind::kUnion) ? "union"
                                                    : "struct",
                       name.empty() ? "" : " ", name);
  }
  return fmt::format("({}{}{}{})", name, pointers.empty() ? "" : " ", pointers, arrays);
}

class ValueText {
 public:
  explicit ValueText(std::uint64_t flags) : flags_(flags) {}

  // An element of an array has no label at all.
  void add(std::optional<std::string_view> label, btf::Type declared, ByteView all,
           std::optional<btf::BitField> field, int depth) {
    const btf::Type type = declared.resolved();
    if (depth > limits::kTypeDepth || text.size() > limits::kContextBytes) return;
    const ByteView bytes = field ? all : slice(all, 0, type.size_bytes());
    const bool is_zero = field ? btf::read_bits(bytes, *field) == 0 : all_zero(bytes);
    if (depth > 0 && is_zero && (flags_ & kWithZeroes) == 0) return;
    indent(depth);
    if (label && (flags_ & kNoNames) == 0)
      text += (label->empty() ? "" : fmt::format(".{} = ", *label)) + name_for_cast(declared);
    if (type.is_composite() || type.is(btf::Kind::kArray)) {
      text += type.is_composite() ? '{' : '[';
      end_line();
      type.is_composite() ? add_members(type, bytes, depth + 1)
                          : add_elements(type, bytes, depth + 1);
      indent(depth);
      text += type.is_composite() ? '}' : ']';
    } else {
      add_scalar(type, bytes, field, !label);
    }
    if (depth > 0) text += ',';
    end_line();
  }

  std::string text;

 private:
  void indent(int depth) { text.append((flags_ & kCompact) != 0 ? 0 : depth, ' '); }
  void end_line() { text += (flags_ & kCompact) != 0 ? "" : "\n"; }

  void add_members(btf::Type type, ByteView bytes, int depth) {
    for (std::uint32_t i = 0; i < type.count(); ++i) {
      const btf::Member member = type.member(i);
      const btf::Type inner = type.btf().type(member.type);
      const std::optional<btf::BitField> field = btf::bitfield_of(member, inner.resolved());
      add(member.name, inner,
          field ? bytes : bytes.subspan(slice(bytes, 0, member.offset_bits / 8).size()), field,
          depth);
    }
  }

  void add_elements(btf::Type type, ByteView bytes, int depth) {
    const std::size_t step = type.element().size_bytes();
    const bool is_string = step == 1 && type.element().resolved().is(btf::Kind::kInt);
    for (std::size_t at = 0; at < bytes.size() && (!is_string || bytes[at] != 0); at += step)
      add(std::nullopt, type.element(), bytes.subspan(at), std::nullopt, depth);
  }

  void add_scalar(btf::Type type, ByteView bytes, std::optional<btf::BitField> field,
                  bool is_element) {
    const btf::BitField bits = field.value_or(btf::whole_field(type));
    const auto value = static_cast<std::uint64_t>(btf::read_bits(bytes, bits));
    for (std::uint32_t i = 0; !field && type.is_enum() && i < type.count(); ++i) {
      if ((type.enumerator(i).value & low_bits(bits.width)) != value) continue;
      text += type.enumerator(i).name;
      return;
    }
    if (type.is(btf::Kind::kPointer)) {
      text += fmt::format("0x{:016x}", value);
    } else if (field || bits.width > 64) {
      text += fmt::format("{:#x}", btf::read_bits(bytes, bits));
    } else if (is_element && bits.width == 8 && value >= ' ' && value <= '~') {
      text += fmt::format("'{}'", static_cast<char>(value));
    } else {
      text += type.is_signed() && bits.width > 0 ? std::to_string(sign_extend(value, bits.width))
                                                 : std::to_string(value);
    }
  }

  std::uint64_t flags_;
};

}  // namespace

std::string show_typed_value(btf::Type type, ByteView bytes, std::uint64_t flags) {
  ValueText shown(flags);
  shown.add("", type, bytes, std::nullopt, 0);
  return std::move(shown.text);
}

}  // namespace skep::ukernel
