#pragma once

#include <atomic>
#include <cstdint>

#include "isa/arithmetic.h"
#include "isa/instruction.h"

// What instructions compute. T is uint32_t or uint64_t, or for atomics any unsigned type.
namespace skep::vm {

template <std::unsigned_integral T>
[[gnu::always_inline]] constexpr T compute(AluOp op, T a, T b, std::int32_t offset) {
  switch (op) {
    case AluOp::kAdd: return a + b;
    case AluOp::kSub: return a - b;
    case AluOp::kMul: return a * b;
    case AluOp::kDiv: return offset == 0 ? divide(a, b) : divide_signed(a, b);
    case AluOp::kMod: return offset == 0 ? modulo(a, b) : modulo_signed(a, b);
    case AluOp::kOr: return a | b;
    case AluOp::kAnd: return a & b;
    case AluOp::kXor: return a ^ b;
    case AluOp::kLsh: return a << shift_count(b);
    case AluOp::kRsh: return a >> shift_count(b);
    case AluOp::kArsh: return as_signed(a) >> shift_count(b);
    case AluOp::kNeg: return -a;
    default: return offset == 0 ? b : sign_extend(b, offset);
  }
}

template <std::unsigned_integral T>
[[gnu::always_inline]] constexpr bool holds(JumpOp op, T a, T b) {
  switch (op) {
    case JumpOp::kEq: return a == b;
    case JumpOp::kNe: return a != b;
    case JumpOp::kGt: return a > b;
    case JumpOp::kGe: return a >= b;
    case JumpOp::kLt: return a < b;
    case JumpOp::kLe: return a <= b;
    case JumpOp::kSgt: return as_signed(a) > as_signed(b);
    case JumpOp::kSge: return as_signed(a) >= as_signed(b);
    case JumpOp::kSlt: return as_signed(a) < as_signed(b);
    case JumpOp::kSle: return as_signed(a) <= as_signed(b);
    default: return (a & b) != 0;
  }
}

// Calls `visit` with a zero of the unsigned type that has so many bytes.
auto with_size(unsigned bytes, const auto& visit) {
  switch (bytes) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

// For every operation but a load. `operand` is the source register.
template <std::unsigned_integral T>
void apply_atomic(AtomicOp op, std::uint64_t address, std::uint64_t& operand, std::uint64_t& r0) {
  const std::atomic_ref<T> target(*pointer_to<T>(address));
  const auto value = static_cast<T>(operand);
  T old = 0;
  switch (op) {
    case AtomicOp::kAdd:
    case AtomicOp::kFetchAdd: old = target.fetch_add(value); break;
    case AtomicOp::kOr:
    case AtomicOp::kFetchOr: old = target.fetch_or(value); break;
    case AtomicOp::kAnd:
    case AtomicOp::kFetchAnd: old = target.fetch_and(value); break;
    case AtomicOp::kXor:
    case AtomicOp::kFetchXor: old = target.fetch_xor(value); break;
    case AtomicOp::kExchange: old = target.exchange(value); break;
    case AtomicOp::kCompareExchange:
      old = static_cast<T>(r0);
      target.compare_exchange_strong(old, value);
      r0 = old;
      return;
    default: target.store(value, std::memory_order_release);
  }
  if (fetches(op)) operand = old;
}

}  // namespace skep::vm
