#include "bpf/ruby.h"

#include <bit>

#include "profiler/arch/runtime_code.h"
#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kOffsets =
#include "ruby_offsets.inc"
    ;

enum : std::uint32_t { kTypeBits = 0x1f, kString = 5, kArray = 7, kFirstUserFlag = 0x2000 };

struct Build {
  Offsets at;
  ThreadLocal context;
  FunctionCode executor;
  elf::NativeSection code;
  elf::NativeSection data;
};

// Which of a body's entries holds a position: how many bits are set up to there, less one. Running
// counts are kept for each of the first positions, and then for blocks of 512 and their words.
std::uint64_t count_entries(Memory& memory, std::uint64_t index, std::uint64_t position) {
  constexpr std::uint64_t kCounted = 54;
  struct Block {
    std::uint32_t before;
    std::uint64_t before_words;
    std::array<std::uint64_t, 8> bits;
  };
  if (position < kCounted) return memory.word(index + position / 9 * 8) >> position % 9 * 7 & 0x7f;
  const std::uint64_t bit = (position - kCounted) % 512;
  const auto block =
      memory.read<Block>(index + kCounted / 9 * 8 + (position - kCounted) / 512 * sizeof(Block));
  const std::uint64_t word = bit / 64;
  return block.before + (word == 0 ? 0 : block.before_words >> (word - 1) * 9 & 0x1ff) +
         std::popcount(block.bits[word] << (63 - bit % 64));
}

class RubyRuntime final : public Runtime {
 public:
  RubyRuntime(std::shared_ptr<const Build> build, RuntimeHome home)
      : build_(std::move(build)), at_(build_->at), home_(std::move(home)), memory_(home_.memory) {}

  void describe(bpf::process& process) override {
    set_facts(process,
              ruby_facts{build_->context.locate(home_), home_.bias + build_->code.address,
                         build_->code.bytes, at_["context_stack"], at_["context_stack_words"],
                         at_["context_frame"], at_["frame_bytes"], at_["frame_pc"],
                         at_["frame_code"], at_["frame_environment"], at_["code_body"],
                         at_["body_label"], at_["method_name"]});
  }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    if (frame.words.size() == 1) return name_method(frame.words[0]);
    if (frame.address == 0 || frame.words[0] == 0) return {};  // It is being set up.
    return {lines_.get({frame.address, frame.words[0], frame.words[1]},
                       [&] { return read_line(frame); })};
  }

  bool is_dispatcher(std::uint64_t address) const override {
    return build_->executor.holds(address);
  }

 private:
  std::string read_string(std::uint64_t object) const {
    constexpr std::uint64_t kOutsideAt = 24;
    const std::uint64_t flags = memory_.word(object);
    if ((flags & kTypeBits) != kString) fail("this is no string");
    return memory_.c_string((flags & kFirstUserFlag) != 0 ? memory_.word(object + kOutsideAt)
                                                          : object + at_["string_contents"]);
  }

  std::uint64_t element(std::uint64_t array, std::uint64_t index) const {
    constexpr std::uint64_t kInsideAt = 16;
    constexpr std::uint64_t kOutsideAt = 32;
    const std::uint64_t flags = memory_.word(array);
    if ((flags & kTypeBits) != kArray) fail("this is no array");
    return memory_.word(
        ((flags & kFirstUserFlag) != 0 ? array + kInsideAt : memory_.word(array + kOutsideAt)) +
        8 * index);
  }

  Line read_line(const TraceFrame& frame) const {
    const std::uint64_t body = frame.address;
    const std::uint64_t instructions_at = body + at_["body_instructions"];
    std::uint64_t position = (frame.words[0] - memory_.word(instructions_at)) / 8;
    // YJIT stores a position only when it calls out. The number of instructions comes before them.
    if (position > memory_.read<std::uint32_t>(instructions_at - 4)) position = 0;
    if (memory_.word(body + at_["body_label"]) != frame.words[1]) fail("the code has been freed");
    const std::uint64_t path = memory_.word(body + at_["body_path"]);
    Line line{read_string(frame.words[1]),
              read_string((memory_.word(path) & kTypeBits) == kArray ? element(path, 0) : path)};
    const auto count = memory_.read<std::uint32_t>(body + at_["body_line_count"]);
    // The position is that after the instruction.
    const std::uint64_t entry =
        count > 1 && position > 0
            ? count_entries(memory_, memory_.word(body + at_["body_line_index"]), position - 1) - 1
            : 0;
    if (entry < count)
      line.number = memory_.read<std::uint32_t>(memory_.word(body + at_["body_lines"]) +
                                                entry * at_["line_bytes"]);
    return line;
  }

  std::string read_name(std::uint64_t names, std::uint64_t id) const {
    constexpr std::uint64_t kInARow = 512;
    const std::uint64_t serial = id > at_["last_operator_id"] ? id >> 4 : id;
    return read_string(element(element(names, serial / kInARow), serial % kInARow * 2));
  }

  // No symbol leads to the array of names, but an operator's id is its character.
  std::uint64_t find_names() const {
    const Bytes data = memory_.read(home_.bias + build_->data.address, build_->data.bytes);
    for (std::size_t at = 0; at + 8 <= data.size(); at += 8) {
      const auto word = read_from<std::uint64_t>(data, at);
      std::uint64_t flags = 0;
      std::string plus;
      if (word > UINT16_MAX && memory_.try_read(word, mutable_bytes_of(flags)) &&
          (flags & kTypeBits) == kArray)
        ignoring_damage([&] { plus = read_name(word, '+'); });
      if (plus == "+") return word;
    }
    return 0;
  }

  std::vector<Line> name_method(std::uint64_t id) {
    if (!names_) names_ = find_names();
    if (names_ == 0) return {};  // Its native frame is there all the same.
    return {{methods_.get(id, [&] { return read_name(*names_, id); })}};
  }

  std::shared_ptr<const Build> build_;
  const Offsets& at_;
  RuntimeHome home_;
  Memory& memory_;
  std::optional<std::uint64_t> names_;
  Cache<std::array<std::uint64_t, 3>, Line> lines_;
  Cache<std::uint64_t, std::string> methods_;
};

