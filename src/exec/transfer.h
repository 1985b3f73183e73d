#pragma once

#include "exec/call.h"

// The data of a call that sends or receives, whichever of their forms it has.
namespace skep::exec {

// A write(2) or writev(2) that ptrace has diverted to the listener has one of these numbers, which
// Linux never implemented.
inline constexpr std::int64_t kSpareForWrite = 183;
inline constexpr std::int64_t kSpareForWritev = 184;

// Up to `most` bytes of what it sends. Absent if they cannot be read.
std::optional<Bytes> read_sent(Call& call, std::size_t most);

// Its MSG_* flags.
int transfer_flags(const Call& call);

// Answers recvfrom(2) or recvmsg(2) with one datagram.
std::int64_t give_datagram(Call& call, ByteView datagram, ByteView sender);

}  // namespace skep::exec
