#pragma once

#include <optional>
#include <string_view>

#include "btf/btf.h"

namespace skep::btf {

struct FoundMember : Member {
  bool is_in_union = false;
};

// Looks inside anonymous members too, and gives the offset from the start of `composite`.
std::optional<FoundMember> find_member(Type composite, std::string_view name);

}  // namespace skep::btf
