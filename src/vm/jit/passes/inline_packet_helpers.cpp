// Inlines the helpers that copy or sum a few bytes of a packet, when the count is a constant. The
// bytes then pass through registers, and mem2reg can promote the stack slots that they come from or
// go to. Each does what ukernel's helper does. Those that write keep the call, for every case but
// the usual one.

#include <bit>
#include <cerrno>

#include "vm/helper.h"
#include "vm/jit/ir/expand.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

constexpr std::uint32_t kMostInlinedBytes = 64;
constexpr std::uint64_t kLongestOffset = 0xffff;

std::optional<std::uint32_t> short_count(const Function& f, Value bytes) {
  const std::uint32_t count = f.constant_of(bytes).value_or(kLowHalf);
  return count <= kMostInlinedBytes ? std::optional(count) : std::nullopt;
}

class PacketHelper {
 public:
  explicit PacketHelper(Expansion& out) : out_(out), f_(out.function()), in_(out.call.inputs) {}

  // (context, offset, target, bytes). A socket buffer's helper clears the target if it fails.
  template <bool kIsXdp>
  void load_bytes() {
    const Value offset = low_half(in_[1]);
    const std::uint32_t bytes = *short_count(f_, in_[3]);
    out_.seldom_leave_if(Condition::kAbove, out_.add_with(Op::kAdd, offset, bytes),
                         read(state::kPacketSize), unusual_);
    if (kIsXdp)
      out_.seldom_leave_if(Condition::kAbove, offset, f_.constant(kLongestOffset), unusual_);
    copy(in_[2], out_.add(Op::kAdd, read(state::kPacketData), offset), bytes, 8);
    out_.finish(zero_);

    out_.begin(unusual_);
    const Value fault = f_.constant(-EFAULT);
    if (!kIsXdp) copy(in_[2], 0, bytes, 8);
    out_.finish(kIsXdp ? out_.select(Condition::kAbove, offset, f_.constant(kLongestOffset), fault,
                                     f_.constant(-EINVAL))
                       : fault);
  }

  // (context, offset, source, bytes, [flags])
  void store_bytes() {
    constexpr std::uint64_t kRecomputeChecksum = 1;  // Which changes nothing here.
    const std::uint32_t bytes = *short_count(f_, in_[3]);
    if (in_.size() > 4)
      out_.seldom_leave_if(Condition::kAbove, in_[4], f_.constant(kRecomputeChecksum), unusual_);
    copy(find_writable(bytes), in_[2], bytes, 4);
    finish_or_call();
  }

  // (context, offset, from, to, flags), whose low bits are the size of the field that changed.
  template <bool kIsTransport>
  void replace_checksum() {
    constexpr std::uint64_t kPseudoHeader = 0x10;
    constexpr std::uint64_t kZeroMeansNone = 0x20;
    const Value size =
        out_.add_with(Op::kAnd, in_[4], kIsTransport ? ~(kPseudoHeader | kZeroMeansNone) : ~0ULL);
    const Value is_short = f_.constant(2);
    const Value mask =
        out_.select(Condition::kEqual, size, is_short, f_.constant(0xffff), f_.constant(kLowHalf));
    const Value removed = out_.select(Condition::kEqual, size, zero_, zero_, invert(in_[2]));
    out_.seldom_leave_if(Condition::kAbove, size, f_.constant(4), unusual_);
    for (const Value even : {size, in_[1]})
      out_.seldom_leave_if(Condition::kNotEqual, out_.add_with(Op::kAnd, even, 1), zero_, unusual_);
    out_.seldom_leave_if(Condition::kNotEqual,
                         out_.select(Condition::kEqual, size, zero_, in_[2], zero_), zero_,
                         unusual_);
    const Value field = find_writable(2);
    const Value old = out_.load(field, 0, 2);
    const Value change =
        out_.add(Op::kAdd, out_.add(Op::kAnd, in_[3], mask), out_.add(Op::kAnd, removed, mask));
    const Value kept = out_.add(Op::kAnd, invert(old), kIsTransport ? f_.constant(kLowHalf) : mask);
    const Value sum = invert(fold_16(fold_32(out_.add(Op::kAdd, change, kept))));
    // Either zero has a meaning of its own in UDP.
    if (kIsTransport) {
      out_.seldom_leave_if(Condition::kEqual, old, zero_, unusual_);
      out_.seldom_leave_if(Condition::kNoBit, sum, f_.constant(0xffff), unusual_);
    }
    out_.store(field, 0, 2, sum);
    finish_or_call();
  }

  // (from, its bytes, to, its bytes, seed)
  void subtract_checksums() {
    const std::uint32_t from_bytes = *short_count(f_, in_[1]);
    const std::uint32_t to_bytes = *short_count(f_, in_[3]);
    const auto take_away = [&](Value seed) {
      return low_half(invert(add_up(in_[0], from_bytes, seed)));
    };
    Value sum = to_bytes == 0 && from_bytes != 0 ? take_away(invert(in_[4]))
                                                 : add_up(in_[2], to_bytes, in_[4]);
    if (from_bytes != 0 && to_bytes != 0) sum = fold_32(out_.add(Op::kAdd, sum, take_away(zero_)));
    out_.finish(fold_16(sum));
  }

