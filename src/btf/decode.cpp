#include "btf/decode.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "btf/bits.h"
#include "btf/network_order.h"

namespace skep::btf {
namespace {

// The text in a char array, unless showing it as a string would hide bytes.
std::optional<std::string_view> text_in(ByteView bytes) {
  const std::string_view text = as_c_string(bytes);
  if (!all_zero(bytes.subspan(text.size())) || printable(text) != text) return std::nullopt;
  return text;
}

void write_hex(JsonWriter& out, ByteView bytes) {
  out.begin_object().key("hex").string(to_hex(bytes)).end_object();
}

Uint128 read_in_order(ByteView bytes, BitField field, bool is_big_endian) {
  return is_big_endian ? read_big_endian_bits(bytes, field) : read_bits(bytes, field);
}

class Decoder {
 public:
  Decoder(JsonWriter& out, std::size_t bytes, const DecodeOptions& options)
      : out_(out),
        is_exact_(options.is_exact),
        shows_network_order_(options.shows_network_order),
        is_big_endian_(options.is_big_endian),
        budget_((bytes + 1024) * 256),
        needed_values_(options.needed_characters) {}

  void value(Type declared, std::string_view name, ByteView all, int depth) {
    spend(depth);
    if (needed_values_ != 0) --needed_values_;
    const Type type = declared.resolved();
    const ByteView bytes = slice(all, 0, type.size_bytes());
    if (const auto text =
            shows_network_order_ ? show_network_order(declared, name, bytes) : std::nullopt) {
      out_.string(*text);
    } else if (type.is_composite()) {
      composite(type, bytes, depth);
    } else if (type.is(Kind::kArray)) {
      array(type, name, bytes, depth);
    } else if (type.is(Kind::kFloat)) {
      floating(bytes);
    } else if (is_exact_ && unions_ == 0 && type.is_bool() &&
               read_bits(bytes, whole_field(type)) > 1) {
      write_hex(out_, bytes);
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
    const Uint128 bits = read_in_order(bytes, field, is_big_endian_);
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
    const Real plain_nan = std::copysign(std::numeric_limits<Real>::quiet_NaN(), number);
    if (number == 0 && std::signbit(number)) {
      out_.literal("-0.0");  // JSON's readers take "-0" for an integer.
    } else if (std::isfinite(number)) {
      out_.number(number);
    } else if (is_exact_ && std::isnan(number) &&
               !std::ranges::equal(bytes_of(number), bytes_of(plain_nan))) {
      write_hex(out_, bytes_of(number));
    } else {
      out_.string(fmt::format("{}", number));
    }
  }

  void floating(ByteView bytes) {
    const auto bits = [&](std::uint32_t width) {
      return read_in_order(bytes, {.width = width}, is_big_endian_);
    };
    if (bytes.size() == sizeof(float)) {
      real(std::bit_cast<float>(static_cast<std::uint32_t>(bits(32))));
    } else if (bytes.size() == sizeof(double)) {
      real(std::bit_cast<double>(static_cast<std::uint64_t>(bits(64))));
    } else {
      out_.string(to_hex(bytes));
    }
  }

  void array(Type type, std::string_view name, ByteView bytes, int depth) {
    if (const auto text = is_text(type) ? text_in(bytes) : std::nullopt) {
      out_.string(*text);
      return;
    }
    const std::size_t step = type.element().size_bytes();
    out_.begin_array();
    for (std::size_t at = 0; at < bytes.size() && needed_values_ != 0; at += step) {
      value(type.element(), name, bytes.subspan(at), depth + 1);
    }
    out_.end_array();
  }

  void composite(Type type, ByteView bytes, int depth) {
    Bytes padding = is_exact_ ? to_bytes(bytes) : Bytes();
    out_.begin_object();
    members(type, bytes, padding, depth);
    if (!all_zero(padding)) out_.key(kPaddingMember).string(to_hex(padding));
    out_.end_object();
  }

  // The members of an anonymous struct or union count as its parent's, as they do in C. Their bits
  // are cleared in `padding`, unless that is empty.
  void members(Type parent, ByteView bytes, MutableByteView padding, int depth) {
    spend(depth);
    if (parent.is(Kind::kUnion)) ++unions_;
    for (std::uint32_t index = 0; index < parent.count(); ++index) {
      const Member member = parent.member(index);
      const Type type = parent.btf().type(member.type).resolved();
      const std::size_t offset = slice(bytes, 0, member.offset_bits / 8).size();
      const MutableByteView own_padding = padding.subspan(std::min(offset, padding.size()));
      if (member.name.empty()) {
        if (type.is_composite()) members(type, bytes.subspan(offset), own_padding, depth + 1);
        continue;
      }
      out_.key(member.name);
      if (const std::optional<BitField> field = bitfield_of(member, type)) {
        scalar(type, bytes, *field);
        if (!padding.empty()) write_bits(padding, *field, 0);
      } else {
        value(parent.btf().type(member.type), member.name, bytes.subspan(offset), depth + 1);
        if (!padding.empty()) std::ranges::fill(own_padding.first(type.size_bytes()), 0);
      }
    }
    if (parent.is(Kind::kUnion)) --unions_;
  }

  JsonWriter& out_;
  bool is_exact_;
  bool shows_network_order_;
  bool is_big_endian_;
  std::size_t budget_;
  std::size_t needed_values_;  // Each takes at least a character.
  int unions_ = 0;             // How many lie around the current value.
};

}  // namespace

bool is_text(Type array) {
  const Type element = array.element().resolved();
  return element.is(Kind::kInt) && element.name() == "char";
}

void decode_value(JsonWriter& out, std::optional<Type> type, ByteView bytes,
                  const DecodeOptions& options) {
  // A flexible array's elements lie past the end of their struct.
  if (type && options.is_exact && type->size_bytes() < bytes.size() &&
      !all_zero(bytes.subspan(type->size_bytes()))) {
    write_hex(out, bytes);
  } else if (type) {
    Decoder(out, bytes.size(), options).value(*type, options.name, bytes, 0);
  } else if (std::has_single_bit(bytes.size()) && bytes.size() <= sizeof(std::uint64_t)) {
    out.number(read_in_order(bytes, {.width = static_cast<std::uint32_t>(bytes.size() * 8)},
                             options.is_big_endian));
  } else {
    out.string(to_hex(bytes.first(std::min(bytes.size(), options.needed_characters))));
  }
}

std::string to_json(std::optional<Type> type, ByteView bytes, const DecodeOptions& options) {
  try {
    JsonWriter out;
    decode_value(out, type, bytes, options);
    return out.take();
  } catch (const Error&) {
    return fmt::format(R"({{"hex":"{}"}})",
                       to_hex(bytes.first(std::min(bytes.size(), options.needed_characters))));
  }
}

}  // namespace skep::btf
