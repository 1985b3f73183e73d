// V8 exports the offsets of its objects as postmortem metadata (the v8dbg_ symbols).
//
// Every JavaScript frame has a SharedFunctionInfo, which leads to its name and script. The line
// depends on the tier. Interpreted frames have a bytecode offset, and baseline code has a table
// that leads to one. Optimised code has source positions with inlining, except Maglev's, which is
// placed by its nearest deoptimisation exit. A Code object is found by scanning backwards from the
// PC for its header.
//
// The collector may move any of this before we read it, so the walker records a few words with each
// frame, and the name is believed only if they are still there.

#include "bpf/node.h"

#include <elf.h>

#include <algorithm>

#include "base/text.h"
#include "profiler/cursor.h"
#include "profiler/languages/node/heap.h"
#include "profiler/languages/node/positions.h"
#include "profiler/languages/node/wasm_code.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kRegularExpression = "[regular expression]";

struct Build {
  V8Heap::Constants constants;
  Bytes bytecode_sizes;  // Empty if it is stripped of them.
  std::optional<std::uint64_t> wasm_state;
};

class NodeRuntime final : public Runtime {
 public:
  NodeRuntime(std::shared_ptr<const Build> build, const RuntimeHome& home)
      : build_(std::move(build)),
        memory_(home.memory),
        heap_(build_->constants, memory_),
        facts_{heap_.constant({"class_JSFunction__shared"}),
               heap_.constant({"class_SharedFunctionInfo__name_or_scope_info"}),
               heap_.constant({"class_SharedFunctionInfo__length"})},
        has_trusted_objects_(heap_.has("class_Code__wrapper")) {
    if (build_->wasm_state) wasm_.emplace(home.bias + *build_->wasm_state, memory_);
  }

