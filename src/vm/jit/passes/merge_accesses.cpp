// Load and store combining. Where BPF C cannot assume alignment, compilers read, write and copy a
// byte at a time. This traces each byte of a value back through shifts, masks and ors to where it
// came from. Bytes that come from adjacent addresses make one wide load, with a byte swap if they
// run backwards, and two adjacent stores of such bytes make one wide store.
//
// It works within a block. A load is made again only if no store since could have changed it.

#include <algorithm>
#include <bit>

#include "vm/jit/analysis/fact.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// One byte of another value; or zero, if there is no source.
struct Byte {
  Value source = 0;
  std::int64_t index = 0;
};
using Traced = std::array<Byte, 8>;

// Bytes that follow each other in one value or, with `in_memory`, after one base.
struct Run {
  Value source = 0;
  std::int64_t lowest = 0;
  bool in_memory = false;
  bool is_swapped = false;
};

class Merger {
 public:
  explicit Merger(Function& function)
      : f_(function), allowance_(2000 + 10 * static_cast<std::int64_t>(function.size())) {}

  // Returns whether anything changed.
  bool run() {
    for (const BlockId block : f_.layout) {
      BlockEditor editor(f_, block);
      fresh_loads_.clear();
      recent_stores_.clear();
      movable_stores_.clear();
      for (const Value value : editor.old_nodes()) visit(editor, value);
    }
    return changed_;
  }

 private:
  static void remember(std::vector<Value>& list, Value value) {
    constexpr std::size_t kMost = 24;
    if (list.size() == kMost) list.erase(list.begin());
    list.push_back(value);
  }

  static bool overlap(const Node& a, const Node& b) {
    return a.inputs[0] == b.inputs[0] && a.imm < b.imm + b.bytes && b.imm < a.imm + a.bytes;
  }

  static bool may_clash(const Node& a, const Node& b) {
    if (a.inputs[0] == b.inputs[0]) return overlap(a, b);
    return a.area == b.area || a.area == 0 || b.area == 0;
  }

  void visit(BlockEditor& editor, Value value) {
    Node& node = f_[value];
    f_.resolve_inputs(node);
    if (node.is(Op::kStore)) return visit_store(editor, value);
    editor.keep(value);
    if (node.is(Op::kLoad)) {
      remember(fresh_loads_, value);
      if (std::ranges::any_of(movable_stores_,
                              [&](Value store) { return may_clash(f_[store], node); }))
        movable_stores_.clear();
    } else if (node.is(Op::kOr)) {
      merge_parts(editor, value);
    } else if (info(node.op).effect >= Effect::kVisible) {
      movable_stores_.clear();
      if (!node.is(Op::kCheck)) fresh_loads_.clear();
    }
  }

  Traced trace(Value value, int depth = 0) const {
    const Node& node = f_[value];
    Traced bytes{};
    constexpr int kDeepest = 10;
    const bool is_opened =
        ++traced_ < kMostTraced && depth < kDeepest && open(node, depth + 1, bytes);
    const std::int64_t width = node.is(Op::kLoad) && !node.sign_extends ? node.bytes
                               : is_binary(node.op)                     ? node.bits / 8
                                                                        : 8;
    for (std::int64_t i = 0; i < 8; ++i) {
      if (!is_opened || i >= width) bytes.at(i) = i < width ? Byte{value, i} : Byte{};
    }
    return bytes;
  }