RuntimeMaker recognise(const Binary& binary) {
  const std::optional<AddressRange> symbol = find_exported(binary, "ruby_version");
  if (!symbol) return nullptr;
  const std::string version(as_c_string(binary.file.read_at(symbol->start, 16)));
  Offsets at(kOffsets, "Ruby", version.substr(0, version.rfind('.')));
  // Since 3.3, the interpreter's loop and its context are not exported. This uses both.
  const std::optional<AddressRange> evaluator = find_exported(binary, "rb_iseq_eval");
  std::optional<AddressRange> executor = find_symbol(binary, "rb_vm_exec");
  const bool is_stripped = !executor && evaluator;
  if (is_stripped) executor = find_tail_callee(binary, *evaluator);
  const elf::NativeSection* data = binary.file.find_section(".data");
  const elf::NativeSection* code = binary.file.find_section(".text");
  if (!executor || data == nullptr || code == nullptr)
    fail("Ruby {} is stripped of symbols that we need", version);
  const ThreadLocal context =
      is_stripped ? ThreadLocal(binary, *evaluator) : ThreadLocal(binary, "ruby_current_ec");
  const auto build =
      std::make_shared<Build>(Build{std::move(at), context, {binary, *executor}, *code, *data});
  return [build](const RuntimeHome& home) { return std::make_unique<RubyRuntime>(build, home); };
}

bool is_dispatch(std::string_view function) {
  return starts_with_any(function,
                         {"vm_", "rb_vm_", "rb_yield", "rb_funcall", "rb_call0", "invoke_",
                          "ractor_safe_call_cfunc", "call_cfunc", "rb_ec_exec_node", "yield_"});
}

}  // namespace

extern const Language kRuby{.name = "ruby",
                            .recognise = recognise,
                            .heap_walker = "walk_ruby",
                            .stack_walker = "walk_ruby_jit",
                            .needs_thread_pointer = true,
                            .is_dispatch = is_dispatch,
                            .names_builtins = true};

}  // namespace skep::profiler