  void describe(bpf::process& process) override { set_facts(process, facts_); }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    if (frame.words.size() == NODE_OTHER_FRAME_WORDS)
      return lines_.get({frame.address, 0, frame.words[0], frame.words[1]},
                        [&] { return name_other(frame); });
    const bool is_generated = frame.address != 0;
    // Until Node 20 such a frame had no marker, and only shows that it has no function.
    if (is_generated && frame.words[0] == UINT64_MAX && !heap_.has("frametype_IrregexpFrame"))
      return {{std::string(kRegularExpression)}};
    return lines_.get(
        {is_generated ? frame.address : frame.words[2], frame.words[0], frame.words[1],
         frame.words[3]},
        [&] {
          const std::uint64_t shared = frame.words[0];
          std::vector<Line> lines;
          ignoring_damage(
              [&] { lines = is_generated ? name_compiled(frame) : name_interpreted(frame); });
          if (lines.empty()) lines = {name_function(shared, -1)};
          // The function that wraps a WebAssembly export has only a number.
          std::erase_if(lines, [](const Line& line) { return line.file.starts_with("wasm://"); });
          if ((memory_.word(shared + facts_.shared_name) ^
               memory_.word(shared + facts_.shared_counts) << 16) != frame.words[1])
            fail("the function has moved");
          return lines;
        });
  }

 private:
  std::uint64_t field(std::uint64_t object, std::initializer_list<std::string_view> names) const {
    return heap_.object_at(object + heap_.constant(names));
  }

  // The rest are V8's own stubs, which are not shown.
  std::vector<Line> name_other(const TraceFrame& frame) {
    const auto is_marked = [&](std::string_view kind) {
      return heap_.has(kind) && frame.words[0] == 2 * std::uint64_t{heap_.constant({kind})};
    };
    if (is_marked("frametype_IrregexpFrame")) return {{std::string(kRegularExpression)}};
    if (is_marked("frametype_WasmToJsFrame")) return {};
    std::optional<Line> line;
    if (wasm_) ignoring_damage([&] { line = wasm_->name(frame.address); });
    if (line && memory_.word(frame.address - 8) == frame.words[1]) return {*line};
    if (line || is_marked("frametype_WasmFrame")) return {{"[WebAssembly]"}};
    return {};
  }

  // Returns where the function starts. Its name comes after the names and kinds of its variables.
  std::int64_t read_scope(std::uint64_t scope, std::string& name) const {
    constexpr std::uint64_t kMostInlineNames = 75;
    const auto slot = [&](std::uint64_t index) { return scope + 8 + 8 * index; };
    const std::uint64_t first = heap_.constant({"scopeinfo_idx_first_vars"});
    const std::uint64_t variables =
        heap_.integer_at(slot(heap_.constant({"scopeinfo_idx_ncontextlocals"})));
    const std::uint64_t own = first + variables + (variables < kMostInlineNames ? variables : 1);
    for (const std::uint64_t index : {own, own + 2}) {  // The second is one that V8 has inferred.
      if (name.empty() && heap_.holds_string(slot(index)))
        name = heap_.text_of(heap_.object_at(slot(index)));
    }
    return heap_.integer_at(slot(first > 3 ? 3 : own + 3));
  }

  struct Place {
    std::uint32_t line;
    std::uint32_t column;
  };

  Place find_place(std::uint64_t script, const std::string& file, std::int64_t offset) {
    const std::uint64_t source = field(script, {"class_Script__source"});
    const std::vector<std::uint32_t>& ends = line_ends_.get({file, memory_.word(source + 8)}, [&] {
      const std::u16string text = heap_.units_of(source);
      std::vector<std::uint32_t> found;
      for (std::size_t at = 0; (at = text.find(u'\n', at)) != std::u16string::npos; ++at)
        found.push_back(at);
      return found;
    });
    const auto end = std::ranges::lower_bound(ends, offset);
    return {static_cast<std::uint32_t>(end - ends.begin() + 1),
            static_cast<std::uint32_t>(end == ends.begin() ? offset + 1 : offset - end[-1])};
  }

  // At its start, if the offset is negative. Tools add functions up by name, so one that has none
  // is named by where it starts.
  Line name_function(std::uint64_t shared, std::int64_t offset) {
    if (!heap_.is(shared, "type_SharedFunctionInfo")) fail("this is no function");
    Line line;
    std::int64_t start = -1;
    const std::uint64_t place = shared + facts_.shared_name;
    ignoring_damage([&] {
      if (heap_.holds_string(place)) line.function = heap_.text_of(heap_.object_at(place));
      if (heap_.is(heap_.object_at(place), "type_ScopeInfo"))
        start = read_scope(heap_.object_at(place), line.function);
    });
    const bool is_anonymous = line.function.empty();
    if (is_anonymous) line.function = "<anonymous>";
    ignoring_damage([&] {
      const std::uint64_t script = field(
          shared,
          {"class_SharedFunctionInfo__script", "class_SharedFunctionInfo__script_or_debug_info"});
      if (!heap_.is(script, "type_Script")) return;
      ignoring_damage([&] { line.file = heap_.text_of(field(script, {"class_Script__name"})); });
      if (offset < 0) offset = start;
      if (offset >= 0 && !line.file.empty())
        line.number = find_place(script, line.file, offset).line;
      if (start < 0) return;
      const Place first = find_place(script, line.file, start);
      line.start_line = first.line;
      if (is_anonymous)
        line.function += fmt::format("@{}:{}:{}", file_name(line.file), first.line, first.column);
    });
    return line;
  }

  Line name_bytecode(std::uint64_t shared, std::uint64_t bytecode, std::int64_t offset) {
    const Bytes table =
        heap_.bytes_of(heap_.object_at(bytecode + (has_trusted_objects_ ? 24 : 32)));
    return name_function(shared, find_position(table, offset).offset);
  }

  std::vector<Line> name_interpreted(const TraceFrame& frame) {
    const std::uint64_t bytecode = frame.words[2] - 1;
    if (!heap_.is(bytecode, "type_BytecodeArray")) return {};
    const std::int64_t offset = static_cast<std::int64_t>(frame.words[3] >> 32) + 1 -
                                heap_.constant({"class_BytecodeArray__data"});
    return {name_bytecode(frame.words[0], bytecode, offset)};
  }

  struct Code {
    std::uint64_t object;
    std::uint64_t start;
    std::uint64_t header = 0;  // Of its instructions.
  };

  // Until Node 20 instructions lie in their Code. Since then their own object points to that.
  std::optional<Code> read_header(std::uint64_t header) const {
    constexpr std::uint64_t kStreamInCode = 32;
    if (!heap_.has("class_InstructionStream__instruction_start")) {
      if (!heap_.is(header, "type_Code")) return std::nullopt;
      return Code{header, header + heap_.constant({"class_Code__instruction_start"})};
    }
    const std::uint64_t code = heap_.object_at(header + 8);
    if (heap_.object_at(code + kStreamInCode) != header) return std::nullopt;
    return Code{code, memory_.word(code + kStreamInCode + 8), header};
  }

  Code find_code(std::uint64_t address) {
    constexpr std::uint64_t kLongest = 1 << 20;
    pages_.start(memory_);
    for (std::uint64_t header = address / 8 * 8; address - header < kLongest; header -= 8) {
      std::uint64_t map = 0;
      if (!pages_.try_read(header, mutable_bytes_of(map))) break;
      if (header_map_ != 0 ? map != header_map_
                           : map % 8 != 1 || map >> bpf::USER_ADDRESS_BITS != 0)
        continue;
      std::optional<Code> code;
      ignoring_damage([&] { code = read_header(header); });
      if (code) header_map_ = map;
      if (code) return *code;
    }
    fail("no code holds this address");
  }

  std::vector<Line> name_compiled(const TraceFrame& frame) {
    const Code code = find_code(frame.address);
    const std::uint64_t data_at = code.object + (has_trusted_objects_ ? 8 : 16);
    const std::uint64_t data = heap_.object_at(data_at);
    const Bytes table = heap_.bytes_of(heap_.object_at(data_at + 8));
    const auto offset = static_cast<std::int64_t>(frame.address - code.start);
    std::vector<Line> lines;
    if (heap_.is(data, "type_BytecodeArray")) {
      const Bytes bytecode = memory_.read(data + heap_.constant({"class_BytecodeArray__data"}),
                                          heap_.integer_at(data + 8));
      lines = {name_bytecode(frame.words[0], data,
                             find_bytecode(table, bytecode, build_->bytecode_sizes, offset))};
    } else {
      lines = name_inlined(
          frame.words[0], data,
          table.empty() ? place_by_exits(code, data, offset) : find_position(table, offset));
    }
    if (memory_.word(frame.address - 8) != frame.words[3]) fail("the code has been replaced");
    return lines;
  }

  Position place_by_exits(const Code& code, std::uint64_t data, std::int64_t offset) const {
    constexpr std::uint64_t kRelocationsInHeader = 16;
    constexpr std::uint64_t kLongestSafepoint = 20;
    const std::uint64_t bytes =
        memory_.read<std::uint32_t>(code.object + heap_.constant({"class_Code__instruction_size"}));
    const auto [slots, safepoints] = memory_.read<std::array<std::uint32_t, 2>>(code.start + bytes);
    const std::uint64_t first_exit =
        heap_.constant({"DeoptimizationDataInliningPositionsIndex"}) + 1;
    return find_nearest_exit(
        {memory_.read(code.start, bytes),
         memory_.read(code.start + bytes, kLongestSafepoint * (safepoints + 1)),
         heap_.bytes_of(heap_.object_at(code.header + kRelocationsInHeader)),
         heap_.integer_at(heap_.place_of(data, first_exit))},
        offset);
  }

  std::vector<Line> name_inlined(std::uint64_t shared, std::uint64_t data, Position position) {
    constexpr std::size_t kDeepest = 100;
    constexpr std::uint64_t kInliningBytes = 16;
    const auto entry = [&](std::string_view name, std::uint64_t in_node_18) {
      return heap_.element(data, heap_.has(name) ? heap_.constant({name}) : in_node_18);
    };
    std::vector<Line> lines;
    const Bytes inlinings =
        position.inlining < 0
            ? Bytes()
            : heap_.bytes_of(entry("DeoptimizationDataInliningPositionsIndex", 7));
    while (position.inlining >= 0 && lines.size() < kDeepest) {
      const std::uint64_t at = position.inlining * kInliningBytes;
      const auto index = read_from<std::int32_t>(inlinings, at + 8);
      lines.push_back(name_function(
          index < 0 ? shared
                    : heap_.element(entry("DeoptimizationDataLiteralArrayIndex", 2), index),
          position.offset));
      position = Position::unpack(read_from<std::uint64_t>(inlinings, at));
    }
    lines.push_back(name_function(shared, position.offset));
    return lines;
  }

  std::shared_ptr<const Build> build_;
  Memory& memory_;
  V8Heap heap_;
  node_facts facts_;
  bool has_trusted_objects_;
  std::optional<WasmCode> wasm_;
  CachedMemory pages_;
  std::uint64_t header_map_ = 0;
  Cache<std::array<std::uint64_t, 4>, std::vector<Line>> lines_;
  Cache<std::pair<std::string, std::uint64_t>, std::vector<std::uint32_t>> line_ends_;
};

