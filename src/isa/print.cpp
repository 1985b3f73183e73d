#include "isa/print.h"

#include <fmt/core.h>

#include <cstdlib>

#include "isa/forms.h"

namespace skep {
namespace {

// Small numbers are usually counts, and large ones masks or addresses.
std::string print_number(std::int64_t value) {
  constexpr std::int64_t kLargestDecimal = 4096;
  const bool small = value >= -kLargestDecimal && value <= kLargestDecimal;
  return small ? std::to_string(value) : fmt::format("{:#x}", value);
}

std::string print_field(char placeholder, CodeView code, std::size_t slot) {
  const Instruction instruction = code[slot];
  switch (placeholder) {
    case 'd': return std::to_string(instruction.dst);
    case 's': return std::to_string(instruction.src);
    case 'i': return print_number(instruction.imm);
    case 'k': return std::to_string(instruction.offset);
    case 'n': return print_number(code[slot + 1].imm);
    case 'w': return print_number(static_cast<std::int64_t>(wide_immediate(code, slot)));
    case 'j': return fmt::format("{:+}", instruction.offset);
    case 'J': return fmt::format("{:+}", instruction.imm);
    default:
      return fmt::format("{} {}", instruction.offset < 0 ? '-' : '+', std::abs(instruction.offset));
  }
}

}  // namespace

std::string print_instruction(CodeView code, std::size_t slot) {
  const Form* form = find_form(code[slot]);
  if (form == nullptr || slot + code[slot].slots() > code.size()) {
    return fmt::format("invalid {}", to_hex(bytes_of(code[slot])));
  }
  std::string text;
  const std::string& pattern = form->pattern;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '$') {
      text += print_field(pattern[++at], code, slot);
    } else {
      text += pattern[at];
    }
  }
  return text;
}

}  // namespace skep
