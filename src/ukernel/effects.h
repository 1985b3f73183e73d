#pragma once

#include <array>
#include <string_view>

// The names of what a run can do to the world, besides changing its maps and its packet. A test
// expects each by its name, as docs/world.md lists them.
namespace skep::ukernel::effect {

inline constexpr std::string_view kRedirect = "redirect";
inline constexpr std::string_view kSignal = "signal";
inline constexpr std::string_view kOverride = "override";
inline constexpr std::string_view kRetval = "retval";
inline constexpr std::string_view kOutput = "output";
inline constexpr std::string_view kSysctl = "sysctl";
inline constexpr std::string_view kSecureExec = "secureexec";
inline constexpr std::string_view kRemote = "remote";

inline constexpr std::array kAll{kRedirect, kSignal, kOverride,   kRetval,
                                 kOutput,   kSysctl, kSecureExec, kRemote};

}  // namespace skep::ukernel::effect
