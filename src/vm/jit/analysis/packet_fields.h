#pragma once

#include <cstdint>
#include <optional>

#include "linux/program_types.h"
#include "vm/jit/ir/function.h"

namespace skep::jit {

// state::kPacketData or state::kPacketEnd, if this loads the context's field of that meaning.
std::optional<std::int64_t> packet_field_loaded_by(const Function& function, const Node& node,
                                                   ContextKind context);

}  // namespace skep::jit
