#include "vm/jit/ir/print.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "vm/helper.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

constexpr auto kConditionNames = std::to_array<std::string_view>(
    {"==", "!=", "<", ">=", ">", "<=", "s<", "s>=", "s>", "s<=", "&", "!&"});

std::string name_state(std::int64_t field) {
  switch (field) {
    case state::kFrame: return "frame";
    case state::kContext: return "context";
    case state::kCpu: return "cpu";
    case state::kPacketData: return "packet_data";
    case state::kPacketEnd: return "packet_end";
    case state::kRandom: return "random";
    case state::kPacketSize: return "packet_size";
    case state::kContextBytes: return "context_bytes";
    case state::kStackBegin: return "stack_begin";
    case state::kResultProvenance: return "result_provenance";
    default: return fmt::format("provenance_{}", 1 + (field - state::argument_provenance(0)) / 8);
  }
}

std::string describe_vector(const Node& node) {
  const auto [action, op, lane_bytes, target, a, b] = node.vector;
  switch (action) {
    case VectorAction::kSplat: return fmt::format("x{} = splat.{}", target, lane_bytes);
    case VectorAction::kLoad: return fmt::format("x{} = load.{}", target, lane_bytes);
    case VectorAction::kStore: return fmt::format("store x{} at", a);
    case VectorAction::kCombine:
      return fmt::format("x{} = {}.{} x{}, {}", target, info(op).name, lane_bytes, a,
                         is_shift(op) ? std::to_string(node.imm) : fmt::format("x{}", b));
    case VectorAction::kAnyLane:
      return fmt::format("any.{} x{} {} x{}", lane_bytes, a,
                         kConditionNames.at(static_cast<std::size_t>(node.condition)), b);
    case VectorAction::kReduce:
      return fmt::format("reduce {}.{} x{}", info(op).name, lane_bytes, a);
    default: return "finish";
  }
}

class Printer {
 public:
  explicit Printer(const Function& function)
      : function_(function),
        value_numbers_(function.size()),
        block_numbers_(function.blocks.size()) {
    std::uint32_t next = 0;
    function.for_each_node([&](Value value, const Node& node) {
      if (info(node.op).has_value) value_numbers_[value] = next++;
    });
    for (std::size_t i = 0; i < function.layout.size(); ++i) block_numbers_[function.layout[i]] = i;
  }

  std::string print() const {
    std::string text;
    for (const BlockId block : function_.layout) {
      text += fmt::format("b{}:\n", block_numbers_[block]);
      for (const Value value : function_.blocks[block].nodes) {
        const Node& node = function_[value];
        text += info(node.op).has_value ? fmt::format("  {} = ", name(value)) : "  ";
        text += describe(node) + "\n";
      }
    }
    return text;
  }

 private:
  std::string name(Value value) const {
    const Node& node = function_[value];
    if (node.fused) return describe(node);
    if (!node.is(Op::kConstant)) return fmt::format("v{}", value_numbers_[value]);
    constexpr std::int64_t kLargestDecimal = 9999;
    if (node.imm >= -kLargestDecimal && node.imm <= kLargestDecimal)
      return std::to_string(node.imm);
    return fmt::format("{:#x}", static_cast<std::uint64_t>(node.imm));
  }

  static std::string attribute(const Node& node) {
    switch (node.op) {
      case Op::kState:
      case Op::kReadState:
      case Op::kWriteState: return name_state(node.imm);
      case Op::kVector: return describe_vector(node);
      case Op::kElement:
      case Op::kFindInHash:
      case Op::kTailCall: return node.object<vm::MapBase>().spec().name;
      case Op::kCallHelper:
        return node.object<vm::Helper>().describe() + (node.trusted ? " trusted" : "");
      case Op::kCheck:
        return std::string(node.writes ? "write" : "read") + (node.expects_packet ? " packet" : "");
      case Op::kParameter:
      case Op::kInlinedFrame:
      case Op::kGet:
      case Op::kSet:
      case Op::kSignExtend:
      case Op::kSwapBytes:
      case Op::kCallFunction:
      case Op::kCharge: return std::to_string(node.imm);
      default: return "";
    }
  }

  std::string describe(const Node& node) const {
    std::vector<std::string> parts;
    parts.reserve(node.inputs.size() + 2);
    for (const Value input : node.inputs) parts.push_back(name(input));
    if (has_address(node.op)) {
      std::string index;
      if (node.has_index()) {
        index = fmt::format("+{}*{}", parts.back(), 1 << node.index_shift);
        parts.pop_back();
      }
      parts[0] = fmt::format("[{}{}{:+}]", parts[0], index, node.imm);
    }
    if (node.is(Op::kBranch) || node.is(Op::kSelect)) {
      parts[1] = fmt::format("{} {} {}", parts[0],
                             kConditionNames[static_cast<std::size_t>(node.condition)], parts[1]);
      parts.erase(parts.begin());
    }
    if (node.is(Op::kBranch) || node.is(Op::kJump)) {
      for (const BlockId next : function_.blocks[node.block].successors) {
        parts.push_back(fmt::format("b{}", block_numbers_[next]));
      }
    }
    std::string text(info(node.op).name);
    if (node.bytes != 0) text += fmt::format(".{}{}", node.sign_extends ? "s" : "", node.bytes);
    if (node.bits == 32) text += "32";
    if (const std::string extra = attribute(node); !extra.empty()) text += " " + extra;
    return parts.empty() ? text : text + " " + join(parts, ", ");
  }

  const Function& function_;
  std::vector<std::uint32_t> value_numbers_;
  std::vector<std::uint32_t> block_numbers_;
};

}  // namespace

std::string print_function(const Function& function) { return Printer(function).print(); }

}  // namespace skep::jit
