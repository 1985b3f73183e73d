#include <bit>

#include "jit/x86/emitter.h"
#include "runtime/helpers/helper.h"
#include "runtime/maps/hash_map.h"
#include "runtime/maps/program_array.h"

namespace skep::jit::x86 {

using namespace asmjit::x86::regs;

void Emitter::store_steps() {
  if (steps_in_register_) a_.mov(field::kStepsLeft, kSteps);
}

void Emitter::load_steps() {
  if (steps_in_register_) a_.mov(kSteps, field::kStepsLeft);
}

// How far RunState::frame must go down to pass the inlined frames. A large native frame counts as
// more of them, so that the limit on calls bounds the native stack too.
std::int32_t Emitter::frame_drop(const Node& call) const {
  constexpr std::int32_t kNativeBytesPerFrame = 2048;
  return (static_cast<std::int32_t>(call.detail) + frame_bytes_ / kNativeBytesPerFrame) *
         runtime::kFrameStride;
}

void Emitter::pass(const Node& node, std::size_t first_register, std::size_t count) {
  std::vector<Move> moves(count);
  for (std::size_t i = 0; i < count; ++i) {
    moves[i] = {Location::of_register(kArguments.at(first_register + i).id()),
                location(node.inputs[i])};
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
  if (node.is(Op::kCallFunction)) {
    call_function(node);
  } else if (node.is(Op::kFindInHash)) {
    pass(node, 1, 2);
    a_.mov(rdi, Imm(node.imm));
    call_native(a_, node.object<runtime::HashMap>().finder());
  } else if (node.is(Op::kLoadPacket)) {
    pass(node, 1, 1);
    a_.mov(rdi, kState);
    a_.mov(edx, node.bytes);
    call_native(a_, runtime::load_from_packet);
  } else {
    call_helper(node);
  }
  for_each_saved([&](Location reg, Location slot) { move(reg, slot); });
  finish(value, rax);
}

void Emitter::call_helper(const Node& node) {
  runtime::HelperFunction function = call_numbered_helper;
  bool may_fault = true;
  bool may_call_back = true;
  if (node.is(Op::kCallByNumber)) {
    a_.mov(field::kScratch, in_register(node.inputs.back(), rax));
  } else {
    const auto& helper = node.object<const runtime::Helper>();
    function = node.trusted ? helper.function : call_untrusted_helper;
    may_call_back = helper.takes_callback();
    may_fault = !node.trusted || helper.traits.may_fault || may_call_back;
    if (!node.trusted) {
      a_.mov(rax, Imm(node.imm));
      a_.mov(field::kScratch, rax);
    }
  }
  pass(node, 0, std::min<std::size_t>(node.inputs.size(), kArgumentCount));
  a_.mov(kArguments.back(), kState);
  if (!may_fault) {
    call_native(a_, function);
    return;
  }
  const std::int32_t drop = may_call_back ? frame_drop(node) : 0;
  a_.mov(field::kSite, node.site);
  store_steps();
  if (drop != 0) a_.sub(field::kFrame, drop);
  call_native(a_, function);
  if (drop != 0) a_.add(field::kFrame, drop);
  load_steps();
  a_.cmp(field::kFaulted, 0);
  a_.jne(stubs_.unwind);
}

void Emitter::call_function(const Node& node) {
  const std::int32_t drop = frame_drop(node) + runtime::kFrameStride;
  pass(node, 0, kArgumentCount);
  a_.mov(rax, field::kFrame);
  a_.sub(rax, drop);
  a_.cmp(rax, field::kLowestFrame);
  a_.jb(trap(Trap::kTooDeep, node));
  a_.mov(field::kFrame, rax);
  store_steps();
  a_.call(find_callee_(node.imm));
  load_steps();
  a_.add(field::kFrame, drop);
}

// The slot is read each time, so a changed array takes effect at once.
void Emitter::emit_tail_call(const Node& node) {
  const auto& array = node.object<const runtime::ProgramArray>();
  const std::uint64_t slots = address_of(static_cast<const void*>(array.slots()));
  const Label refused = a_.newLabel();
  if (const std::optional<std::uint64_t> known = f_.constant_of(node.inputs[0])) {
    if (*known >= array.spec().max_entries) return;
    a_.mov(rax, Imm(slots + *known * sizeof(void*)));
    a_.mov(rax, as::ptr(rax));
  } else {
    const as::Gp index = in_register(node.inputs[0], rcx);
    a_.cmp(index.r32(), array.spec().max_entries);
    a_.jae(refused);
    a_.mov(rax, Imm(slots));
    a_.mov(rax, as::ptr(rax, index, 3));
  }
  a_.test(rax, rax);
  a_.jz(refused);
  a_.cmp(field::kTailCallsLeft, 0);
  a_.jle(refused);
  a_.dec(field::kTailCallsLeft);
  leave();
  a_.jmp(as::qword_ptr(rax, offsetof(runtime::Routine, code)));
  a_.bind(refused);
}

void Emitter::emit_enter(const Node& node) {
  const Label refused = a_.newLabel();
  const as::Gp code = in_register(node.inputs[0], rax);
  a_.test(code, code);
  a_.jz(refused);
  leave();
  a_.jmp(code);
  a_.bind(refused);
}

}  // namespace skep::jit::x86