RuntimeMaker recognise(const Binary& binary) {
  constexpr std::string_view kPrefix = "v8dbg_";
  const auto build = std::make_shared<Build>();
  V8Heap::Constants& constants = build->constants;
  binary.file.for_each_symbol(SHT_DYNSYM, [&](const elf::NativeSymbol& symbol) {
    if (!symbol.name.starts_with(kPrefix)) return;
    const std::string_view name = symbol.name.substr(kPrefix.size());
    const Bytes value =
        binary.file.read_at(symbol.address, 4);  // A zero takes no room in the file.
    constants.emplace(name.substr(0, name.rfind("__")),
                      value.empty() ? 0 : read_from<std::int32_t>(value, 0));
  });
  if (constants.empty()) return nullptr;
  const auto pointer_bytes = constants.find("TaggedSize");
  for (const char* name :
       {"class_JSFunction__shared", "class_SharedFunctionInfo__name_or_scope_info",
        "class_SharedFunctionInfo__length"}) {
    if (!constants.contains(name) ||
        (pointer_bytes != constants.end() && pointer_bytes->second != 8))
      fail("this build of V8 is not a version that we know");
  }
  if (const auto sizes =
          find_symbol(binary, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"))
    build->bytecode_sizes = binary.file.read_at(sizes->start, sizes->end - sizes->start);
  build->wasm_state = find_wasm_state(binary);
  return [build](const RuntimeHome& home) { return std::make_unique<NodeRuntime>(build, home); };
}

bool is_dispatch(std::string_view function) {
  return (function.starts_with("Builtins_") && function.ends_with("Handler")) ||
         starts_with_any(function, {"Builtins_Interpreter", "Builtins_Baseline", "Builtins_Call",
                                    "Builtins_Construct", "Builtins_JS", "Builtins_CEntry",
                                    "v8::internal::Execution::",
                                    "v8::internal::(anonymous namespace)::Invoke"});
}

}  // namespace

extern const Language kNode{.name = "v8js",
                            .recognise = recognise,
                            .stack_walker = "walk_node",
                            .is_dispatch = is_dispatch,
                            .large_library = "libnode."};

}  // namespace skep::profiler
