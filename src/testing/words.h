#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace skep::testing {

// Takes one statement's text apart, from the left.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  bool is_done() const;

  // Up to white space, "[", "=", "," or "/", or else what is inside quotes. Fails for want of
  // `what`.
  std::string take(std::string_view what);

  // Takes this word or sign, if it is next.
  bool accept(std::string_view word);
  void require(std::string_view word);

  // What is between square brackets, if they come next.
  std::optional<std::string_view> take_bracketed();

  // JSON's text, if a quote or a bracket comes next.
  std::optional<std::string_view> take_group();

  // As take(), but only white space ends it.
  std::string take_path(std::string_view what);

  std::string_view take_rest(std::string_view what);
  void finish() const;

 private:
  std::string_view rest_;
};

// Just past the string or the brackets that start `text`; npos if they never end.
std::size_t find_end_of_group(std::string_view text);

}  // namespace skep::testing
