#include "btf/decode.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "btf/bits.h"

namespace skep::btf {
namespace {

// The text in a char array, unless showing it as a string would hide bytes.
std::optional<std::string_view> text_in(ByteView bytes) {
  const std::string_view text = as_c_string(bytes);
  if (!all_zero(bytes.subspan(text.size())) || printable(text) != text) return std::nullopt;
  return text;
}

class Decoder {
 public:
  Decoder(JsonWriter& out, std::size_t bytes) : out_(out), budget_((bytes + 1024) * 256) {}

  void value(Type declared, ByteView all, int depth) {
    spend(depth);
    const Type type = declared.resolved();
    const ByteView bytes = slice(all, 0, type.size_bytes());
    if (type.is_composite()) {
      out_.begin_object();
      members(type, bytes, depth);
      out_.end_object();
    } else if (type.is(Kind::kArray)) {
      array(type, bytes, depth);
    } else if (type.is(Kind::kFloat)) {
      floating(bytes);
    } else {
      scalar(type, bytes, whole_field(type));
    }
  }

 private:
  // Unions and empty structs take no room, so size alone does not bound the work.
  void spend(int depth) {
    if (depth > limits::kTypeDepth || budget_-- == 0) fail("the type is nested too deeply to show");
  }

  void scalar(Type type, ByteView bytes, BitField field) {
    const Uint128 bits = read_bits(bytes, field);
    if (type.is_bool() && bits <= 1) {
      out_.boolean(bits == 1);
      return;
    }
    for (std::uint32_t index = 0; type.is_enum() && index < type.count(); ++index) {
      const Enumerator enumerator = type.enumerator(index);
      if ((enumerator.value & low_bits(field.width)) == bits) {
        out_.string(enumerator.name);
        return;
      }
    }
    if (type.is_signed() && field.width > 0) {
      const unsigned unused = 128 - field.width;
      out_.number(static_cast<__int128_t>(bits << unused) >> unused);
    } else {
      out_.number(bits);
    }
  }

  template <typename Real>
  void real(Real number) {
    if (std::isfinite(number)) {
      out_.number(number);
    } else {
      out_.string(fmt::format("{}", number));
    }
  }

  void floating(ByteView bytes) {
    if (bytes.size() == sizeof(float)) {
      real(read_unaligned<float>(bytes.data()));
    } else if (bytes.size() == sizeof(double)) {
      real(read_unaligned<double>(bytes.data()));
    } else {
      out_.string(to_hex(bytes));
    }
  }

  void array(Type type, ByteView bytes, int depth) {
    if (const auto text = is_text(type) ? text_in(bytes) : std::nullopt) {
      out_.string(*text);
      return;
    }
    const std::size_t step = type.element().size_bytes();
    out_.begin_array();
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      value(type.element(), bytes.subspan(at), depth + 1);
    }
    out_.end_array();
  }

  // The members of an anonymous struct or union count as its parent's, as they do in C.
  void members(Type composite, ByteView bytes, int depth) {
    spend(depth);
    for (std::uint32_t index = 0; index < composite.count(); ++index) {
      const Member member = composite.member(index);
      const Type type = composite.btf().type(member.type).resolved();
      const ByteView rest = bytes.subspan(slice(bytes, 0, member.offset_bits / 8).size());
      if (member.name.empty()) {
        if (type.is_composite()) members(type, rest, depth + 1);
        continue;
      }
      out_.key(member.name);
      if (const std::optional<BitField> field = bitfield_of(member, type)) {
        scalar(type, bytes, *field);
      } else {
        value(type, rest, depth + 1);
      }
    }
  }

  JsonWriter& out_;
  std::size_t budget_;
};

}  // namespace

bool is_text(Type array) {
  const Type element = array.element().resolved();
  return element.is(Kind::kInt) && element.name() == "char";
}

void decode_value(JsonWriter& out, std::optional<Type> type, ByteView bytes) {
  if (type) {
    Decoder(out, bytes.size()).value(*type, bytes, 0);
  } else if (std::has_single_bit(bytes.size()) && bytes.size() <= sizeof(std::uint64_t)) {
    out.number(read_bits(bytes, {.width = static_cast<std::uint32_t>(bytes.size() * 8)}));
  } else {
    out.string(to_hex(bytes));
  }
}

}  // namespace skep::btf
