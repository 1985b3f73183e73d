// The formats of bpf_printk and bpf_snprintf.
//
// Linux first packs the arguments into 512 bytes: numbers on 4-byte boundaries, and strings,
// addresses and "%pB" as text with a NUL. A string is cut to what is left, and an argument that
// finds no room is an error. We pack nothing, but keep that count.
//
// It checks a format by stricter rules than it prints by. No letter may follow "%s", while the
// letters and digits that follow a "%p" conversion are taken for part of it, and vanish.

#include "ukernel/helpers/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "ukernel/helpers/probes.h"

namespace skep::ukernel {
namespace {

constexpr std::size_t kArgumentBytes = 512;
constexpr std::size_t kWidestField = (1 << 23) - 1;

// The kernel's classes of characters, which are those of Latin-1 whatever the locale.
bool is_digit(unsigned char c) { return c >= '0' && c <= '9'; }
bool is_space(unsigned char c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == 0xa0; }
bool is_control(unsigned char c) { return c < ' ' || (c >= 0x7f && c < 0xa0); }
bool is_alphanumeric(unsigned char c) {
  const unsigned lower = c | 0x20;
  return is_digit(c) || (lower >= 'a' && lower <= 'z') || (c >= 0xc0 && lower != 0xf7);
}

bool is_at_word_end(std::string_view rest) {
  return rest.empty() || is_space(rest.front()) ||
         (!is_control(rest.front()) && !is_alphanumeric(rest.front()));
}

// The flags and width between "%" and the conversion.
struct Padding {
  bool left = false;
  bool zeroes = false;
  std::string_view positive_sign;
  std::size_t width = 0;
};

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

Padding parse_padding(std::string_view& format) {
  Padding padding;
  while (true) {
    if (consume(format, "-")) {
      padding.left = true;
    } else if (consume(format, "0")) {
      padding.zeroes = true;
    } else if (consume(format, "+")) {
      padding.positive_sign = "+";
    } else if (consume(format, " ")) {
      if (padding.positive_sign.empty()) padding.positive_sign = " ";
    } else {
      break;
    }
  }
  for (; !format.empty() && is_digit(format.front()); format.remove_prefix(1)) {
    padding.width = std::min(padding.width * 10 + (format.front() - '0'), kWidestField);
  }
  return padding;
}

// "%pI4" and "%pI6" have separators as usual. "%pi4" pads with zeroes, and "%pi6" has no colons.
std::string format_ip(Thread& thread, std::uint64_t address, std::uint32_t bytes, bool plain) {
  Bytes ip(bytes);
  if (probe_bytes(thread, Space::kKernel, {address}, ip) != 0)
    probe_bytes(thread, Space::kUser, {address}, ip);
  if (bytes == 4) {
    return fmt::format("{1:0{0}}.{2:0{0}}.{3:0{0}}.{4:0{0}}", plain ? 3 : 1, ip[0], ip[1], ip[2],
                       ip[3]);
  }
  std::string text = to_hex(ip);
  for (std::size_t colon = 4; !plain && colon < text.size(); colon += 5) text.insert(colon, ":");
  return text;
}

// Each conversion returns 0 or a negative error number.
class Formatter {
 public:
  Formatter(Thread& thread, std::string_view format, std::size_t buffer_bytes)
      : thread_(thread), rest_(format), buffer_bytes_(buffer_bytes) {}

  Formatted run(std::span<const std::uint64_t> arguments) {
    while (!rest_.empty()) {
      if (consume(rest_, "%%")) {
        write("%");
      } else if (consume(rest_, "%")) {
        if (arguments.empty()) return {.length = -EINVAL};
        padding_ = parse_padding(rest_);
        if (const int status = convert(arguments.front())) return {.length = status};
        arguments = arguments.subspan(1);
      } else {
        const unsigned char c = rest_.front();
        if (c < 0x80 && is_control(c) && !is_space(c)) return {.length = -EINVAL};
        write(rest_.substr(0, 1));
        rest_.remove_prefix(1);
      }
    }
    return std::move(message_);
  }

 private:
  int convert(std::uint64_t value) {
    if (consume(rest_, "p")) {
      const int status = convert_pointer(value);
      while (!rest_.empty() && is_alphanumeric(rest_.front())) rest_.remove_prefix(1);
      return status;
    }
    if (consume(rest_, "s")) return convert_string(value, &Formatter::write_padded);
    if (!consume(rest_, "c")) return convert_integer(value);
    write_padded(std::string(1, static_cast<char>(value)));
    return pack(1);
  }

