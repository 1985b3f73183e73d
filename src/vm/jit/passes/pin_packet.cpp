#include "vm/jit/analysis/epochs.h"
#include "vm/jit/analysis/packet_fields.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {

void pin_packet(Function& function, const Unit& unit) {
  const ContextKind context = unit.bound().context();
  if (!has_packet(context)) return;
  std::vector<std::pair<Value, std::int64_t>> loads;
  function.for_each_node([&](Value value, const Node& node) {
    if (!node.is(Op::kLoad)) return;
    if (const auto field = packet_field_loaded_by(function, node, context))
      loads.emplace_back(value, *field);
  });
  if (loads.empty()) return;
  const Epochs epochs = Epochs::of_packet(function, Cfg(function), unit);
  const Value data = function.state(state::kPacketData);
  const Value end = function.state(state::kPacketEnd);
  for (const auto& [load, field] : loads) {
    if (epochs.at(load) == 0) function.replace(load, field == state::kPacketData ? data : end);
  }
  dce(function);
}

}  // namespace skep::jit
