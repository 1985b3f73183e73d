// Names LuaJIT's frames.
//
// A trace is compiled across calls, and makes no frames for them. But so that it can return to the
// interpreter, it keeps snapshots: each covers a stretch of its machine code, and holds the
// position in bytecode and the links of the frames that would then have to be made.

#include "bpf/lua.h"

#include "base/text.h"
#include "profiler/arch/runtime_code.h"
#include "profiler/cursor.h"
#include "profiler/languages/lua/function_names.h"
#include "profiler/languages/runtime_file.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

// The end of a GCproto.
struct Prototype {
  std::uint64_t chunk_name;
  std::uint32_t first_line, line_count;
  std::uint64_t lines, upvalue_names, variable_names;
};
static_assert(sizeof(Prototype) == -LUA_CHUNK_NAME_AT);

// The start of a GCtrace.
struct CompiledTrace {
  std::array<std::uint8_t, 10> header;
  std::uint16_t snapshot_count;
  std::array<std::uint32_t, 5> unused;
  std::uint64_t instructions, counts, snapshots, entries, start_function, start_position;
  std::uint32_t start_instruction, code_bytes;
  std::uint64_t code;
};

struct Snapshot {
  std::uint32_t first_entry;
  std::uint16_t instruction, code_offset;
  std::uint8_t slots, top_slot, entry_count, exits;
};

class LuaRuntime final : public Runtime {
 public:
  LuaRuntime(const lua_facts& facts, RuntimeHome home)
      : facts_(facts), home_(std::move(home)), memory_(home_.memory) {}

