#include "bpf/python.h"

#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kOffsets =
#include "python_offsets.inc"
    ;

constexpr std::uint64_t kAddressBits = low_bits(bpf::FRAME_COUNT_SHIFT);

struct Build {
  int minor;
  bool is_free_threaded;
  Offsets at;
  std::uint64_t runtime;
  FunctionCode evaluator;
};

struct Code {
  std::string name;
  std::string file;
  std::int64_t first_line = 0;
  Bytes lines;
  std::uint64_t instruction_bytes = 0;
};

// Pairs of a length in bytes and a change of line, which until 3.10 comes after that length.
std::int64_t find_line_in_pairs(const Code& code, std::int64_t offset, bool changes_first) {
  std::int64_t line = code.first_line;
  for (Cursor cursor(code.lines); !cursor.is_done();) {
    offset -= cursor.byte();
    const auto change = cursor.read<std::int8_t>();
    if (offset < 0 && !changes_first) break;
    if (change != INT8_MIN || !changes_first) line += change;
    if (offset < 0) break;
  }
  return line;
}

// An entry's first byte alone has its top bit set, and gives its form and its length.
std::int64_t find_line_in_entries(const Code& code, std::int64_t offset) {
  enum : std::uint8_t { kSameLine = 10, kNoColumn = 13, kLong = 14 };
  std::int64_t line = code.first_line;
  for (Cursor cursor(code.lines); offset >= 0 && !cursor.is_done();) {
    const std::uint8_t first = cursor.byte();
    if (first < 0x80) continue;
    const int form = first >> 3 & 15;
    offset -= 2 * ((first & 7) + 1);
    if (form > kSameLine && form < kNoColumn) line += form - kSameLine;
    if (form != kNoColumn && form != kLong) continue;
    std::int64_t change = 0;
    for (std::int64_t shift = 0, part = 0x40; (part & 0x40) != 0 && shift < 32; shift += 6) {
      part = cursor.byte();
      change |= (part & 0x3f) << shift;
    }
    line += change % 2 != 0 ? -(change / 2) : change / 2;
  }
  return line;
}

class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(std::shared_ptr<const Build> build, RuntimeHome home)
      : build_(std::move(build)), at_(build_->at), home_(std::move(home)) {}

  void describe(bpf::process& process) override {
    set_facts(
        process,
        python_facts{home_.bias + build_->runtime + at_["interpreters"], at_["interpreter_next"],
                     at_["interpreter_threads"], at_["thread_next"], at_["thread_id"],
                     at_["thread_frame"], at_.has("cframe_frame") ? at_["cframe_frame"] + 1 : 0,
                     at_["frame_caller"], at_["frame_code"], at_["frame_position"],
                     at_["frame_is_entry"], at_.has("frame_is_entry") ? 0 : at_["frame_owner"],
                     at_["code_name"], at_["code_file"], at_["code_line"], at_["length"],
                     at_["ascii_contents"]});
  }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    const Code& code = codes_.get({frame.address, frame.words[1], frame.words[2], frame.words[3]},
                                  [&] { return read_code(frame); });
    if (code.file == "__init__") return {};  // The interpreter's own, under a constructor.
    const auto index = static_cast<std::int32_t>(frame.words[0]);
    const std::int64_t line =
        build_->minor > 10 ? find_line_in_entries(code, find_offset(frame, code))
                           : find_line_in_pairs(code, build_->minor == 10 ? 2L * index : index,
                                                build_->minor == 10);
    return {{code.name, code.file, static_cast<std::uint32_t>(line),
             static_cast<std::uint32_t>(frame.words[1])}};
  }

  bool is_dispatcher(std::uint64_t address) const override {
    return build_->evaluator.holds(address);
  }

 private:
  std::string read_string(std::uint64_t marked) const {
    constexpr std::uint64_t kLongest = 1024;
    const std::uint64_t object = marked & kAddressBits;
    // It follows the length and the hash. Its first field has a byte where threads may race for it.
    const unsigned state = home_.memory.read<std::uint16_t>(object + at_["length"] + 16) >>
                           (build_->is_free_threaded && build_->minor > 13 ? 8 : 2);
    const unsigned width = state & 7;
    const bool is_compact = (state & 8) != 0;
    if (!is_compact || !std::has_single_bit(width)) fail("this is no string");
    const std::uint64_t length = home_.memory.word(object + at_["length"]);
    const Bytes units =
        home_.memory.read(object + at_[(state & 0x10) != 0 ? "ascii_contents" : "unicode_contents"],
                          std::min(length, kLongest) * width);
    if (mark_python_string(object, length,
                           home_.memory.word(object + at_["ascii_contents"] + length - 8)) !=
        marked)
      fail("the string has been freed");
    std::string text;
    for (std::size_t at = 0; at < units.size(); at += width) {
      std::uint32_t point = 0;
      std::memcpy(&point, &units[at], width);
      append_utf8(text, point);
    }
    return text;
  }

  // Without the GIL, each thread may run a copy of the instructions that it specialises.
  std::int64_t find_offset(const TraceFrame& frame, const Code& code) {
    constexpr std::uint64_t kMostCopies = 1 << 12;
    const std::uint64_t position = frame.words[0];
    const std::uint64_t own = position - frame.address - at_["code_instructions"];
    if (!at_.has("code_copies") || own < code.instruction_bytes)
      return static_cast<std::int64_t>(own);
    return offsets_.get({frame.address, position}, [&] {
      std::uint64_t found = 0;
      ignoring_damage([&] {
        const std::uint64_t list = home_.memory.word(frame.address + at_["code_copies"]);
        const Bytes copies =
            home_.memory.read(list + 8, 8 * std::min(home_.memory.word(list), kMostCopies));
        for (Cursor cursor(copies); !cursor.is_done();) {
          const std::uint64_t offset = position - cursor.read<std::uint64_t>();
          if (offset < code.instruction_bytes) found = offset;
        }
      });
      return static_cast<std::int64_t>(found);
    });
  }

  // A freed object keeps its fields, but its first word is then no small count. Without the GIL,
  // it has two counts, of which the second has flags in its low bits.
  bool is_alive(std::uint64_t object) const {
    const auto words = home_.memory.read<std::array<std::uint64_t, 3>>(object);
    if (build_->is_free_threaded) return words[1] >> 32 != 0 || words[2] >> 2 != 0;
    return static_cast<std::uint32_t>(words[0]) != 0 &&
           (words[0] >> 32 == 0 || words[0] >> 48 != 0);
  }

  // A module's or a class's code is freed once it has run, but its strings live on.
  Code read_code(const TraceFrame& frame) const {
    Memory& memory = home_.memory;
    Code code{read_string(frame.words[2]), read_string(frame.words[3])};
    ignoring_damage([&] {
      const auto field = [&](std::string_view name) {
        return memory.word(frame.address + at_[name]);
      };
      const std::uint64_t table = field("code_lines");
      Bytes lines = memory.read(table + at_["bytes_contents"], memory.word(table + at_["length"]));
      if (!is_alive(frame.address) || field("code_name") != (frame.words[2] & kAddressBits) ||
          field("code_file") != (frame.words[3] & kAddressBits) ||
          static_cast<std::uint32_t>(field("code_line")) != frame.words[1])
        return;
      code.first_line = static_cast<std::int64_t>(frame.words[1]);
      code.lines = std::move(lines);
      code.instruction_bytes = 2 * field("length");
    });
    return code;
  }

  std::shared_ptr<const Build> build_;
  const Offsets& at_;
  RuntimeHome home_;
  Cache<std::array<std::uint64_t, 4>, Code> codes_;
  Cache<std::array<std::uint64_t, 2>, std::int64_t> offsets_;
};

