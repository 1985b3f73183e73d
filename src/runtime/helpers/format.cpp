#include "runtime/helpers/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace skep::runtime {
namespace {

constexpr std::size_t kLongestPiece = 512;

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
  for (; !format.empty() && std::isdigit(format.front()) != 0; format.remove_prefix(1)) {
    padding.width = std::min(padding.width * 10 + (format.front() - '0'), 2 * kLongestPiece);
  }
  return padding;
}

std::string pad(std::string text, const Padding& padding) {
  const std::size_t missing = padding.width - std::min(padding.width, text.size());
  return text.insert(padding.left ? text.size() : 0, missing, ' ');
}

std::optional<std::string> format_integer(std::string_view& format, std::uint64_t value,
                                          const Padding& padding) {
  const unsigned bits = consume(format, "ll") || consume(format, "l") ? 64 : 32;
  std::string sign;
  std::string digits;
  if (consume(format, "d") || consume(format, "i")) {
    const auto extended = static_cast<std::uint64_t>(sign_extend(value, bits));
    const bool negative = extended >> 63 != 0;
    sign = negative ? "-" : padding.positive_sign;
    digits = std::to_string(negative ? -extended : extended);
  } else if (consume(format, "u")) {
    digits = std::to_string(value & low_bits(bits));
  } else if (consume(format, "x")) {
    digits = fmt::format("{:x}", value & low_bits(bits));
  } else if (consume(format, "X")) {
    digits = fmt::format("{:X}", value & low_bits(bits));
  } else {
    return std::nullopt;
  }
  if (padding.zeroes && !padding.left && padding.width > sign.size() + digits.size()) {
    sign.resize(padding.width - digits.size(), '0');
  }
  return sign + digits;
}

// "%pI4" and "%pI6" have separators as usual. "%pi4" pads with zeroes, and "%pi6" has no colons.
std::string format_ip(Machine& machine, std::uint64_t address, std::uint32_t bytes, bool plain) {
  Bytes ip(bytes);
  if (machine.find_window(address, bytes, Access::kRead)) {
    std::copy_n(pointer_to(address), bytes, ip.begin());
  }
  if (bytes == 4) {
    return fmt::format("{1:0{0}}.{2:0{0}}.{3:0{0}}.{4:0{0}}", plain ? 3 : 1, ip[0], ip[1], ip[2],
                       ip[3]);
  }
  std::string text = to_hex(ip);
  for (std::size_t colon = 4; !plain && colon < text.size(); colon += 5) text.insert(colon, ":");
  return text;
}

std::optional<std::string> format_one(Machine& machine, std::string_view& format,
                                      std::uint64_t value, const Padding& padding) {
  if (consume(format, "s") || consume(format, "pks") || consume(format, "pus")) {
    return std::string(read_string(machine, value, kLongestPiece - 1));
  }
  if (consume(format, "c")) return std::string(1, static_cast<char>(value));
  if (consume(format, "pI4")) return format_ip(machine, value, 4, false);
  if (consume(format, "pi4")) return format_ip(machine, value, 4, true);
  if (consume(format, "pI6")) return format_ip(machine, value, 16, false);
  if (consume(format, "pi6")) return format_ip(machine, value, 16, true);
  if (consume(format, "ps") || consume(format, "pS") || consume(format, "pB")) {
    return fmt::format("{:#x}", value);
  }
  if (consume(format, "px") || consume(format, "pK")) return fmt::format("{:016x}", value);
  if (consume(format, "p")) {
    if (!format.empty() && std::isalnum(format.front()) != 0) return std::nullopt;
    return fmt::format("{:016x}", value);
  }
  return format_integer(format, value, padding);
}

}  // namespace

std::string_view read_string(Machine& machine, std::uint64_t address, std::size_t limit) {
  const std::optional<Window> window = machine.find_window(address, 1, Access::kRead);
  return window ? as_c_string({pointer_to(address), std::min(window->end - address, limit)}) : "";
}

std::optional<std::string> format_message(Machine& machine, std::string_view format,
                                          std::span<const std::uint64_t> arguments) {
  const auto is_allowed = [](unsigned char c) {
    return c < 0x80 && (std::isprint(c) || std::isspace(c));
  };
  if (!std::ranges::all_of(format, is_allowed)) return std::nullopt;
  std::string text;
  while (!format.empty()) {
    if (consume(format, "%%")) {
      text += '%';
    } else if (!consume(format, "%")) {
      text += format.front();
      format.remove_prefix(1);
    } else {
      if (arguments.empty()) return std::nullopt;
      const Padding padding = parse_padding(format);
      std::optional<std::string> piece = format_one(machine, format, arguments.front(), padding);
      if (!piece) return std::nullopt;
      text += pad(std::move(*piece), padding);
      arguments = arguments.subspan(1);
    }
  }
  return text;
}

}  // namespace skep::runtime
