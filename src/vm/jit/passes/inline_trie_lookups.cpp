// Inlines the lookup of a key in a trie's cache, a byte at a step, as TrieLayout describes. What
// the cache does not know goes to the trie's finder.
//
// The generation must be read before the entries, and again after them. Each of those loads gets an
// address that depends on the load before, which orders them for the compiler and the processor.

#include "vm/jit/ir/expand.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

// The inputs of a kFindInHash, after which come the key's words.
constexpr std::size_t kKeyAndCpu = 2;

void look_up_in_cache(Expansion& out) {
  using Layout = vm::TrieLayout;
  Function& f = out.function();
  const auto& map = out.call.object<const vm::MapBase>();
  const auto layout = std::get<Layout>(map.layout());
  const std::span words = std::span(out.call.inputs).subspan(kKeyAndCpu);
  const std::uint64_t key_bytes = map.spec().key_bytes - sizeof(std::uint32_t);
  const BlockId unknown = f.add_block();
  const BlockId ended = f.add_block();
  const std::int64_t last_entry = f.variable_count++;
  const Value zero = f.constant(0);

  const Value length = out.add_with(Op::kAnd, words[0], kLowHalf);
  out.seldom_leave_if(Condition::kAbove, length, f.constant(8 * key_bytes), unknown);
  const Value generation = out.load(f.constant(layout.generation), 0, 8);
  Value entry = out.add_with(Op::kShiftRight, generation, 63);
  for (std::uint64_t step = 0; step < key_bytes; ++step) {
    const std::uint64_t offset = sizeof(std::uint32_t) + step;
    const Value byte = out.add_with(
        Op::kAnd, out.add_with(Op::kShiftRight, words[offset / 8], offset % 8 * 8), 0xff);
    out.seldom_leave_if(Condition::kBelow, length, f.constant(8 * (step + 1)), unknown);
    const Value scaled = out.add_with(Op::kShiftLeft, out.add(Op::kAdd, entry, byte), 2);
    entry = out.load(out.add_with(Op::kAdd, scaled, layout.entries), 0, 4);
    out.set(last_entry, entry);
    out.leave_if(Condition::kLessOrEqual, entry, zero, ended).bits = 32;
  }
  out.jump(unknown);

  out.begin(ended);
  entry = out.get(last_entry);
  out.seldom_leave_if(Condition::kEqual, entry, zero, unknown);
  const Value nothing = out.add_with(Op::kAnd, entry, Layout::kAnswers);
  const Value again = out.load(out.add_with(Op::kAdd, nothing, layout.generation), 0, 8);
  out.seldom_leave_if(Condition::kNotEqual, again, generation, unknown);
  const vm::Region& values = *map.values();
  const Value answer = out.add_with(Op::kAnd, entry, Layout::kAnswers - 1);
  const Value value = out.add_with(Op::kAdd, out.add_with(Op::kMultiply, answer, values.stride),
                                   values.begin - values.stride);
  out.finish(out.select(Condition::kEqual, answer, zero, zero, value));

  out.begin(unknown);
  Node call = out.call;
  call.inputs.resize(kKeyAndCpu);
  out.finish(out.add(std::move(call)));
}

}  // namespace

void inline_trie_lookups(Function& function) {
  const auto has_words = [](const Node& call) {
    return call.is(Op::kFindInHash) && call.inputs.size() > kKeyAndCpu &&
           std::holds_alternative<vm::TrieLayout>(call.object<const vm::MapBase>().layout());
  };
  if (expand_calls(function, has_words, look_up_in_cache)) build_ssa(function);
}

}  // namespace skep::jit
