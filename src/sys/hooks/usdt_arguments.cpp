#include "sys/hooks/usdt_arguments.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "linux/name_lists.h"

namespace skep::sys {
namespace {

using Place = UsdtArgument::Place;

std::int64_t parse_operand_number(std::string_view text) {
  if (text.starts_with('#')) text.remove_prefix(1);
  const std::optional<Integer> number = parse_integer(text);
  if (!number) fail("{} is not a number", text);
  return static_cast<std::int64_t>(number->bits());
}

std::int16_t find_x86_register(std::string_view name) {
  // In the order of struct pt_regs.
  constexpr std::array<std::string_view, 20> kNames{"%r15 %r15d %r15w %r15b",
                                                    "%r14 %r14d %r14w %r14b",
                                                    "%r13 %r13d %r13w %r13b",
                                                    "%r12 %r12d %r12w %r12b",
                                                    "%rbp %ebp %bp %bpl",
                                                    "%rbx %ebx %bx %bl",
                                                    "%r11 %r11d %r11w %r11b",
                                                    "%r10 %r10d %r10w %r10b",
                                                    "%r9 %r9d %r9w %r9b",
                                                    "%r8 %r8d %r8w %r8b",
                                                    "%rax %eax %ax %al",
                                                    "%rcx %ecx %cx %cl",
                                                    "%rdx %edx %dx %dl",
                                                    "%rsi %esi %si %sil",
                                                    "%rdi %edi %di %dil",
                                                    "",
                                                    "%rip %eip",
                                                    "",
                                                    "",
                                                    "%rsp %esp %sp %spl"};
  for (std::size_t i = 0; i < kNames.size() && !name.empty(); ++i) {
    if (is_one_of(name, kNames.at(i))) return static_cast<std::int16_t>(8 * i);
  }
  fail("a program cannot read the register \"{}\"", name);
}

std::int16_t find_arm64_register(std::string_view name) {
  constexpr std::uint64_t kStackPointer = 31;
  if (name == "sp") return 8 * kStackPointer;
  const std::optional<std::uint64_t> number = name.starts_with('x') || name.starts_with('w')
                                                  ? parse_unsigned(name.substr(1))
                                                  : std::nullopt;
  if (!number || *number >= kStackPointer) fail("a program cannot read the register \"{}\"", name);
  return static_cast<std::int16_t>(8 * *number);
}

// "$5", "%eax", "-8(%rbp)" or "8(%rax,%rbx,4)"
UsdtArgument parse_x86_operand(std::string_view text) {
  if (text.starts_with('$')) return {.number = parse_operand_number(text.substr(1))};
  const std::size_t open = text.find('(');
  if (open == std::string_view::npos || !text.ends_with(')'))
    return {.place = Place::kRegister, .base = find_x86_register(text)};
  const std::vector<std::string_view> parts =
      split(text.substr(open + 1, text.size() - open - 2), ',');
  if (parts.empty() || parts.size() > 3) fail("it is no operand");
  UsdtArgument argument{.number = open == 0 ? 0 : parse_operand_number(text.substr(0, open)),
                        .place = parts.size() == 1 ? Place::kMemory : Place::kIndexedMemory,
                        .base = find_x86_register(trim(parts[0]))};
  if (parts.size() == 1) return argument;
  const std::uint64_t scale = parts.size() == 3 ? parse_operand_number(trim(parts[2])) : 1;
  if (!std::has_single_bit(scale) || scale > 8) fail("its scale is not 1, 2, 4 or 8");
  argument.index = find_x86_register(trim(parts[1]));
  argument.scale_shift = std::countr_zero(scale);
  return argument;
}

// "5", "x4", "[sp]" or "[sp, 96]"
UsdtArgument parse_arm64_operand(std::string_view text) {
  if (text.starts_with('#') || parse_integer(text)) return {.number = parse_operand_number(text)};
  if (!text.starts_with('[') || !text.ends_with(']'))
    return {.place = Place::kRegister, .base = find_arm64_register(text)};
  const std::string_view inside = text.substr(1, text.size() - 2);
  const std::size_t comma = inside.find(',');
  return {.number = comma == std::string_view::npos
                        ? 0
                        : parse_operand_number(trim(inside.substr(comma + 1))),
          .place = Place::kMemory,
          .base = find_arm64_register(trim(inside.substr(0, comma)))};
}

UsdtArgument parse_usdt_argument(std::string_view text, Architecture architecture) {
  const std::size_t at = text.find('@');
  const std::optional<Integer> size =
      at == std::string_view::npos ? std::nullopt : parse_integer(text.substr(0, at));
  const auto bytes = static_cast<std::uint64_t>(size ? size->magnitude : 0);
  if (!size || bytes > 8 || !std::has_single_bit(bytes))
    fail("it is not an integer of 1, 2, 4 or 8 bytes");
  const std::string_view operand = text.substr(at + 1);
  UsdtArgument argument = architecture == Architecture::kX86 ? parse_x86_operand(operand)
                                                             : parse_arm64_operand(operand);
  argument.is_signed = size->negative;
  argument.unused_bits = static_cast<std::int8_t>(64 - (8 * bytes));
  return argument;
}

}  // namespace

std::vector<UsdtArgument> parse_usdt_arguments(std::string_view text, Architecture architecture) {
  std::vector<UsdtArgument> arguments;
  while (!(text = trim(text)).empty()) {
    // An operand may have spaces of its own, so the next argument is found by its "@".
    const std::size_t next = text.find('@', text.find('@') + 1);
    const std::string_view one =
        text.substr(0, next == std::string_view::npos ? next : text.rfind(' ', next));
    arguments.push_back(with_context("argument", trim(one),
                                     [&] { return parse_usdt_argument(trim(one), architecture); }));
    text.remove_prefix(one.size());
  }
  return arguments;
}

}  // namespace skep::sys
