#include "vm/jit/analysis/known_bits.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "isa/arithmetic.h"

namespace skep::jit {
namespace {

constexpr std::uint64_t kAll = ~std::uint64_t{0};

std::uint64_t bits_between(unsigned low, unsigned high) { return low_bits(high) & ~low_bits(low); }

}  // namespace

KnownBits::KnownBits(const Function& function) : function_(function), possible_(function.size()) {}

KnownBits::KnownBits(const Function& function, const Cfg& cfg) : KnownBits(function) {
  for (const BlockId block : cfg.tree_order()) {
    enter(cfg, block);
    if (cfg.tree_rank(block) < settled_blocks_) continue;
    for (const Value value : function.blocks[block].nodes)
      possible_[value] = derive(function[value]);
  }
}

// Takes the blocks from a header to the last that goes back to one of them. It starts from "no bit
// can be set", and adds bits until nothing changes. Later rounds see only the nodes that depend on
// a header's phi and can still gain a bit.
void KnownBits::settle(const Cfg& cfg, BlockId header) {
  may_grow_.resize(function_.size());
  unsettled_.clear();
  settled_blocks_ = cfg.tree_rank(header);
  for (std::uint32_t last = settled_blocks_; settled_blocks_ <= last; ++settled_blocks_) {
    const BlockId block = cfg.tree_order()[settled_blocks_];
    const bool is_header = cfg.is_header(block);
    if (is_header) {
      for (const BlockId from : function_.blocks[block].predecessors)
        last = std::max(last, cfg.tree_rank(from));
    }
    for (const Value value : function_.blocks[block].nodes) {
      const Node& node = function_[value];
      possible_[value] = derive(node);
      if (possible_[value] == kAll || has_address(node.op)) continue;
      const bool is_carried = is_header && node.is(Op::kPhi);
      bool may_grow = is_carried;
      for (const Value input : node.inputs) may_grow |= may_grow_[input] != 0;
      may_grow_[value] = may_grow ? 1 : 0;
      if (may_grow) unsettled_.push_back({value, is_carried});
    }
  }
  constexpr int kPatientRounds = 2;
  constexpr int kMostRounds = 10;
  bool changed = true;
  for (int round = 1; std::exchange(changed, false); ++round) {
    std::erase_if(unsettled_, [&](Unsettled each) {
      std::uint64_t& known = possible_[each.value];
      std::uint64_t bits = known | derive(function_[each.value]);
      if (each.is_carried) {
        // A counter would gain one bit a round.
        if (round >= kPatientRounds && bits != known)
          bits = bits_between(std::countr_zero(bits), bits > kLowHalf ? 64 : 32);
        if (round >= kMostRounds) bits = kAll;
        changed |= bits != known;
      }
      return (known = bits) == kAll;
    });
  }
}

void KnownBits::update(Value value) {
  if (value >= possible_.size()) possible_.resize(function_.size() + 64, kAll);
  possible_[value] = derive(function_[value]);
}

std::uint64_t KnownBits::derive_binary(const Node& node) const {
  const std::uint64_t a = possible(node.inputs[0]) & low_bits(node.bits);
  const std::uint64_t b = possible(node.inputs[1]) & low_bits(node.bits);
  const bool by_constant = function_[node.inputs[1]].is(Op::kConstant);
  const unsigned count = b % node.bits;
  switch (node.op) {
    case Op::kAdd:
      return (a & b) == 0 ? a | b
                          : bits_between(std::countr_zero(a | b), std::bit_width(a | b) + 1);
    case Op::kSubtract: return bits_between(std::countr_zero(a | b), 64);
    case Op::kMultiply:
      return bits_between(std::countr_zero(a) + std::countr_zero(b),
                          std::bit_width(a) + std::bit_width(b));
    case Op::kMultiplyHigh: return low_bits(std::min(std::bit_width(a), std::bit_width(b)));
    case Op::kDivide:
    case Op::kModulo: return low_bits(std::bit_width(a));
    case Op::kAnd: return a & b;
    case Op::kOr:
    case Op::kXor: return a | b;
    case Op::kShiftLeft: return by_constant ? a << count : kAll;
    case Op::kShiftRight: return by_constant ? a >> count : low_bits(std::bit_width(a));
    case Op::kShiftSigned: return by_constant ? sign_extend(a, node.bits) >> count : kAll;
    default: return kAll;
  }
}

std::uint64_t KnownBits::derive(const Node& node) const {
  if (is_binary(node.op)) return derive_binary(node) & low_bits(node.bits);
  switch (node.op) {
    case Op::kAlias: return possible(node.imm);
    case Op::kPhi: {
      std::uint64_t bits = 0;
      for (const Value input : node.inputs) bits |= possible(input);
      return bits;
    }
    case Op::kSelect: return possible(node.inputs[2]) | possible(node.inputs[3]);
    case Op::kSignExtend:
      return sign_extend(possible(node.inputs[0]), node.imm) & low_bits(node.bits);
    case Op::kSwapBytes: return swap_bytes(possible(node.inputs[0]), node.imm);
    // A packet's address fits 32 bits, but cutting it to those must stay: that makes it a number.
    case Op::kLoad:
    case Op::kAtomic: return node.sign_extends || node.tracks ? kAll : low_bits(node.bytes * 8);
    case Op::kState:
      return node.imm == state::kCpu || node.imm == state::kContextBytes ? kLowHalf : kAll;
    default: return kAll;
  }
}

}  // namespace skep::jit
