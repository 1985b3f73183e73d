// A stub's code has no branches, since coverage would count them.

#include "testing/stubs.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "isa/assemble.h"
#include "link/splice.h"
#include "linux/helpers.h"
#include "linux/kfuncs.h"

namespace skep::testing {
namespace {

constexpr std::size_t kWordBytes = 8;

// An item has a result, or else a length and that many bytes.
constexpr std::size_t kValue = kWordBytes;
constexpr std::size_t kWritten = kValue + kWordBytes;

void check(int status) {
  if (status != 0) fail("cannot reach the map of the stubs: {}", describe_errno(-status));
}

// Where an argument's bytes lie in a sight; or for one past the last, the sight's size.
std::size_t offset_in_sight(const StubShape& shape, std::size_t argument) {
  std::size_t offset = kArgumentCount * kWordBytes;
  for (std::size_t i = 1; i < argument; ++i)
    offset += round_up(shape.watched_bytes.at(i - 1), kWordBytes);
  return offset;
}

std::size_t sight_bytes(const StubShape& shape) {
  return shape.watched_calls == 0 ? 0 : offset_in_sight(shape, kArgumentCount + 1);
}

[[noreturn]] void report_not_stubbed(const std::string& callee) {
  fail("only a stub's calls are counted; add \"{} {} returns 0\"",
       find_kfunc(callee) != nullptr ? "kfunc" : "helper", callee);
}

}  // namespace

void StubPlan::add_results(const std::string& callee, std::size_t turn, std::size_t count) {
  StubShape& shape = shapes[callee];
  shape.most_results = std::max(shape.most_results, std::bit_ceil(turn + count));
}

void StubPlan::add_write(const std::string& callee, std::size_t turn, std::uint64_t argument,
                         std::size_t bytes) {
  StubShape& shape = shapes[callee];
  if (bytes > limits::kStubWriteBytes)
    fail("a stub writes at most {} bytes", limits::kStubWriteBytes);
  if (shape.argument != 0 && shape.argument != argument)
    fail("in one test, {} can write through only one argument", callee);
  shape.argument = argument;
  shape.most_writes = std::max(shape.most_writes, std::bit_ceil(turn + 1));
  shape.shortest_write = std::min(shape.shortest_write, bytes);
  shape.longest_write = std::max(shape.longest_write, bytes);
}

void StubPlan::add_watch(const std::string& callee, std::size_t turn, std::uint64_t argument,
                         std::size_t bytes) {
  if (!shapes.contains(callee)) report_not_stubbed(callee);
  if (bytes > limits::kStubWriteBytes)
    fail("a stub keeps at most {} bytes of an argument", limits::kStubWriteBytes);
  StubShape& shape = shapes[callee];
  shape.passed_arguments = std::max(shape.passed_arguments, argument);
  shape.watched_calls = std::max(shape.watched_calls, turn + 1);
  shape.watched_bytes.at(argument - 1) = std::max(shape.watched_bytes.at(argument - 1), bytes);
}

Stubs::List Stubs::add_list(std::size_t count, std::size_t value_bytes) {
  const List list{image_.size(), count, std::bit_ceil(kValue + value_bytes)};
  image_.resize(list.offset + kWordBytes + count * list.item_bytes);
  return list;
}

void Stubs::start(const StubPlan& plan) {
  image_.clear();
  for (const auto& [callee, shape] : plan.shapes) {
    Stub& stub = stubs_[callee] = {.shape = shape, .calls = image_.size()};
    image_.resize(stub.calls + kWordBytes);
    stub.results = add_list(shape.most_results, kWordBytes);
    stub.writes = add_list(shape.most_writes, kWordBytes + shape.longest_write);
    // The last item takes all the calls that are not watched.
    stub.sights = add_list(std::bit_ceil(shape.watched_calls + 1), sight_bytes(shape));
    for (std::size_t turn = 0; turn < stub.sights.count; ++turn) set_item(stub.sights, turn);
    stub.sight = image_.size();
    image_.resize(stub.sight + sight_bytes(shape));
  }
}

// Leaves the current item's address in r3, and moves on. It also changes r0 and r4.
std::string Stubs::take_item(const List& list, std::size_t map) {
  return fmt::format(R"(
    r4 = map_value({}, {})
    r3 = *(u64 *)(r4 + 0)
    r3 &= {}
    r3 <<= {}
    r3 += r4
    r3 += {}
    r0 = *(u64 *)(r3 + 0)
    *(u64 *)(r4 + 0) = r0
)",
                     map, list.offset, list.count - 1, std::countr_zero(list.item_bytes),
                     kWordBytes);
}

