#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/message.h"
#include "link/map_plan.h"
#include "link/target.h"

namespace skep::verifier {

struct MapVerdict {
  Message refusal;    // Empty if the kernel creates it.
  Message left_open;  // What the definition leaves for its loader to settle.
};

// What becomes of one plan on the target's kernel. A loader whose types the kernel refuses tries
// again without them, and the plan then loses its types too. So does one with no special field
// that this kernel knows of.
//
// `types_refusal` is empty if the kernel took the object's BTF.
MapVerdict predict_creation(MapPlan& plan, const Target& target, std::uint32_t cpus,
                            const std::string& types_refusal);

// Why the kernel refuses the type of the key, of a map whose value has one.
std::optional<std::string> find_unfit_key(const MapSpec& spec);

// Why the struct_ops maps that one of the object's sections defines cannot be created, or else
// nothing. What concerns a single operation is judged with its program.
Message find_struct_ops_refusal(const Object& object, std::uint32_t section, const Target& target);

// Why `inner` cannot be put in a map of maps like `outer`, or else nothing.
Message find_misfit(const MapSpec& outer, const MapSpec& inner);

}  // namespace skep::verifier
