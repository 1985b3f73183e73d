#include "isa/assemble.h"

#include <bitset>
#include <cctype>
#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "isa/forms.h"

namespace skep {
namespace {

struct Statement {
  Instruction first;
  std::int32_t second_imm = 0;
  std::string label;  // The target of a jump or call, when given by name.
};

std::string without_spaces(std::string_view text) {
  std::string result(text);
  std::erase_if(result, [](unsigned char character) { return std::isspace(character) != 0; });
  return result;
}

using CharacterSet = std::bitset<256>;

// A form, made ready for matching.
struct Pattern {
  const Form* form;
  std::string text;
  CharacterSet needs;  // A line that lacks any of these cannot match.
};

std::vector<Pattern> make_patterns() {
  std::vector<Pattern> patterns;
  for (const Form& form : all_forms()) {
    Pattern& pattern = patterns.emplace_back(Pattern{&form, without_spaces(form.pattern)});
    for (std::size_t at = 0; at < pattern.text.size(); at += pattern.text[at] == '$' ? 2 : 1) {
      if (pattern.text[at] != '$') pattern.needs.set(static_cast<unsigned char>(pattern.text[at]));
    }
  }
  return patterns;
}

// Matches one line against one form.
class Matcher {
 public:
  Matcher(const Pattern& prepared, std::string_view text)
      : rest_(text), statement_{.first = prepared.form->fixed} {
    const std::string& pattern = prepared.text;
    for (std::size_t at = 0; at < pattern.size() && matches_; ++at) {
      matches_ = pattern[at] == '$' ? take_field(pattern[++at]) : take_character(pattern[at]);
    }
  }

  std::optional<Statement> result() const {
    if (!matches_ || !rest_.empty()) return std::nullopt;
    return statement_;
  }

 private:
  bool take_character(char expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Hex digits are letters too, so where a number ends depends on its base.
  std::optional<std::int64_t> take_number(unsigned bits, bool may_be_unsigned) {
    std::size_t end = rest_.starts_with('-') || rest_.starts_with('+') ? 1 : 0;
    const bool hex = rest_.substr(end).starts_with("0x");
    end =
        rest_.find_first_not_of(hex ? "0123456789abcdefABCDEF" : "0123456789", end + (hex ? 2 : 0));
    const std::string_view digits = rest_.substr(0, end);
    const std::optional<Integer> number = parse_integer(digits);
    if (!number || !(number->fits(bits, true) || (may_be_unsigned && number->fits(bits, false)))) {
      return std::nullopt;
    }
    rest_.remove_prefix(digits.size());
    return static_cast<std::int64_t>(number->bits());
  }

  // A form may name a register twice, and then both must be the same.
  bool take_register(std::optional<std::uint8_t>& seen) {
    const std::size_t digits = rest_.starts_with("10") ? 2 : 1;
    const std::optional<std::uint64_t> number = parse_unsigned(rest_.substr(0, digits));
    if (!number || (seen && *seen != *number)) return false;
    rest_.remove_prefix(digits);
    seen = *number;
    return true;
  }

  bool take_field(char placeholder) {
    Instruction& instruction = statement_.first;
    if (placeholder == 'd' || placeholder == 's') {
      if (!take_register(placeholder == 'd' ? dst_ : src_)) return false;
      instruction.dst = dst_.value_or(+instruction.dst);
      instruction.src = src_.value_or(+instruction.src);
      return true;
    }
    const bool is_target = placeholder == 'j' || placeholder == 'J';
    if (is_target && !rest_.empty() && rest_.front() != '+' && rest_.front() != '-') {
      statement_.label = std::exchange(rest_, {});
      return true;
    }
    const bool in_offset = placeholder == 'o' || placeholder == 'j' || placeholder == 'k';
    unsigned bits = in_offset ? 16 : 32;
    if (placeholder == 'w') bits = 64;
    const std::optional<std::int64_t> number = take_number(bits, !in_offset);
    if (!number) return false;
    if (in_offset) {
      instruction.offset = static_cast<std::int16_t>(*number);
    } else if (placeholder == 'n') {
      statement_.second_imm = static_cast<std::int32_t>(*number);
    } else {
      instruction.imm = static_cast<std::int32_t>(*number);
      if (placeholder == 'w') statement_.second_imm = static_cast<std::int32_t>(*number >> 32);
    }
    return true;
  }

  std::string_view rest_;
  Statement statement_;
  std::optional<std::uint8_t> dst_;
  std::optional<std::uint8_t> src_;
  bool matches_ = true;
};

Statement parse_statement(std::string_view line) {
  const std::string text = without_spaces(line);
  // Without spaces, "goto" would take the last letter of "gotol" for the start of a label.
  const std::string_view first_word = line.substr(0, line.find(' '));
  static const std::vector<Pattern> patterns = make_patterns();
  CharacterSet lacks = CharacterSet().set();
  for (const unsigned char character : text) lacks.reset(character);
  for (const Pattern& pattern : patterns) {
    const Form& form = *pattern.form;
    if (pattern.text.front() != text[0] || (pattern.needs & lacks).any()) continue;
    if (form.pattern.starts_with("goto") &&
        !form.pattern.starts_with(std::string(first_word) + ' ')) {
      continue;
    }
    if (const auto statement = Matcher(pattern, text).result()) return *statement;
  }
  fail("\"{}\" is not an instruction", line);
}

void aim(Instruction& instruction, std::int64_t distance) {
  if (!find_form(instruction)->has_offset) {
    instruction.imm = static_cast<std::int32_t>(distance);
    return;
  }
  if (!std::in_range<std::int16_t>(distance)) fail("a jump of {} slots needs gotol", distance);
  instruction.offset = static_cast<std::int16_t>(distance);
}

}  // namespace

Code assemble(std::string_view source) {
  Code code;
  std::map<std::string, std::int64_t> labels;
  std::map<std::int64_t, std::string> uses;
  std::size_t line_number = 0;
  for (const std::string_view full_line : split(source, '\n')) {
    const std::string_view line = trim(full_line.substr(0, full_line.find('#')));
    with_context("line", ++line_number, [&] {
      if (line.ends_with(':')) {
        const std::string name(line.substr(0, line.size() - 1));
        if (!labels.emplace(name, code.size()).second) fail("label {} is defined twice", name);
      } else if (!line.empty()) {
        const Statement statement = parse_statement(line);
        if (!statement.label.empty()) uses.emplace(code.size(), statement.label);
        code.push_back(statement.first);
        if (statement.first.is_wide()) code.push_back({.imm = statement.second_imm});
      }
    });
  }
  for (const auto& [slot, name] : uses) {
    const auto label = labels.find(name);
    if (label == labels.end()) fail("label {} is not defined", name);
    aim(code[slot], label->second - slot - 1);
  }
  return code;
}

}  // namespace skep
