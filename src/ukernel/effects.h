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

// docs/network.md has these, and the first above.
inline constexpr std::string_view kDirection = "direction";
inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kXsk = "xsk";
inline constexpr std::string_view kNextHop = "nexthop";
inline constexpr std::string_view kSocket = "socket";
inline constexpr std::string_view kAddress = "address";
inline constexpr std::string_view kBind = "bind";
inline constexpr std::string_view kSetsockopt = "setsockopt";
inline constexpr std::string_view kDestroy = "destroy";
inline constexpr std::string_view kApply = "apply";
inline constexpr std::string_view kCork = "cork";
inline constexpr std::string_view kAck = "ack";
inline constexpr std::string_view kReserve = "reserve";
inline constexpr std::string_view kTcpOption = "tcp_option";
inline constexpr std::string_view kTunnel = "tunnel";
inline constexpr std::string_view kTunnelOptions = "tunnel_options";
inline constexpr std::string_view kFlow = "flow";

inline constexpr std::array kAll{kRedirect,   kSignal,     kOverride, kRetval,        kOutput,
                                 kSysctl,     kSecureExec, kRemote,   kDirection,     kCpu,
                                 kXsk,        kNextHop,    kSocket,   kAddress,       kBind,
                                 kSetsockopt, kDestroy,    kApply,    kCork,          kAck,
                                 kReserve,    kTcpOption,  kTunnel,   kTunnelOptions, kFlow};

}  // namespace skep::ukernel::effect
