// V8 keeps WebAssembly's code outside its heap, in C++ objects that it does not describe to
// debuggers. A manager maps ranges of addresses to NativeModules. Each of those owns a WasmCode for
// every function that it has compiled, in any tier: at first in a vector, and later in a map.
//
// Offsets move with every release, so these containers are found by their shape. The root of a
// std::map points back to its header, and a WasmCode starts with a pointer to its module.

#include "profiler/languages/node/wasm_code.h"

#include <algorithm>

#include "profiler/arch/runtime_code.h"
#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

constexpr std::size_t kSearchedWords = 128;
using Fields = std::array<std::uint64_t, kSearchedWords>;

constexpr std::uint64_t kInstructionsAt = 8;  // In a WasmCode.

// Of a std::map from addresses, as libstdc++ has it.
struct Node {
  std::uint64_t colour, parent, left, right;
  std::uint64_t key;
  std::uint64_t value;
};

std::uint64_t word_or_zero(Memory& memory, std::uint64_t address) {
  std::uint64_t word = 0;
  const bool may_be_pointer = address % 8 == 0 && address >> 16 != 0;
  return may_be_pointer && memory.try_read(address, mutable_bytes_of(word)) ? word : 0;
}

// For each map among an object's fields, the node with the greatest key that is not above this one.
std::vector<std::uint64_t> search_maps(Memory& memory, std::uint64_t object, std::uint64_t key) {
  constexpr int kDeepest = 64;
  const auto fields = memory.read<Fields>(object);
  std::vector<std::uint64_t> found;
  for (std::size_t at = 0; at + 1 < fields.size(); ++at) {
    std::uint64_t next = fields[at + 1];
    if (static_cast<std::uint32_t>(fields[at]) != 0 ||
        word_or_zero(memory, next + offsetof(Node, parent)) != object + 8 * at)
      continue;
    std::uint64_t best = 0;
    Node node{};
    for (int depth = 0; depth < kDeepest && memory.try_read(next, mutable_bytes_of(node));
         ++depth) {
      if (node.key <= key) best = next;
      next = node.key <= key ? node.right : node.left;
    }
    if (best != 0) found.push_back(best);
  }
  return found;
}

}  // namespace

std::optional<std::uint64_t> find_wasm_state(const Binary& binary) {
  const auto getter = find_in_file(binary, "_ZN2v88internal4wasm18GetWasmCodeManagerEv");
  if (!getter) return std::nullopt;
  return find_loaded_variable(getter->start, binary.file.read_at(getter->start, 24));
}

// They are behind a shared pointer, as a start and a length.
AddressRange WasmCode::find_wire_bytes(std::uint64_t module) {
  constexpr std::uint64_t kPreamble = 0x1'6d736100;  // "\0asm", and version 1
  for (const std::uint64_t field : memory_.read<Fields>(module)) {
    const std::uint64_t start = word_or_zero(memory_, field);
    if (word_or_zero(memory_, start) == kPreamble) return {start, start + memory_.word(field + 8)};
  }
  return {};
}

WasmCode::Module& WasmCode::find_module(std::uint64_t address) {
  constexpr std::size_t kMostModules = 256;
  const AddressRange bytes = find_wire_bytes(address);
  if (modules_.size() > kMostModules) modules_.clear();
  Module& module = modules_[address];
  if (module.address == 0 || module.wire_bytes.start != bytes.start ||
      module.wire_bytes.end != bytes.end) {
    module = {address, bytes};
    ignoring_damage([&] { module.names = WasmNames::read(memory_, bytes); });
  }
  return module;
}

bool WasmCode::holds(std::uint64_t code, const Module& module, std::uint64_t address) {
  if (word_or_zero(memory_, code) != module.address) return false;
  return address - memory_.word(code + kInstructionsAt) <
         (size_at_ == 0 ? 1 : memory_.read<std::uint32_t>(code + size_at_));
}

void WasmCode::read_new_code(Module& module) {
  constexpr std::uint64_t kLongestVector = 1 << 24;
  const auto fields = memory_.read<Fields>(module.address);
  for (std::size_t at = 0; at + 2 < fields.size(); ++at) {
    const std::uint64_t bytes = fields[at + 1] - fields[at];
    if (bytes == 0 || bytes % 8 != 0 || bytes > kLongestVector || fields[at + 2] < fields[at + 1] ||
        fields[at + 2] - fields[at] > 2 * bytes + kLongestVector ||
        word_or_zero(memory_, word_or_zero(memory_, fields[at])) != module.address)
      continue;
    std::vector<std::uint64_t> listed(bytes / 8);
    if (!memory_.try_read(fields[at], {reinterpret_cast<std::uint8_t*>(listed.data()), bytes}))
      continue;
    for (auto code = std::ranges::mismatch(listed, module.listed_code).in1; code != listed.end();
         ++code)
      module.new_code[word_or_zero(memory_, *code + kInstructionsAt)] = *code;
    module.listed_code = std::move(listed);
    return;
  }
}

// 0 if there is none.
std::uint64_t WasmCode::find_code(Module& module, std::uint64_t address) {
  const auto find_new = [&]() -> std::uint64_t {
    const auto after = module.new_code.upper_bound(address);
    const std::uint64_t code = after == module.new_code.begin() ? 0 : std::prev(after)->second;
    return holds(code, module, address) ? code : 0;
  };
  if (const std::uint64_t code = find_new()) return code;
  for (const std::uint64_t node : search_maps(memory_, module.address, address)) {
    const std::uint64_t code = memory_.word(node + offsetof(Node, value));
    if (holds(code, module, address)) return code;
  }
  read_new_code(module);
  return find_new();
}

// A module's memory starts with a table of jumps. In its WasmCode the first small number after the
// pointers is its size, and the first -1 after that is its index.
void WasmCode::learn_layout(std::uint64_t jump_table) {
  constexpr std::uint64_t kFirstSize = 24;
  constexpr std::uint64_t kLargestTable = 1 << 24;
  const Bytes fields = memory_.read(jump_table, 80);
  std::uint64_t size_at = kFirstSize;
  while (read_from<std::uint64_t>(fields, size_at) - 1 >= kLargestTable) size_at += 8;
  index_at_ = size_at;
  while (read_from<std::int32_t>(fields, index_at_) != -1) index_at_ += 4;
  size_at_ = size_at;
}

std::optional<Line> WasmCode::name(std::uint64_t address) {
  for (const std::uint64_t node : search_maps(memory_, memory_.word(state_), address)) {
    const auto [start, end, owner] =
        memory_.read<std::array<std::uint64_t, 3>>(node + offsetof(Node, key));
    if (address >= end || end - start > UINT32_MAX) continue;
    Module& module = find_module(owner);
    if (size_at_ == 0) learn_layout(find_code(module, start));
    const std::uint64_t code = find_code(module, address);
    if (code == 0) continue;
    const auto index = memory_.read<std::int32_t>(code + index_at_);
    if (index < 0) return std::nullopt;
    const auto name = module.names.functions.find(index);
    const bool is_named = name != module.names.functions.end() && !name->second.empty();
    return Line{is_named ? name->second : fmt::format("wasm-function[{}]", index),
                module.names.module};
  }
  return std::nullopt;
}

}  // namespace skep::profiler
