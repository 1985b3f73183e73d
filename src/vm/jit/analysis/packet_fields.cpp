#include "vm/jit/analysis/packet_fields.h"

#include "linux/contexts.h"

namespace skep::jit {

std::optional<std::int64_t> packet_field_loaded_by(const Function& function, const Node& node,
                                                   ContextKind context) {
  if (!node.is(Op::kLoad) || node.bytes != 4 || node.sign_extends || !has_packet(context) ||
      !function.is_state(node.inputs[0], state::kContext)) {
    return std::nullopt;
  }
  if (node.imm == layout_of(context).offset_of(PointsTo::kPacket)) return state::kPacketData;
  if (node.imm == layout_of(context).offset_of(PointsTo::kPacketEnd)) return state::kPacketEnd;
  return std::nullopt;
}

}  // namespace skep::jit