// Py_Version came with 3.11. Those before it are told apart by an object that each was the first
// to have.
int find_minor_version(const Binary& binary) {
  if (const std::optional<AddressRange> version = find_symbol(binary, "Py_Version"))
    return read_from<std::uint8_t>(binary.file.read_at(version->start, 4), 2);
  if (find_in_file(binary, "PyExc_BaseExceptionGroup"))
    fail("this Python does not say its version");
  if (find_in_file(binary, "PyExc_EncodingWarning")) return 10;
  if (find_in_file(binary, "Py_GenericAliasType")) return 9;
  return find_in_file(binary, "PyPickleBuffer_Type") ? 8 : 7;
}

RuntimeMaker recognise(const Binary& binary) {
  const auto runtime = find_in_file(binary, "_PyRuntime");
  const auto evaluator = runtime ? find_in_file(binary, "_PyEval_EvalFrameDefault") : std::nullopt;
  if (!evaluator) return nullptr;
  const int minor = find_minor_version(binary);
  // From 3.13, the runtime starts with a table of the offsets that a patch release may move.
  const Bytes table = binary.file.read_at(runtime->start, 1024);
  const bool has_table = as_text(table).starts_with("xdebugpy");
  const bool is_free_threaded = has_table && read_from<std::uint64_t>(table, 16) != 0;
  Offsets at(kOffsets, "Python", fmt::format("3.{}{}", minor, is_free_threaded ? "t" : ""));
  if (has_table) {
    for (const std::string name : {"interpreters", "interpreter_next", "interpreter_threads",
                                   "thread_next", "thread_id", "thread_frame"})
      at.set(name, read_from<std::uint64_t>(table, at["published_" + name]));
  }
  const auto build = std::make_shared<Build>(
      Build{minor, is_free_threaded, std::move(at), runtime->start, {binary, *evaluator}});
  return [build](const RuntimeHome& home) { return std::make_unique<PythonRuntime>(build, home); };
}

bool is_dispatch(std::string_view function) {
  return starts_with_any(function, {"_PyEval_",
                                    "PyEval_",
                                    "_PyFunction_Vectorcall",
                                    "_PyObject_Call",
                                    "PyObject_Call",
                                    "_PyObject_FastCall",
                                    "_PyObject_MakeTpCall",
                                    "_PyObject_Vectorcall",
                                    "PyObject_Vectorcall",
                                    "PyVectorcall_",
                                    "_PyVectorcall_",
                                    "_PyCFunction_",
                                    "_PyMethodDef_",
                                    "_Py_VectorCall",
                                    "_Py_Call",
                                    "_Py_Builtin",
                                    "PyCFunction_Call",
                                    "call_function",
                                    "do_call_core",
                                    "function_code_fastcall",
                                    "method_vectorcall",
                                    "cfunction_",
                                    "object_vacall",
                                    "vectorcall_",
                                    "slot_",
                                    "gen_send",
                                    "gen_iternext",
                                    "_TAIL_CALL_"});
}

}  // namespace

extern const Language kPython{.name = "python",
                              .recognise = recognise,
                              .heap_walker = "walk_python",
                              .needs_thread_pointer = true,
                              .is_dispatch = is_dispatch,
                              .stack_switcher = "greenlet"};

}  // namespace skep::profiler
