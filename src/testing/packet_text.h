#pragma once

#include "testing/packets/pattern.h"
#include "testing/words.h"

namespace skep::testing {

// Layers such as `ipv4 dst=10.0.0.1 id=* / udp dport=53 / any`, as docs/packets.md has them. An
// Ethernet header is put before a layer that needs one.
PacketPattern parse_packet_pattern(Words& words);

// The same without wildcards, and with its lengths and checksums filled in.
Bytes parse_packet(Words& words);

}  // namespace skep::testing
