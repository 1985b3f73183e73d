#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/message.h"
#include "verifier/diagnostic.h"

namespace skep::verifier {

// Ends the walk. It never leaves this layer: verify_program turns it into a verdict.
struct Rejection {
  Message cause;
  std::optional<std::uint32_t> slot;    // By default, where the walk is.
  std::optional<std::uint8_t> culprit;  // The register to describe.
  Message advice;
  bool is_unmodelled = false;  // We cannot tell what the kernel would say.
  Diagnostic diagnostic;
};

template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
[[noreturn]] void reject_at(std::uint32_t slot, fmt::format_string<Args...> format,
                            Args&&... args) {
  throw Rejection{fmt::format(format, std::forward<Args>(args)...), slot};
}

template <typename... Args>
[[noreturn]] void blame(std::uint8_t culprit, std::string_view advice,
                        fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{.cause = fmt::format(format, std::forward<Args>(args)...),
                  .culprit = culprit,
                  .advice = advice};
}

// The same three, with the kernel's own words.
template <typename... Args>
[[noreturn]] void reject(const Diagnostic& said, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw Rejection{.cause = fmt::format(format, std::forward<Args>(args)...), .diagnostic = said};
}

template <typename... Args>
[[noreturn]] void reject_at(const Diagnostic& said, std::uint32_t slot,
                            fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{
      .cause = fmt::format(format, std::forward<Args>(args)...), .slot = slot, .diagnostic = said};
}

template <typename... Args>
[[noreturn]] void blame(const Diagnostic& said, std::uint8_t culprit, std::string_view advice,
                        fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{.cause = fmt::format(format, std::forward<Args>(args)...),
                  .culprit = culprit,
                  .advice = advice,
                  .diagnostic = said};
}

template <typename... Args>
[[noreturn]] void give_up(fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{.cause = fmt::format(format, std::forward<Args>(args)...), .is_unmodelled = true};
}

template <typename... Args>
[[noreturn]] void give_up(Remedy remedy, fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{.cause = fmt::format(format, std::forward<Args>(args)...) + Message(remedy),
                  .is_unmodelled = true};
}

// The usual fixes. tests/cli/test_advice.py applies these, and those that the rules spell out.
namespace advice {
inline constexpr std::string_view kNone;
inline constexpr std::string_view kTestForNull = "test it against NULL first";
inline constexpr std::string_view kBound =
    "test the index or size with an unsigned comparison just before; if the compiler tests a copy, "
    "add barrier_var()";
inline constexpr std::string_view kTestPacketEnd =
    "compare this very pointer, plus the size, with data_end first";
inline constexpr std::string_view kProbeRead =
    "read other memory with bpf_probe_read_kernel() or bpf_probe_read_user()";
inline constexpr std::string_view kBoundPacketOffset =
    "test the variable offset against a limit before adding it, since a comparison with data_end "
    "counts only if the whole offset cannot pass 65535";
inline constexpr std::string_view kReloadPacket =
    "load data and data_end from the context again after that call, and repeat the comparison";
inline constexpr std::string_view kNoCallback =
    "this kernel has no callbacks; call the function in a loop with a constant bound";
inline constexpr std::string_view kReleaseLater = "release it only after its last use";
inline constexpr std::string_view kInitialise = "initialise the whole variable, its padding too";
inline constexpr std::string_view kRelease = "release it on every path";
inline constexpr std::string_view kKeepPointer =
    "leave the pointer as it was given, and put the offset in the access";
}  // namespace advice

}  // namespace skep::verifier
