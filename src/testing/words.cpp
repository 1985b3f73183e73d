#include "testing/words.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace skep::testing {
namespace {

constexpr std::string_view kWordEnds = " \t\n[=,/";

std::string show(std::string_view rest) {
  return trim(rest).empty() ? "the end of the line" : Json::string(trim(rest)).describe();
}

}  // namespace

std::size_t find_end_of_group(std::string_view text) {
  std::size_t depth = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (character == '"') is_quoted = !is_quoted;
    if (is_quoted && character == '\\') ++at;
    if (is_quoted) continue;
    if (character == '[' || character == '{') ++depth;
    if (character == ']' || character == '}') --depth;
    if (depth == 0) return at + 1;
  }
  return std::string_view::npos;
}

bool Words::is_done() const { return trim(rest_).empty(); }

std::string Words::take(std::string_view what) {
  rest_ = trim(rest_);
  const bool is_quoted = rest_.starts_with('"');
  const std::string_view word =
      rest_.substr(0, is_quoted ? find_end_of_group(rest_) : rest_.find_first_of(kWordEnds));
  if (word.empty()) fail("expected {}, found {}", what, show(rest_));
  rest_.remove_prefix(word.size());
  return is_quoted ? parse_json(word).text : std::string(word);
}

bool Words::accept(std::string_view word) {
  rest_ = trim(rest_);
  if (!rest_.starts_with(word)) return false;
  const bool is_whole = word.size() == 1 || rest_.size() == word.size() ||
                        kWordEnds.find(rest_[word.size()]) != std::string_view::npos;
  if (is_whole) rest_.remove_prefix(word.size());
  return is_whole;
}

void Words::require(std::string_view word) {
  if (!accept(word)) fail("expected \"{}\", found {}", word, show(rest_));
}

std::optional<std::string_view> Words::take_bracketed() {
  if (!rest_.starts_with('[')) return std::nullopt;
  const std::size_t end = find_end_of_group(rest_);
  if (end == std::string_view::npos) fail("a \"[\" is never closed");
  return trim(std::exchange(rest_, rest_.substr(end)).substr(1, end - 2));
}

std::optional<std::string_view> Words::take_group() {
  rest_ = trim(rest_);
  if (rest_.find_first_of("{[\"") != 0) return std::nullopt;
  const std::size_t end = std::min(find_end_of_group(rest_), rest_.size());
  return std::exchange(rest_, rest_.substr(end)).substr(0, end);
}

std::string Words::take_path(std::string_view what) {
  rest_ = trim(rest_);
  if (rest_.empty() || rest_.starts_with('"')) return take(what);
  const std::size_t end = std::min(rest_.find_first_of(" \t\n="), rest_.size());
  return std::string(std::exchange(rest_, rest_.substr(end)).substr(0, end));
}

std::string_view Words::take_rest(std::string_view what) {
  if (is_done()) fail("expected {}, found the end of the line", what);
  return trim(std::exchange(rest_, {}));
}

void Words::finish() const {
  if (!is_done()) fail("expected the end of the line, found {}", show(rest_));
}

}  // namespace skep::testing
