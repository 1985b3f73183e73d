// LLVM says that a frame's base is r10, but counts from the frame's lowest byte, and records the
// frame's size nowhere. So the size is inferred. It is at least as much as the code reaches below
// r10, and as the variables reach above the base; and unless the function calls nothing, it is a
// multiple of 8. Of the sizes that are left, the right one puts the most variables at offsets that
// the code names. A compiler that does count from r10 shows it by a negative offset.

#include "object/dwarf/frame_offsets.h"

#include <dwarf.h>

#include <algorithm>
#include <set>

namespace skep::dwarf {
namespace {

// By a load or store through r10, or by adding a constant to a copy of it.
std::set<std::int64_t> find_named_offsets(CodeView code) {
  std::set<std::int64_t> offsets;
  std::array<bool, 16> is_copy{};
  for (const Instruction& each : code) {
    if ((each.is_load() && each.src == kFrameRegister) ||
        ((each.is_store() || each.is_atomic()) && each.dst == kFrameRegister))
      offsets.insert(each.offset);
    if (!each.is_alu() && !each.is_load() && !each.is_wide()) continue;
    const bool is_immediate = !each.has_register_source();
    if (each.is_alu() && each.alu_op() == AluOp::kAdd && is_immediate && is_copy.at(each.dst))
      offsets.insert(each.imm);
    is_copy.at(each.dst) = each.is_alu() && each.alu_op() == AluOp::kMov && !is_immediate &&
                           each.src == kFrameRegister;
  }
  return offsets;
}

void for_each_frame_operand(std::span<Local> locals, const auto& visit) {
  for (Local& local : locals) {
    for (Location& location : local.locations) {
      for (Operation& operation : location.expression) {
        if (operation.code == DW_OP_breg10) visit(operation.operand);
      }
    }
  }
}

std::int64_t infer_frame_bytes(std::span<Local> locals, CodeView code) {
  std::set<std::int64_t> starts;
  for_each_frame_operand(
      locals, [&](std::uint64_t offset) { starts.insert(static_cast<std::int32_t>(offset)); });
  if (starts.empty() || *starts.begin() < 0) return 0;

  const std::set<std::int64_t> named = find_named_offsets(code);
  std::int64_t least = std::max(*starts.rbegin() + 1, named.empty() ? 0 : -*named.begin());
  for (const Local& local : locals) {
    if (local.frame_offset)
      least = std::max(least, std::int64_t{*local.frame_offset} + local.type.size_bytes());
  }
  const bool calls = std::ranges::count(code, kCallOpcode, &Instruction::opcode) != 0;
  const std::uint64_t step = calls ? kSlotBytes : 1;
  const auto first = static_cast<std::int64_t>(round_up<std::uint64_t>(least, step));
  std::int64_t best = first;
  std::int64_t most = 0;
  for (std::int64_t bytes = first; bytes < first + std::int64_t{kSlotBytes};
       bytes += static_cast<std::int64_t>(step)) {
    const std::int64_t count = std::ranges::count_if(
        starts, [&](std::int64_t each) { return named.contains(each - bytes); });
    if (count > most) best = bytes;
    most = std::max(most, count);
  }
  return best;
}

}  // namespace

void correct_frame_offsets(std::span<Local> locals, CodeView code) {
  const std::int64_t frame_bytes = infer_frame_bytes(locals, code);
  for_each_frame_operand(locals, [&](std::uint64_t& offset) { offset -= frame_bytes; });
  for (Local& local : locals) {
    if (local.frame_offset) local.frame_offset = *local.frame_offset - frame_bytes;
  }
}

}  // namespace skep::dwarf