  int convert_integer(std::uint64_t value) {
    const unsigned bits = consume(rest_, "ll") || consume(rest_, "l") ? 64 : 32;
    if (consume(rest_, "d") || consume(rest_, "i")) {
      const auto extended = static_cast<std::uint64_t>(sign_extend(value, bits));
      const bool negative = extended >> 63 != 0;
      write_number(negative ? "-" : padding_.positive_sign,
                   std::to_string(negative ? -extended : extended));
    } else if (consume(rest_, "u")) {
      write_number("", std::to_string(value & low_bits(bits)));
    } else if (consume(rest_, "x")) {
      write_number("", fmt::format("{:x}", value & low_bits(bits)));
    } else if (consume(rest_, "X")) {
      write_number("", fmt::format("{:X}", value & low_bits(bits)));
    } else {
      return -EINVAL;
    }
    return pack_number(bits / 8);
  }

  int convert_string(std::uint64_t address, void (Formatter::*put)(std::string_view)) {
    if (!is_at_word_end(rest_)) return -EINVAL;
    if (room() == 0) return -ENOSPC;
    const std::string text = read_string(thread_, address, room() - 1);
    (this->*put)(text);
    return pack(text.size() + 1);
  }

  std::string name_address(std::uint64_t address, bool with_offset) const {
    const std::scoped_lock lock(thread_.world().mutex);
    const auto found = thread_.world().symbols.name_address(address);
    if (!found) return fmt::format("{:#x}", address);
    return with_offset
               ? fmt::format("{}+{:#x}/{:#x}", found->first, found->second, Symbols::kFunctionBytes)
               : found->first;
  }

  // There are no addresses to hide.
  int convert_pointer(std::uint64_t value) {
    if (consume(rest_, "ks") || consume(rest_, "us"))
      return convert_string(value, &Formatter::write_packed);
    if (is_at_word_end(rest_) || consume(rest_, "x") || consume(rest_, "K")) {
      if (padding_.width == 0) padding_ = {.left = padding_.left, .zeroes = true, .width = 16};
      write_number("", fmt::format("{:x}", value));
      return pack_number(sizeof value);
    }
    if (const bool with_offset = consume(rest_, "S"); with_offset || consume(rest_, "s")) {
      write_padded(name_address(value, with_offset));
      return pack_number(sizeof value);
    }
    if (consume(rest_, "B")) return pack_text(name_address(value, true));
    const bool plain = consume(rest_, "i");
    if (!plain && !consume(rest_, "I")) return -EINVAL;
    const bool is_ipv4 = consume(rest_, "4");
    if (!is_ipv4 && !consume(rest_, "6")) return -EINVAL;
    const std::uint32_t bytes = is_ipv4 ? 4 : 16;
    return room() < bytes ? -ENOSPC : pack_text(format_ip(thread_, value, bytes, plain));
  }

  std::size_t room() const { return kArgumentBytes - std::min(packed_bytes_, kArgumentBytes); }

  int pack(std::size_t bytes) {
    if (room() < bytes) return -ENOSPC;
    packed_bytes_ += bytes;
    return 0;
  }

  int pack_number(std::size_t bytes) {
    packed_bytes_ = round_up(packed_bytes_, 4);
    return pack(bytes);
  }

  int pack_text(std::string_view text) {
    if (room() == 0) return -ENOSPC;
    text = text.substr(0, room() - 1);
    write_packed(text);
    return pack(text.size() + 1);
  }

  std::size_t space() const {
    return buffer_bytes_ - std::min(message_.text.size() + 1, buffer_bytes_);
  }

  void write(std::string_view text) {
    message_.text += text.substr(0, space());
    message_.length += std::ssize(text);
  }

  void fill(char filler, std::size_t written) {
    const std::size_t missing = padding_.width - std::min(padding_.width, written);
    message_.text.append(std::min(missing, space()), filler);
    message_.length += static_cast<std::int64_t>(missing);
  }

  void write_padded(std::string_view text) {
    if (!padding_.left) fill(' ', text.size());
    write(text);
    if (padding_.left) fill(' ', text.size());
  }

  void write_number(std::string_view sign, const std::string& digits) {
    if (!padding_.zeroes || padding_.left) return write_padded(std::string(sign) + digits);
    write(sign);
    fill('0', sign.size() + digits.size());
    write(digits);
  }

  // What a "%p" conversion has packed as text takes no width, and is not counted past the buffer.
  void write_packed(std::string_view text) {
    if (std::cmp_less(message_.length, buffer_bytes_)) write(text);
  }

  Thread& thread_;
  std::string_view rest_;
  std::size_t buffer_bytes_;
  std::size_t packed_bytes_ = 0;
  Padding padding_;
  Formatted message_;
};

}  // namespace

Formatted format_message(Thread& thread, std::string_view format,
                         std::span<const std::uint64_t> arguments, std::size_t buffer_bytes) {
  return Formatter(thread, format, buffer_bytes).run(arguments);
}

}  // namespace skep::ukernel
