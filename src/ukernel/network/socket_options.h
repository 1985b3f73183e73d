#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "ukernel/network/sockets.h"

// The options that bpf_setsockopt and bpf_getsockopt reach.
namespace skep::ukernel {

// One whose value is an int.
struct SocketOption {
  enum class Rule : std::uint8_t {
    kRange,    // A value outside it is refused.
    kFlag,     // Any value but 0 becomes 1.
    kByte,     // Only the low bits count.
    kAtLeast,  // A lower value is raised.
    kBuffer,   // Likewise, after it is doubled.
  };

  std::string_view name;
  int level = 0;
  int number = 0;
  Rule rule = Rule::kRange;
  std::int32_t initial = 0;
  std::int32_t least = std::numeric_limits<std::int32_t>::min();
  std::int32_t most = std::numeric_limits<std::int32_t>::max();
};

inline constexpr int kSockOpsFlagsOption = 1008;  // At TCP's level.
inline constexpr std::int32_t kAllSockOpsFlags = 0x7f;

const SocketOption* find_socket_option(int level, int number);
const SocketOption* find_socket_option(std::string_view name);

// Each returns 0 or an error. The first describes what it did, as in "SO_MARK 7".
int set_socket_option(Socket& socket, int level, int number, ByteView value, std::string& shown);
int get_socket_option(const Socket& socket, int level, int number, MutableByteView value);

}  // namespace skep::ukernel
