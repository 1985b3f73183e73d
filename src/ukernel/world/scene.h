#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace skep::ukernel {

class World;

// What a hook knows besides its context. A test sets these, and helpers report them.
struct Scene {
  explicit Scene(World& /*world*/) {}

  // The innermost frame first. By default each stack has one frame.
  std::optional<std::vector<std::uint64_t>> kernel_stack;
  std::optional<std::vector<std::uint64_t>> user_stack;

  std::vector<std::pair<std::uint64_t, std::uint64_t>> branches;  // From and to; the latest first.
  std::map<std::uint32_t, std::uint64_t> counters;                // By index in a perf event array.
  std::uint64_t attach_cookie = 0;
  bool is_session_return = false;
  std::uint64_t session_cookie_address = 0;

  struct {
    std::string name = "kernel/hostname";
    std::string value;
    std::optional<std::string> written;
  } sysctl;
};

}  // namespace skep::ukernel