  bool open(const Node& node, int depth, Traced& bytes) const {
    if (node.is(Op::kSwapBytes)) {
      const Traced whole = trace(node.inputs[0], depth);
      std::reverse_copy(whole.begin(), whole.begin() + node.imm / 8, bytes.begin());
      return true;
    }
    if (!node.is(Op::kOr) && !node.is(Op::kAnd) && !node.is(Op::kShiftLeft) &&
        !node.is(Op::kShiftRight))
      return false;
    const std::optional<std::uint64_t> number = f_.constant_of(node.inputs[1]);
    if (node.is(Op::kOr) == number.has_value() || (is_shift(node.op) && *number % 8 != 0))
      return false;
    const Traced a = trace(node.inputs[0], depth);
    const Traced b = node.is(Op::kOr) ? trace(node.inputs[1], depth) : Traced{};
    const std::uint64_t width = node.bits / 8;
    for (std::uint64_t i = 0; i < width; ++i) {
      if (node.is(Op::kOr)) {
        if (a.at(i).source != 0 && b.at(i).source != 0) return false;
        bytes.at(i) = a.at(i).source != 0 ? a.at(i) : b.at(i);
      } else if (node.is(Op::kAnd)) {
        const std::uint8_t mask = *number >> i * 8;
        if (mask != 0 && mask != 0xff) return false;
        bytes.at(i) = mask == 0 ? Byte{} : a.at(i);
      } else {
        const std::uint64_t distance = *number / 8 % width;
        const std::uint64_t from = node.is(Op::kShiftLeft) ? i - distance : i + distance;
        bytes.at(i) = from < width ? a.at(from) : Byte{};
      }
    }
    return true;
  }

  Traced trace_afresh(Value value) {
    traced_ = allowance_ > 0 ? 0 : kMostTraced;
    const Traced bytes = trace(value);
    allowance_ -= traced_;
    return bytes;
  }

  // A load that spans a narrower store waits until that has reached the cache.
  bool can_load_again(Value value, std::int64_t index) const {
    const Node& load = f_[value];
    return std::ranges::count(fresh_loads_, value) != 0 && index < load.bytes &&
           !f_.is_state(load.inputs[0], state::kFrame) &&
           std::ranges::none_of(
               recent_stores_, [&](Value store) { return overlap(f_[store], load); });
  }

  std::optional<Run> find_run(std::span<Byte> bytes) const {
    const auto is_apart = [&](Byte byte) { return byte.source != bytes[0].source; };
    const bool in_memory = std::ranges::any_of(bytes, is_apart);
    for (Byte& byte : bytes) {
      if (byte.source == 0 || (in_memory && !can_load_again(byte.source, byte.index)))
        return std::nullopt;
      if (in_memory) byte = {f_[byte.source].inputs[0], f_[byte.source].imm + byte.index};
    }
    const std::int64_t step = bytes[1].index - bytes[0].index;
    for (std::int64_t i = 0; i < std::ssize(bytes); ++i) {
      if (is_apart(bytes[i]) || bytes[i].index != bytes[0].index + i * step) return std::nullopt;
    }
    if (std::abs(step) != 1) return std::nullopt;
    return Run{bytes[0].source, std::min(bytes.front().index, bytes.back().index), in_memory,
               step < 0};
  }

  // The value that these bytes make, if it can be had in one piece; else 0.
  Value gather(BlockEditor& editor, std::span<Byte> bytes, vm::Site site) {
    const std::uint32_t count = bytes.size();
    if (count < 2 || !std::has_single_bit(count)) return 0;
    const std::uint8_t area = f_[bytes[0].source].area;
    const std::optional<Run> run = find_run(bytes);
    if (!run) return 0;
    Value whole = 0;
    if (run->in_memory) {
      whole = editor.add({.op = Op::kLoad,
                          .inputs = {run->source},
                          .imm = run->lowest,
                          .bytes = count,
                          .area = area,
                          .site = site});
      remember(fresh_loads_, whole);
    } else {
      whole = editor.add_with_constant(Op::kShiftRight, run->source, run->lowest * 8);
      whole = editor.add_with_constant(Op::kAnd, whole, low_bits(count * 8));
    }
    changed_ = true;
    return run->is_swapped ? editor.add({.op = Op::kSwapBytes,
                                         .inputs = {whole},
                                         .imm = std::int64_t{count} * 8,
                                         .site = site})
                           : whole;
  }