// Writes of unlike lengths are padded with zeroes, but only as far as the call has room. A byte
// past that goes to the buffer's start instead, which is written last. The room is the helper's own
// size argument where it has one, since a verifier then sees that too.
std::string Stubs::make_write(const Stub& stub, std::size_t map) {
  const StubShape& shape = stub.shape;
  const bool has_size = shape.has_size;
  std::string text = fmt::format("r1 = r{}\n", shape.argument);
  if (has_size) text += fmt::format("w2 = w{}\n", shape.argument + 1);
  text += take_item(stub.writes, map);
  if (!has_size) text += fmt::format("r2 = *(u64 *)(r3 + {})\n", kValue);
  for (std::size_t i = shape.longest_write; i-- > 0;) {
    text += fmt::format("r0 = *(u8 *)(r3 + {})\n", kWritten + i);
    text += i < shape.shortest_write ? fmt::format("*(u8 *)(r1 + {}) = r0\n", i)
                                     : fmt::format(
                                           "r4 = {0}\nr4 -= r2\nr4 s>>= 63\nr4 &= {0}\nr4 += r1\n"
                                           "*(u8 *)(r4 + 0) = r0\n",
                                           i);
  }
  return text;
}

// It comes first, and changes only r0 and one register that nothing else of the stub's needs.
std::string Stubs::make_sight(const Stub& stub, std::size_t map) {
  const StubShape& shape = stub.shape;
  std::string text = fmt::format("r0 = map_value({}, {})\n", map, stub.sight);
  std::size_t spare = 0;
  for (std::size_t r = 1; r <= shape.passed_arguments; ++r)
    text += fmt::format("*(u64 *)(r0 + {}) = r{}\n", (r - 1) * kWordBytes, r);
  for (std::size_t r = 1; r <= kArgumentCount; ++r) {
    if (shape.watched_bytes.at(r - 1) == 0 && r != shape.argument &&
        (!shape.has_size || r != shape.argument + 1))
      spare = r;
  }
  if (spare == 0) fail("a test cannot look behind all five arguments of one stub");
  for (std::size_t r = 1; r <= kArgumentCount; ++r) {
    for (std::size_t i = 0; i < shape.watched_bytes.at(r - 1); ++i)
      text += fmt::format("r{0} = *(u8 *)(r{1} + {2})\n*(u8 *)(r0 + {3}) = r{0}\n", spare, r, i,
                          offset_in_sight(shape, r) + i);
  }
  return text;
}

Code Stubs::make_code(const Stub& stub, std::size_t map) {
  const StubShape& shape = stub.shape;
  std::string text = shape.watched_calls == 0 ? "" : make_sight(stub, map);
  if (shape.argument != 0) text += make_write(stub, map);
  if (shape.watched_calls != 0) {
    text += take_item(stub.sights, map) + fmt::format("r4 = map_value({}, {})\n", map, stub.sight);
    for (std::size_t i = 0; i < sight_bytes(shape); i += kWordBytes)
      text += fmt::format("r0 = *(u64 *)(r4 + {})\n*(u64 *)(r3 + {}) = r0\n", i, kValue + i);
  }
  text += take_item(stub.results, map) + fmt::format(R"(
    r0 = *(u64 *)(r3 + {})
    r4 = map_value({}, {})
    r3 = *(u64 *)(r4 + 0)
    r3 += 1
    *(u64 *)(r4 + 0) = r3)",
                                                     kValue, map, stub.calls);
  if (shape.returns_pointer)
    text += fmt::format("\nr1 = r0\ncall {}", static_cast<std::uint32_t>(kKernelPointerHelper));
  return assemble(text);
}

