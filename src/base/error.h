#pragma once

#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace skep {

enum class ErrorKind : std::uint8_t {
  kBadInput,  // Bad usage, a broken file or a failing system.
  kRefused,   // Well-formed input that an engine or a target will not take.
};

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::kBadInput)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), ErrorKind::kRefused);
}

// The system's sentence for an error number.
std::string describe_errno(int error_number);

// Fails with "ACTION: " and the sentence for the current errno.
[[noreturn]] void fail_with_errno(std::string_view action);

// Runs `step`, and puts "PLACE: " before the message of any Error that it throws.
template <std::invocable Step>
decltype(auto) with_context(std::string_view place, Step&& step) {
  try {
    return std::forward<Step>(step)();
  } catch (const Error& cause) {
    throw Error(fmt::format("{}: {}", place, cause.what()), cause.kind());
  }
}

// As above with "NOUN NAME: ", which is formatted only on failure.
template <typename Name, std::invocable Step>
decltype(auto) with_context(std::string_view noun, const Name& name, Step&& step) {
  try {
    return std::forward<Step>(step)();
  } catch (const Error& cause) {
    throw Error(fmt::format("{} {}: {}", noun, name, cause.what()), cause.kind());
  }
}

}  // namespace skep
