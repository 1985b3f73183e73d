// A DWARF location is a program for a stack machine. What it leaves on the stack is the variable's
// address, unless it ends in DW_OP_stack_value or names a register, and then it is the value. A
// struct that the optimiser has taken apart has one such program for each piece. A piece with an
// operation that is not known here is left out, like one that was optimised away.

#include "object/dwarf/locals.h"

#include <dwarf.h>

#include <algorithm>
#include <utility>

namespace skep::dwarf {
namespace {

std::optional<std::uint8_t> register_after(std::uint8_t first_code, std::uint8_t code) {
  if (code < first_code || code >= first_code + kRegisterCount) return std::nullopt;
  return code - first_code;
}

std::optional<std::uint64_t> combine(std::uint8_t code, std::uint64_t left, std::uint64_t right) {
  const auto signed_left = static_cast<std::int64_t>(left);
  const auto signed_right = static_cast<std::int64_t>(right);
  switch (code) {
    case DW_OP_plus: return left + right;
    case DW_OP_minus: return left - right;
    case DW_OP_mul: return left * right;
    case DW_OP_and: return left & right;
    case DW_OP_or: return left | right;
    case DW_OP_xor: return left ^ right;
    case DW_OP_shl: return right < 64 ? left << right : 0;
    case DW_OP_shr: return right < 64 ? left >> right : 0;
    case DW_OP_shra: return signed_left >> std::min<std::uint64_t>(right, 63);
    case DW_OP_eq: return left == right ? 1 : 0;
    case DW_OP_ne: return left != right ? 1 : 0;
    case DW_OP_lt: return signed_left < signed_right ? 1 : 0;
    case DW_OP_le: return signed_left <= signed_right ? 1 : 0;
    case DW_OP_gt: return signed_left > signed_right ? 1 : 0;
    case DW_OP_ge: return signed_left >= signed_right ? 1 : 0;
    case DW_OP_mod: return right == 0 ? std::nullopt : std::optional(left % right);
    case DW_OP_div:
      if (right == 0) return std::nullopt;
      return signed_right == -1 ? -left : signed_left / signed_right;
    default: return std::nullopt;
  }
}

class StackMachine {
 public:
  StackMachine(std::span<const std::uint64_t, kRegisterCount> registers, const MemoryReader& read)
      : registers_(registers), read_(read) {}

  std::optional<Bytes> run(std::span<const Operation> operations, std::size_t size_bytes) {
    if (!std::ranges::all_of(operations, [&](const Operation& each) { return step(each); }) ||
        stack_.empty())
      return std::nullopt;
    Bytes bytes = to_bytes(bytes_of(stack_.back()));
    if (is_value_ && size_bytes > bytes.size()) return std::nullopt;
    bytes.resize(size_bytes);
    return is_value_ || read_(stack_.back(), bytes) ? std::optional(bytes) : std::nullopt;
  }

 private:
  bool push(std::uint64_t value) {
    stack_.push_back(value);
    return true;
  }

  bool step(const Operation& operation) {
    const std::uint8_t code = operation.code;
    if (const auto r = register_after(DW_OP_reg0, code)) {
      is_value_ = true;
      return push(registers_[*r]);
    }
    if (const auto r = register_after(DW_OP_breg0, code))
      return push(registers_[*r] + operation.operand);
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return push(code - DW_OP_lit0);
    if (code >= DW_OP_const1u && code <= DW_OP_consts) return push(operation.operand);
    return !stack_.empty() && change_top(operation, stack_.back());
  }