void Stubs::prepare(Engine& engine, Program& program, std::vector<Map*>& maps) {
  // A program that asks whether a stubbed kfunc exists is told that it does.
  for (Ksym& ksym : program.ksyms) ksym.is_weak = ksym.is_weak && !stubs_.contains(ksym.name);
  std::map<std::size_t, Code> replacements;
  for (std::size_t slot = 0; slot < program.code.size() && !stubs_.empty();
       slot += program.code[slot].slots()) {
    const Instruction call = program.code[slot];
    if (call.opcode != kCallOpcode || call.is_call(CallKind::kSubprogram)) continue;
    const Ksym* kfunc = program.ksym_at(slot);
    const auto found =
        stubs_.find(kfunc != nullptr ? kfunc->name : name_of(static_cast<HelperId>(call.imm)));
    if (found != stubs_.end()) replacements[slot] = make_code(found->second, maps.size());
  }
  if (replacements.empty()) return;
  if (map_ == nullptr)
    map_ = &engine.create_map(
        {"stubs", MapType::kArray, 4, static_cast<std::uint32_t>(image_.size()), 1});
  maps.push_back(map_);
  splice(program, replacements);
}

// Makes it the list's last, and zeroes the rest of it.
MutableByteView Stubs::set_item(const List& list, std::size_t turn) {
  const std::size_t offset = list.offset + kWordBytes + turn * list.item_bytes;
  const MutableByteView item = std::span(image_).subspan(offset, list.item_bytes);
  std::ranges::fill(item, 0);
  write_unaligned<std::uint64_t>(item.data(), turn);
  write_unaligned<std::uint64_t>(&image_[turn == 0 ? list.offset : offset - list.item_bytes], turn);
  return item;
}

void Stubs::set_results(const std::string& callee, std::size_t turn,
                        std::span<const std::uint64_t> results) {
  for (const std::uint64_t result : results)
    write_unaligned(&set_item(stubs_.at(callee).results, turn++)[kValue], result);
}

void Stubs::set_write(const std::string& callee, std::size_t turn, ByteView bytes) {
  const MutableByteView item = set_item(stubs_.at(callee).writes, turn);
  write_unaligned<std::uint64_t>(&item[kValue], bytes.size());
  std::ranges::copy(bytes, item.begin() + kWritten);
}

void Stubs::begin_run() {
  for (const auto& [callee, stub] : stubs_) {
    for (const std::size_t count : {stub.calls, stub.sights.offset})
      write_unaligned(&image_[count], std::uint64_t{0});
  }
  if (map_ != nullptr) check(map_->update(bytes_of(std::uint32_t{0}), image_, update_flag::kAny));
}

void Stubs::end_run() {
  if (map_ != nullptr) check(map_->lookup(bytes_of(std::uint32_t{0}), image_));
}

std::uint64_t Stubs::count_calls(const std::string& callee) const {
  const auto found = stubs_.find(callee);
  if (found == stubs_.end()) report_not_stubbed(callee);
  return read_unaligned<std::uint64_t>(&image_[found->second.calls]);
}

std::pair<std::uint64_t, ByteView> Stubs::find_argument(const std::string& callee, std::size_t turn,
                                                        std::size_t argument) const {
  const Stub& stub = stubs_.at(callee);
  const ByteView sight = ByteView(image_).subspan(stub.sights.offset + kWordBytes +
                                                  (turn * stub.sights.item_bytes) + kValue);
  return {read_unaligned<std::uint64_t>(&sight[(argument - 1) * kWordBytes]),
          sight.subspan(offset_in_sight(stub.shape, argument),
                        stub.shape.watched_bytes.at(argument - 1))};
}

}  // namespace skep::testing
