#include <bit>

#include "vm/helper.h"
#include "vm/jit/emit/emitter.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

Location constant(std::int64_t number) { return {Location::Kind::kConstant, number}; }

template <typename Function>
std::uint64_t code_of(Function* function) {
  return reinterpret_cast<std::uintptr_t>(function);
}

}  // namespace

// How far RunState::frame must go down to pass the inlined frames. A large native frame counts as
// more of them, so that the limit on calls bounds the native stack too.
std::int32_t Emitter::frame_drop(const Node& call) const {
  constexpr std::int32_t kNativeBytesPerFrame = 2048;
  return (static_cast<std::int32_t>(call.detail) + frame_bytes_ / kNativeBytesPerFrame) *
         vm::kFrameStride;
}

std::vector<Location> Emitter::locate(std::span<const Value> values) const {
  std::vector<Location> places;
  for (const Value value : values) places.push_back(location(value));
  return places;
}

void Emitter::pass(std::span<const Location> arguments) {
  std::vector<Move> moves;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is(Location::Kind::kNone))
      moves.push_back({Location::of_register(file_.arguments.at(i)), arguments[i]});
  }
  move_all(std::move(moves));
}

void Emitter::emit_call(Value value, const Node& node) {
  const auto for_each_saved = [&](auto&& visit) {
    Location slot{Location::Kind::kSlot, allocation_.slot_count};
    for (RegisterSet left = allocation_.saved_around.at(value); left != 0;
         left &= left - 1, ++slot.number) {
      visit(Location::of_register(std::countr_zero(left)), slot);
    }
  };
  for_each_saved([&](Location reg, Location slot) { move(slot, reg); });
  const std::vector<Location> inputs = locate(node.inputs);
  if (node.is(Op::kCallFunction)) {
    pass(inputs);
    store_steps();
    call_function(node, frame_drop(node) + vm::kFrameStride);
    load_steps();
  } else if (node.is(Op::kFindInHash)) {
    pass(std::array{constant(node.imm), inputs[0], inputs[1]});
    call_native(code_of(finder_in(node.object<vm::MapBase>().layout())));
  } else if (node.is(Op::kLoadPacket)) {
    pass(std::array{Location::of_register(file_.state), inputs[0], constant(node.bytes)});
    call_native(code_of(vm::load_from_packet));
  } else {
    call_helper(node);
  }
  // The result's register may be one of those that are restored.
  move(Location::of_register(file_.spare), Location::of_register(file_.result));
  for_each_saved([&](Location reg, Location slot) { move(reg, slot); });
  move(location(value), Location::of_register(file_.spare));
}

void Emitter::call_helper(const Node& node) {
  constexpr Location kScratch{Location::Kind::kState, offsetof(vm::RunState, scratch)};
  vm::HelperFunction function = call_numbered_helper;
  bool may_fault = true;
  bool may_call_back = true;
  if (node.is(Op::kCallByNumber)) {
    move(kScratch, location(node.inputs.back()));
  } else {
    const auto& helper = node.object<const vm::Helper>();
    function = node.trusted ? helper.function : call_untrusted_helper;
    may_call_back = helper.takes_callback();
    may_fault = !node.trusted || helper.traits.may_fault || may_call_back;
    if (!node.trusted) move(kScratch, constant(node.imm));
  }
  std::vector<Location> arguments = locate(node.inputs);
  arguments.resize(kArgumentCount);
  arguments.push_back(Location::of_register(file_.state));
  pass(arguments);
  if (!may_fault) return call_native(code_of(function));
  store_steps();
  call_guarded(code_of(function), node, may_call_back ? frame_drop(node) : 0);
  load_steps();
}

}  // namespace skep::jit
