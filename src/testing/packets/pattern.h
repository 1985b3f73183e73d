#pragma once

#include <vector>

#include "testing/packets/protocols.h"

namespace skep::testing {

// A packet, of which some parts may be left open. `{bytes}` alone matches just those bytes.
struct PacketPattern {
  Bytes bytes;
  Bytes wildcards;  // By byte: the bits that may be anything. It may be shorter than `bytes`.
  bool has_any_rest = false;
  std::vector<Layer> layers;

  // With the open parts taken from `actual`, and with the lengths and checksums that are right for
  // the result, unless they were given. So `actual` matches only if it equals this.
  Bytes complete(ByteView actual = {}) const;
};

}  // namespace skep::testing
