#include "cases/stubs.h"

#include <bit>

#include "base/error.h"
#include "base/limits.h"
#include "isa/assemble.h"
#include "link/splice.h"

namespace skep::cases {
namespace {

// A stub's part of the map. Each result is followed by the number of the next, which spares the
// code a branch that coverage would count.
constexpr std::size_t kCalls = 0;
constexpr std::size_t kCursor = 8;
constexpr std::size_t kWritten = 16;
constexpr std::size_t kResults = kWritten + limits::kStubWriteBytes;
constexpr std::size_t kResultBytes = 16;

void check(int status) {
  if (status != 0) fail("cannot reach the map of the stubs: {}", describe_errno(-status));
}

}  // namespace

void Stubs::plan_results(HelperId helper, std::size_t count) {
  Stub& stub = stubs_[helper];
  stub.most_results = std::max(stub.most_results, std::bit_ceil(count));
}

void Stubs::plan_write(HelperId helper, std::uint64_t argument, std::size_t bytes) {
  Stub& stub = stubs_[helper];
  if (bytes > limits::kStubWriteBytes)
    fail("a stub writes at most {} bytes", limits::kStubWriteBytes);
  if (stub.argument != 0 && stub.argument != argument)
    fail("in one test, {} can write through only one argument", name_of(helper));
  stub.argument = argument;
  stub.write_bytes = std::max(stub.write_bytes, bytes);
}

void Stubs::lay_out() {
  if (!image_.empty()) return;
  for (auto& [helper, stub] : stubs_) {
    stub.offset = image_.size();
    image_.resize(stub.offset + kResults + stub.most_results * kResultBytes);
  }
}

Code Stubs::make_code(const Stub& stub, std::size_t map) {
  const int own = stub.argument == 1 ? 2 : 1;
  std::string text = fmt::format("r{} = map_value({}, {})\n", own, map, stub.offset);
  for (std::size_t i = 0; i < stub.write_bytes; ++i)
    text += fmt::format("r0 = *(u8 *)(r{} + {})\n*(u8 *)(r{} + {}) = r0\n", own, kWritten + i,
                        stub.argument, i);
  return assemble(text + fmt::format(R"(
    r3 = *(u64 *)(r{0} + {1})
    r3 += 1
    *(u64 *)(r{0} + {1}) = r3
    r3 = *(u64 *)(r{0} + {2})
    r3 &= {3}
    r3 <<= 4
    r3 += r{0}
    r0 = *(u64 *)(r3 + {4})
    r3 = *(u64 *)(r3 + {5})
    *(u64 *)(r{0} + {2}) = r3)",
                                     own, kCalls, kCursor, stub.most_results - 1, kResults,
                                     kResults + 8));
}

void Stubs::prepare(Engine& engine, Program& program, std::vector<Map*>& maps) {
  lay_out();
  std::map<std::size_t, Code> replacements;
  for (std::size_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const auto found = stubs_.find(static_cast<HelperId>(program.code[slot].imm));
    if (program.code[slot].is_call(CallKind::kHelper) && found != stubs_.end())
      replacements[slot] = make_code(found->second, maps.size());
  }
  if (replacements.empty()) return;
  if (map_ == nullptr)
    map_ = &engine.create_map(
        {"stubs", MapType::kArray, 4, static_cast<std::uint32_t>(image_.size()), 1});
  maps.push_back(map_);
  splice(program, replacements);
}

void Stubs::set_results(HelperId helper, std::span<const std::uint64_t> results) {
  lay_out();
  std::uint8_t* part = &image_[stubs_.at(helper).offset];
  write_unaligned(part + kCursor, std::uint64_t{0});
  for (std::size_t i = 0; i < results.size(); ++i)
    write_unaligned(part + kResults + i * kResultBytes,
                    std::array<std::uint64_t, 2>{results[i], std::min(i + 1, results.size() - 1)});
}

void Stubs::set_write(HelperId helper, ByteView bytes) {
  lay_out();
  std::uint8_t* written = &image_[stubs_.at(helper).offset + kWritten];
  std::fill(std::ranges::copy(bytes, written).out, written + limits::kStubWriteBytes, 0);
}

void Stubs::begin_run() {
  lay_out();
  for (const auto& [helper, stub] : stubs_)
    write_unaligned(&image_[stub.offset + kCalls], std::uint64_t{0});
  if (map_ != nullptr) check(map_->update(bytes_of(std::uint32_t{0}), image_, update_flag::kAny));
}

void Stubs::end_run() {
  if (map_ != nullptr) check(map_->lookup(bytes_of(std::uint32_t{0}), image_));
}

std::uint64_t Stubs::count_calls(HelperId helper) const {
  const auto found = stubs_.find(helper);
  if (found == stubs_.end())
    fail("only a stub's calls are counted; add \"helper {} returns 0\"", name_of(helper));
  return read_unaligned<std::uint64_t>(&image_[found->second.offset + kCalls]);
}

}  // namespace skep::cases
