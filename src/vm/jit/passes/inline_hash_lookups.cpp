// Inlines the lookup of a short key in a hash table, so that the key need not be in memory, and no
// register is lost to a call. Most keys are first in their chain, or have an empty bucket. That
// much is straight code, and a loop out of the way does the rest.
//
// The hash must be exactly hash_key(), and the search must follow HashLayout.

#include "vm/jit/ir/expand.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

constexpr std::size_t kFirstWord = 2;

class HashLookup {
 public:
  explicit HashLookup(Expansion& out)
      : out_(out),
        f_(out.function()),
        map_(out.call.object<const vm::MapBase>()),
        layout_(std::get<vm::HashLayout>(map_.layout())),
        words_(std::span(out.call.inputs).subspan(kFirstWord)) {}

  void build() {
    const BlockId first_differs = f_.add_block();
    const BlockId search = f_.add_block();
    const Value bucket = out_.add_with(Op::kShiftRight, hash(), layout_.bucket_shift);
    const Value first = load(layout_.buckets, bucket, 4, 4);
    out_.leave_if(Condition::kEqual, first, zero_, absent_);
    compare(first, first_differs);
    out_.set(link_, first);
    out_.jump(found_);

    out_.begin(found_);
    give_value(out_.get(link_));
    out_.begin(absent_);
    out_.finish(zero_);

    out_.begin(first_differs);
    follow(first, search);
    out_.begin(search);
    search_on(bucket, search);
  }

 private:
  Value hash() {
    Value sum = zero_;
    for (std::size_t i = 0; i < words_.size() && words_.size() > 1; ++i) {
      const auto add_half = [&](Value half, std::uint64_t seed) {
        return out_.add({.op = Op::kAdd, .bits = 32, .inputs = {half, f_.constant(seed)}});
      };
      const Value low = add_half(words_[i], layout_.seeds.at(i));
      const Value high =
          add_half(out_.add_with(Op::kShiftRight, words_[i], 32), layout_.seeds.at(i) >> 32);
      sum = out_.add(Op::kAdd, sum, out_.add(Op::kMultiply, low, high));
    }
    if (words_.size() == 1) sum = out_.add_with(Op::kXor, words_[0], layout_.seeds[0]);
    return out_.add_with(Op::kMultiply, sum, vm::kGoldenRatio);
  }

  void compare(Value link, BlockId differs) {
    for (std::size_t i = 0; i < words_.size(); ++i)
      out_.seldom_leave_if(Condition::kNotEqual, load_in_node(layout_.keys + 8 * i, link, 8),
                           words_[i], differs);
  }

  void follow(Value link, BlockId search) {
    out_.set(link_, load_in_node(layout_.links, link, 4));
    out_.jump(search);
  }

  void search_on(Value bucket, BlockId search) {
    const BlockId at_end = f_.add_block();
    const BlockId differs = f_.add_block();
    const Value link = out_.get(link_);
    out_.leave_if(Condition::kLess, link, zero_, at_end).bits = 32;
    compare(link, differs);
    out_.jump(found_);

    out_.begin(differs);
    follow(link, search);

    out_.begin(at_end);
    out_.leave_if(Condition::kEqual, link,
                  out_.add_with(Op::kOr, bucket, vm::HashLayout::kChainEnd), absent_);
    const Value again = load(layout_.buckets, bucket, 4, 4);
    out_.set(link_, again);
    out_.branch(Condition::kEqual, again, zero_, absent_, search);
  }

  void give_value(Value link) {
    const vm::Region& values = *map_.values();
    const Value cpu_part = out_.add_with(Op::kMultiply, out_.call.inputs[1], layout_.cpu_stride);
    const Value offset =
        out_.add(Op::kAdd, out_.add_with(Op::kMultiply, link, values.stride), cpu_part);
    const Value value = out_.add_with(Op::kAdd, offset, values.begin - values.stride);
    if (layout_.use_marks == 0) return out_.finish(value);
    const BlockId unmarked = f_.add_block();
    const Value mark = address_in(layout_.use_marks, link, layout_.node_bytes);
    out_.seldom_leave_if(Condition::kEqual, out_.load(mark, 0, 4), zero_, unmarked);
    out_.finish(value);
    out_.begin(unmarked);
    out_.store(mark, 0, 4, f_.constant(1));
    out_.finish(value);
  }

  Value address_in(std::uint64_t table, Value row, std::uint64_t stride) {
    return out_.add_with(Op::kAdd, out_.add_with(Op::kMultiply, row, stride), table);
  }
  Value load(std::uint64_t table, Value row, std::uint64_t stride, std::uint32_t bytes) {
    return out_.load(address_in(table, row, stride), 0, bytes);
  }
  Value load_in_node(std::uint64_t field, Value link, std::uint32_t bytes) {
    return load(field, link, layout_.node_bytes, bytes);
  }

  Expansion& out_;
  Function& f_;
  const vm::MapBase& map_;
  vm::HashLayout layout_;
  std::span<const Value> words_;
  Value zero_ = f_.constant(0);
  std::int64_t link_ = f_.variable_count++;
  BlockId found_ = f_.add_block();
  BlockId absent_ = f_.add_block();
};

}  // namespace

void inline_hash_lookups(Function& function) {
  const auto has_words = [](const Node& call) {
    return call.is(Op::kFindInHash) && call.inputs.size() > kFirstWord;
  };
  if (expand_calls(function, has_words, [](Expansion& out) { HashLookup(out).build(); }))
    build_ssa(function);
}

}  // namespace skep::jit
