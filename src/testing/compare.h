#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/json.h"
#include "btf/btf.h"
#include "testing/packets/pattern.h"

namespace skep::testing {

// A line for each; none if all is as expected.
using Differences = std::vector<std::string>;

std::string show_value(std::optional<btf::Type> type, ByteView bytes);

// Only the members that `expected` names are compared.
Differences compare_value(const std::string& name, const Json& expected,
                          std::optional<btf::Type> type, ByteView actual);

// The rows of hex that differ, and the fields in them.
Differences compare_packets(const PacketPattern& pattern, ByteView actual);
Differences compare_packets(ByteView expected, ByteView actual);

}  // namespace skep::testing