 private:
  Value read(std::int64_t field) { return out_.add({.op = Op::kReadState, .imm = field}); }
  Value low_half(Value value) { return out_.add_with(Op::kAnd, value, kLowHalf); }
  Value invert(Value value) { return out_.add_with(Op::kXor, value, ~0ULL); }

  // Adding a number to itself with its halves exchanged leaves their ones' complement sum on top.
  Value fold(Value sum, std::uint8_t bits) {
    const Value half = f_.constant(bits / 2);
    const Value turned = out_.add({.op = Op::kRotateLeft, .bits = bits, .inputs = {sum, half}});
    const Value both = out_.add({.op = Op::kAdd, .bits = bits, .inputs = {sum, turned}});
    return out_.add({.op = Op::kShiftRight, .bits = bits, .inputs = {both, half}});
  }
  Value fold_32(Value sum) { return fold(sum, 64); }
  Value fold_16(Value sum) { return fold(sum, 32); }

  Value add_up(Value source, std::uint32_t bytes, Value seed) {
    Value sum = low_half(seed);
    for (std::uint32_t offset = 0; offset < bytes; offset += 4)
      sum = out_.add(Op::kAdd, sum, out_.load(source, offset, 4));
    return fold_32(sum);
  }

  Value find_writable(std::uint32_t bytes) {
    const Value offset = low_half(in_[1]);
    const Value place = out_.add(Op::kAdd, read(state::kPacketData), offset);
    out_.seldom_leave_if(Condition::kAbove, offset, f_.constant(kLongestOffset), unusual_);
    const Value end = read(state::kPacketEnd);
    out_.seldom_leave_if(Condition::kAbove, out_.add_with(Op::kAdd, place, bytes), end, unusual_);
    return place;
  }

  // All is loaded first, since the two may overlap. With no source, it stores zeroes.
  void copy(Value target, Value source, std::uint32_t bytes, std::uint32_t widest) {
    const auto for_each_piece = [&](const auto& visit) {
      for (std::uint32_t offset = 0; offset < bytes;) {
        const std::uint32_t piece = std::bit_floor(std::min(bytes - offset, widest));
        visit(offset, piece);
        offset += piece;
      }
    };
    std::array<Value, kMostInlinedBytes> loaded{};
    for_each_piece([&](std::uint32_t offset, std::uint32_t piece) {
      loaded.at(offset) = source == 0 ? zero_ : out_.load(source, offset, piece);
    });
    for_each_piece([&](std::uint32_t offset, std::uint32_t piece) {
      out_.store(target, offset, piece, loaded.at(offset));
    });
  }

  void finish_or_call() {
    out_.finish(zero_);
    out_.begin(unusual_);
    Node call = out_.call;
    call.is_rare = true;
    out_.finish(out_.add(std::move(call)));
  }

  Expansion& out_;
  Function& f_;
  const Inputs& in_;
  Value zero_ = f_.constant(0);
  BlockId unusual_ = f_.add_block();
};

using Inliner = void (PacketHelper::*)();

Inliner choose_inliner(const Function& f, const Node& call) {
  if (!call.is(Op::kCallHelper) || !call.trusted || call.is_rare) return nullptr;
  const auto& helper = call.object<const vm::Helper>();
  const auto is_short = [&](std::size_t argument, std::uint32_t unit = 1) {
    const std::optional<std::uint32_t> count = short_count(f, call.inputs[argument]);
    return count && *count % unit == 0;
  };
  if (helper.traits.is_hosts || helper.traits.only_for == ContextKind::kScratch) return nullptr;
  switch (helper.id) {
    case helper_id("skb_load_bytes"):
      return is_short(3) ? &PacketHelper::load_bytes<false> : nullptr;
    case helper_id("xdp_load_bytes"):
      return is_short(3) ? &PacketHelper::load_bytes<true> : nullptr;
    case helper_id("skb_store_bytes"):
    case helper_id("xdp_store_bytes"): return is_short(3) ? &PacketHelper::store_bytes : nullptr;
    case helper_id("l3_csum_replace"): return &PacketHelper::replace_checksum<false>;
    case helper_id("l4_csum_replace"): return &PacketHelper::replace_checksum<true>;
    case helper_id("csum_diff"):
      return is_short(1, 4) && is_short(3, 4) ? &PacketHelper::subtract_checksums : nullptr;
    default: return nullptr;
  }
}

}  // namespace

void inline_packet_helpers(Function& function) {
  const auto is_chosen = [&](const Node& call) {
    return function.helper_allowance > 0 && choose_inliner(function, call) != nullptr;
  };
  const auto expand = [&](Expansion& out) {
    const std::size_t old_size = function.size();
    (PacketHelper(out).*choose_inliner(function, out.call))();
    // These count double, since most passes are still to come.
    function.helper_allowance -= 2 * static_cast<std::int64_t>(function.size() - old_size);
  };
  if (!expand_calls(function, is_chosen, expand)) return;
  build_ssa(function);
  gvn(function);
}

}  // namespace skep::jit