  bool change_top(const Operation& operation, std::uint64_t& top) {
    const std::uint64_t operand = operation.operand;
    switch (operation.code) {
      case DW_OP_stack_value: is_value_ = true; return true;
      case DW_OP_dup: return push(top);
      case DW_OP_plus_uconst: top += operand; return true;
      case DW_OP_neg: top = -top; return true;
      case DW_OP_not: top = ~top; return true;
      case DW_OP_deref: return load(top, sizeof top);
      case DW_OP_deref_size: return load(top, operand);
      case DW_OP_convert:
        if (operand == 0 || operand > 64) return false;
        top = operation.is_signed ? sign_extend(top, operand) : top & low_bits(operand);
        return true;
      default: break;
    }
    const std::uint64_t right = top;
    stack_.pop_back();
    const auto result =
        stack_.empty() ? std::nullopt : combine(operation.code, stack_.back(), right);
    if (result) stack_.back() = *result;
    return result.has_value();
  }

  bool load(std::uint64_t& top, std::size_t bytes) const {
    const std::uint64_t address = std::exchange(top, 0);
    return bytes <= sizeof top && read_(address, mutable_bytes_of(top).first(bytes));
  }

  std::span<const std::uint64_t, kRegisterCount> registers_;
  const MemoryReader& read_;
  std::vector<std::uint64_t> stack_;
  bool is_value_ = false;
};

}  // namespace

std::vector<PieceLocation> Location::pieces(std::size_t size_bytes) const {
  std::vector<PieceLocation> all;
  std::span<const Operation> rest = expression;
  for (std::size_t offset = 0; !rest.empty(); offset += all.back().bytes) {
    const auto end = std::ranges::find(rest, DW_OP_piece, &Operation::code);
    const std::size_t bytes = end == rest.end() ? size_bytes : end->operand;
    if (bytes > size_bytes - offset) break;
    all.push_back({offset, bytes, {rest.begin(), end}});
    rest = {end == rest.end() ? end : end + 1, rest.end()};
  }
  return all;
}

std::optional<std::uint8_t> Location::whole_register() const {
  return expression.size() == 1 ? register_after(DW_OP_reg0, expression[0].code) : std::nullopt;
}

std::optional<std::int32_t> Location::whole_frame_offset() const {
  if (expression.size() != 1 || expression[0].code != DW_OP_breg10) return std::nullopt;
  return expression[0].operand;
}

bool Local::is_in_scope(std::size_t slot) const {
  return std::ranges::any_of(scope, [&](SlotRange range) { return range.holds(slot); });
}

const Location* Local::location_at(std::size_t slot) const {
  const auto found =
      std::ranges::find_if(locations, [&](const Location& each) { return each.slots.holds(slot); });
  return found == locations.end() ? nullptr : &*found;
}

// An instruction may have been moved out of its variable's scope, so a place that all its owners
// call by one name needs none.
std::optional<PartOfLocal> find_in_frame(std::span<const Local> locals, std::size_t slot,
                                         std::int64_t offset) {
  std::optional<PartOfLocal> owner;
  bool is_shared = false;
  for (const Local& local : locals) {
    std::optional<std::int32_t> start = local.frame_offset;
    if (const Location* location = start ? nullptr : local.location_at(slot))
      start = location->whole_frame_offset();
    if (!start || offset < *start || offset - *start >= local.type.size_bytes()) continue;
    const PartOfLocal part{&local, static_cast<std::uint64_t>(offset - *start)};
    if (local.is_in_scope(slot)) return part;
    is_shared |=
        owner && (owner->local->name != local.name || owner->local->type.id() != local.type.id());
    owner = part;
  }
  return is_shared ? std::nullopt : owner;
}

std::vector<Piece> evaluate(const Location& location, std::size_t size_bytes,
                            std::span<const std::uint64_t, kRegisterCount> registers,
                            const MemoryReader& read) {
  std::vector<Piece> pieces;
  for (const auto& [offset, bytes, expression] : location.pieces(size_bytes)) {
    const std::optional<Bytes> value = StackMachine(registers, read).run(expression, bytes);
    if (!value) continue;
    if (pieces.empty() || pieces.back().offset + pieces.back().bytes.size() != offset)
      pieces.push_back({offset});
    append(pieces.back().bytes, *value);
  }
  return pieces;
}

}  // namespace skep::dwarf
