#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "link/target.h"
#include "object/object.h"

// Externs in ".kconfig", which a loader supplies as one more section of read-only data.
namespace skep {

struct KconfigLayout {
  std::vector<std::optional<std::uint32_t>> offsets;  // By extern.
  std::uint32_t size_bytes = 0;
};

KconfigLayout lay_out_kconfig(const Object& object);

// An option's text, or that of a fact such as LINUX_KERNEL_VERSION.
std::optional<std::string> find_kconfig(Target& target, std::string_view name);

// What the target lacks stays zero.
Bytes fill_kconfig(const Object& object, Target& target);

}  // namespace skep
