#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <utility>

namespace skep::verifier {

// How Linux reports a rejection. Loaders and test suites match on both parts.
struct Diagnostic {
  std::string text;  // What the log has just before the statistics.
  int error = 0;     // 0 if we do not know how Linux puts it.
};

template <typename... Args>
[[gnu::cold]] Diagnostic with_error(int error, fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...), error};
}

template <typename... Args>
[[gnu::cold]] Diagnostic denied(fmt::format_string<Args...> format, Args&&... args) {
  return with_error(EACCES, format, std::forward<Args>(args)...);
}

template <typename... Args>
[[gnu::cold]] Diagnostic invalid(fmt::format_string<Args...> format, Args&&... args) {
  return with_error(EINVAL, format, std::forward<Args>(args)...);
}

}  // namespace skep::verifier