  void merge_parts(BlockEditor& editor, Value value) {
    Traced bytes = trace_afresh(value);
    const auto is_set = [](Byte byte) { return byte.source != 0; };
    auto* first = std::ranges::find_if(bytes, is_set);
    auto* end = std::find_if(bytes.rbegin(), bytes.rend(), is_set).base();
    if (first >= end || first->source == value) return;
    if (const Value whole = gather(editor, {first, end}, f_[value].site); whole != 0)
      f_.replace(value,
                 editor.add_with_constant(Op::kShiftLeft, whole, (first - bytes.begin()) * 8));
  }

  // What two stores side by side write together, or 0.
  Value join_contents(BlockEditor& editor, const Node& low, const Node& high) {
    const std::uint32_t bits = low.bytes * 8;
    const std::optional<std::uint64_t> a = f_.constant_of(low.inputs[1]);
    const std::optional<std::uint64_t> b = f_.constant_of(high.inputs[1]);
    if (a && b) return f_.constant((*a & low_bits(bits)) | (*b & low_bits(bits)) << bits);
    Traced bytes = trace_afresh(low.inputs[1]);
    std::copy_n(trace_afresh(high.inputs[1]).begin(), low.bytes, bytes.begin() + low.bytes);
    return gather(editor, std::span(bytes).first(std::size_t{2} * low.bytes), low.site);
  }

  // The store that lies just beside this one, and may be put off until it. Another thread might
  // rely on the order of stores, but not on that of the pieces of one value.
  Value find_neighbour(const Node& store) const {
    const bool may_reorder =
        is_private(static_cast<Origin>(store.area)) || !f_.constant_of(store.inputs[1]);
    for (auto each = movable_stores_.rbegin(); each != movable_stores_.rend(); ++each) {
      const Node& other = f_[*each];
      const bool is_last = each == movable_stores_.rbegin();
      if (other.inputs[0] == store.inputs[0] && other.bytes == store.bytes &&
          std::abs(other.imm - store.imm) == store.bytes &&
          (is_last || (store.area != 0 && source_of(other) == source_of(store))) &&
          std::none_of(movable_stores_.rbegin(), each,
                       [&](Value later) { return may_clash(f_[later], other); }))
        return *each;
      if (!may_reorder) break;
    }
    return 0;
  }

  Value source_of(const Node& store) const {
    traced_ = 0;
    return f_.constant_of(store.inputs[1]) ? 0 : trace(store.inputs[1]).front().source;
  }

  void visit_store(BlockEditor& editor, Value value) {
    Node& store = f_[value];
    while (store.bytes < 8) {
      const Value earlier = find_neighbour(store);
      if (earlier == 0) break;
      const Node& other = f_[earlier];
      const Value both = other.imm < store.imm ? join_contents(editor, other, store)
                                               : join_contents(editor, store, other);
      if (both == 0) break;
      store.inputs[1] = both;
      store.imm = std::min(store.imm, other.imm);
      store.bytes *= 2;
      std::erase(recent_stores_, earlier);
      std::erase(movable_stores_, earlier);
      f_.remove(earlier);
      changed_ = true;
    }
    editor.keep(value);
    std::erase_if(fresh_loads_, [&](Value load) { return may_clash(f_[load], store); });
    remember(movable_stores_, value);
    remember(recent_stores_, value);
  }

  static constexpr int kMostTraced = 48;

  Function& f_;
  std::int64_t allowance_;          // Of nodes to trace.
  std::vector<Value> fresh_loads_;  // They would still read the same.
  std::vector<Value> recent_stores_;
  std::vector<Value> movable_stores_;  // Nothing has looked at what they wrote yet.
  mutable int traced_ = 0;
  bool changed_ = false;
};

}  // namespace

void merge_accesses(Function& function) {
  if (!Merger(function).run()) return;
  dce(function);
  gvn(function);
}

}  // namespace skep::jit