  void describe(bpf::process& process) override {
    lua_facts facts = facts_;
    facts.interpreter_start += home_.bias;
    set_facts(process, facts);
  }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    const bool is_trace = frame.words.size() > 2;
    return lines_.get(
        {frame.address, frame.words[0], frame.words[1], is_trace ? frame.words[2] : 0}, [&] {
          std::vector<Line> lines;
          if (is_trace) ignoring_damage([&] { lines = name_in_trace(frame); });
          if (!lines.empty()) return lines;
          const auto function = memory_.read<Prototype>(frame.address + LUA_CHUNK_NAME_AT);
          if (mark_lua_function(function.chunk_name, function.first_line) != frame.words[1])
            fail("the function has been freed");
          return std::vector{name(frame.address, frame.words[0] - kInstructionBytes)};
        });
  }

  bool is_dispatcher(std::uint64_t address) const override {
    return address - facts_.interpreter_start < facts_.interpreter_bytes;
  }

 private:
  static constexpr std::uint64_t kInstructionBytes = 4;

  std::string read_string(std::uint64_t string) const {
    enum : std::uint8_t { kKindAt = 9, kString = 4, kContentsAt = 24 };
    if (memory_.read<std::uint8_t>(string + kKindAt) != kString) fail("this is no string");
    return memory_.c_string(string + kContentsAt);
  }

  // 0 if it is not known. Each instruction but the first has a line, in as few bytes as will do.
  std::uint32_t find_line(const Prototype& function, std::uint64_t bytecode,
                          std::uint64_t position) const {
    constexpr std::int64_t kCountAt = -92;
    const std::uint64_t index = (position - bytecode) / kInstructionBytes;
    if (function.lines == 0) return 0;
    if (index == 0 || index >= memory_.read<std::uint32_t>(bytecode + kCountAt))
      return function.first_line;
    const std::uint64_t width = function.line_count < 256 ? 1 : function.line_count < 65536 ? 2 : 4;
    return function.first_line +
           Cursor(memory_.read(function.lines + (index - 1) * width, width)).number(width);
  }

  Line name(std::uint64_t bytecode, std::uint64_t position) {
    constexpr std::size_t kLongestChunkName = 40;
    const auto function = memory_.read<Prototype>(bytecode + LUA_CHUNK_NAME_AT);
    const std::string chunk = read_string(function.chunk_name);
    const bool is_file = chunk.starts_with('@');
    Line line{.file = is_file || chunk.starts_with('=')
                          ? chunk.substr(1)
                          : chunk.substr(0, std::min(chunk.find('\n'), kLongestChunkName)),
              .number = find_line(function, bytecode, position)};
    // The library's own functions in Lua have no lines, and their names for chunks.
    if (function.first_line == UINT32_MAX) return {line.file};
    line.start_line = function.first_line;
    if (function.first_line == 0 && function.lines != 0) {
      line.function = "main chunk";
    } else if (is_file) {
      const auto& names =
          names_.get(line.file, [&] { return read_lua_function_names(home_.task, line.file); });
      if (const auto found = names.find(function.first_line); found != names.end())
        line.function = found->second;
    }
    if (line.function.empty())
      line.function = fmt::format("<anonymous>@{}:{}", file_name(line.file), function.first_line);
    return line;
  }

  // A function's bytecode starts with an instruction of a kind that is found nowhere else.
  Line name(std::uint64_t position) {
    enum : std::uint8_t { kFirstHeader = 89, kLastHeader = 94 };
    constexpr std::uint64_t kLongestBytecode = 1 << 20;
    for (std::uint64_t end = position + kInstructionBytes; end + kLongestBytecode > position;) {
      const std::uint64_t start = (end - 1) & -Memory::kPageBytes;
      const Bytes code = memory_.read(start, end - start);
      for (; end >= start + kInstructionBytes; end -= kInstructionBytes) {
        const std::uint8_t kind = code[end - start - kInstructionBytes];
        if (kind >= kFirstHeader && kind <= kLastHeader)
          return name(end - kInstructionBytes, position);
      }
      end = start;
    }
    fail("this is no bytecode");
  }

  // The number is of no use while the trace is collecting garbage, and on arm64 there is none. So
  // the search starts at the trace that was last seen there.
  CompiledTrace find_trace(std::uint64_t address, std::uint64_t number, std::uint64_t list) {
    constexpr std::uint32_t kMostTraces = 1 << 16;
    const std::uint64_t traces = memory_.word(list);
    const auto count = std::min(memory_.read<std::uint32_t>(list + 12), kMostTraces);
    if (numbers_.size() > kMostTraces) numbers_.clear();
    if (const auto seen = numbers_.upper_bound(address);
        (number == 0 || number >= count) && seen != numbers_.end())
      number = seen->second;
    for (std::uint64_t each = 0; each < count; ++each) {
      const std::uint64_t tried = (number + each) % count;
      const std::uint64_t object = memory_.word(traces + tried * 8);
      if (object == 0) continue;
      const auto trace = memory_.read<CompiledTrace>(object);
      numbers_[trace.code + trace.code_bytes] = tried;
      if (address - trace.code < trace.code_bytes) return trace;
    }
    fail("the trace has been freed");
  }

  std::vector<Line> name_in_trace(const TraceFrame& frame) {
    enum : std::uint32_t { kIsFrame = 1 << 16, kIsContinuation = 1 << 17, kFirstVariable = 0x8000 };
    const CompiledTrace trace = find_trace(frame.words[0], frame.words[2], frame.words[3]);
    const Bytes all = memory_.read(trace.snapshots, trace.snapshot_count * sizeof(Snapshot));
    Cursor cursor(all);
    auto snapshot = cursor.read<Snapshot>();
    while (!cursor.is_done()) {
      const auto next = cursor.read<Snapshot>();
      if (next.code_offset * kCodeAlignment > frame.words[0] - trace.code) break;
      snapshot = next;
    }
    const std::uint64_t entries = trace.entries + 4UL * snapshot.first_entry;
    std::vector<Line> lines{name(memory_.word(entries + 4UL * snapshot.entry_count) >> 8)};
    for (std::uint64_t each = snapshot.entry_count; each-- > 0;) {
      const auto entry = memory_.read<std::uint32_t>(entries + 4 * each);
      const std::uint64_t value = entry & 0xffff;
      // Slot 1 is the link of the frame that the trace was entered in.
      if ((entry & (kIsFrame | kIsContinuation)) == 0 || entry >> 24 == 1 ||
          value >= kFirstVariable)
        continue;
      const std::uint64_t link = memory_.word(trace.instructions + 8 * (value + 1));
      if (link % 4 == 0) ignoring_damage([&] { lines.push_back(name(link - kInstructionBytes)); });
    }
    return lines;
  }

  lua_facts facts_;
  RuntimeHome home_;
  Memory& memory_;
  std::map<std::uint64_t, std::uint64_t> numbers_;  // Of traces, by the end of their code.
  Cache<std::array<std::uint64_t, 4>, std::vector<Line>> lines_;
  Cache<std::string, std::map<std::uint32_t, std::string>> names_;
};

// The interpreter is written in assembly, and its CFI gives it one frame from start to end.
RuntimeMaker recognise(const Binary& binary) {
  constexpr std::uint64_t kLeastBytes = 8 << 10;
  if (!find_in_file(binary, "luaJIT_setmode")) return nullptr;
  std::optional<lua_facts> found;
  for_each_eh_frame_fde(binary.file, [&](const Fde& entry) {
    const std::uint64_t bytes = entry.code.end - entry.code.start;
    if (bytes > kLeastBytes && is_lua_c_frame(entry.instructions))
      found = read_lua_facts(entry.code.start, binary.file.read_at(entry.code.start, bytes));
  });
  if (!found) fail("we know only LuaJIT 2.1, with its compiler and 64-bit references (GC64)");
  return [facts = *found](const RuntimeHome& home) {
    return std::make_unique<LuaRuntime>(facts, home);
  };
}

bool is_dispatch(std::string_view function) {
  return function == "lua_call" || function == "lua_pcall" || function == "lua_cpcall" ||
         function == "lua_resume";
}

}  // namespace

extern const Language kLua{.name = "lua",
                           .recognise = recognise,
                           .stack_walker = "walk_lua",
                           .stack_walker_reads_heap = true,
                           .is_dispatch = is_dispatch};

}  // namespace skep::profiler
