// Names the frames of Erlang and Elixir, from the tables that the BEAM keeps for its stack traces:
// the ranges of loaded modules, each module's functions and lines, and the atoms.
//
// What moves between releases is read from the code that uses those tables, so there is no table
// of offsets.

#include "bpf/erlang.h"

#include <algorithm>

#include "profiler/arch/operands.h"
#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

struct Beam {
  bool atoms_are_binaries;
  std::uint64_t atoms, active_version, process_exit;
  AddressRange scheduler;
  std::uint64_t module_lists = 0;  // One for each version of the loaded code.
  std::uint64_t functions_at = 0;  // In a module's header.
};

class ErlangRuntime final : public Runtime {
 public:
  ErlangRuntime(const Beam& beam, RuntimeHome home)
      : beam_(beam), home_(std::move(home)), memory_(home_.memory) {}

  void describe(bpf::process& process) override {
    const std::uint64_t exit = memory_.word(home_.bias + beam_.process_exit);
    if (exit == 0) fail("the JIT has not started yet");
    set_facts(process, erlang_facts{home_.bias + beam_.scheduler.start,
                                    beam_.scheduler.end - beam_.scheduler.start, exit});
  }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    const std::uint64_t link = frame.words.size() > 1 ? frame.words[1] : 0;
    return lines_.get({frame.address, frame.words[0], link}, [&] {
      std::vector<Line> lines = name(frame.address);
      if (link == 0) return lines;
      for (const Line& caller : name(link - 1)) {
        if (lines.empty() || lines[0].function != caller.function) lines.push_back(caller);
      }
      return lines;
    });
  }

 private:
  // The index of the last of these ascending words that is not above an address, if there is one.
  std::optional<std::uint64_t> find_last(std::uint64_t words, std::uint64_t count,
                                         std::uint64_t address, std::uint64_t stride = 8) const {
    std::uint64_t below = 0;
    while (below < count) {
      const std::uint64_t middle = below + (count - below) / 2;
      if (memory_.word(words + middle * stride) <= address) {
        below = middle + 1;
      } else {
        count = middle;
      }
    }
    return below == 0 ? std::nullopt : std::optional(below - 1);
  }

  std::string read_atom(std::uint64_t term) const {
    enum : std::uint8_t { kPagesAt = 120, kLengthAt = 24, kNameAt = 32, kLongestInHeap = 64 };
    constexpr std::uint64_t kInAPage = 1024;
    const std::uint64_t index = term >> 6;
    const std::uint64_t pages = memory_.word(home_.bias + beam_.atoms + kPagesAt);
    const std::uint64_t atom =
        memory_.word(memory_.word(pages + index / kInAPage * 8) + index % kInAPage * 8);
    const auto length = memory_.read<std::uint16_t>(atom + kLengthAt);
    std::uint64_t name = memory_.word(atom + kNameAt);
    if (beam_.atoms_are_binaries) {
      name &= ~7UL;
      name = length <= kLongestInHeap ? name + 16 : memory_.word(name + 8) & ~3UL;
    }
    return std::string(as_text(memory_.read(name, length)));
  }

  // A list of small integers.
  std::string read_string(std::uint64_t list) const {
    constexpr std::size_t kLongest = 1024;
    std::string text;
    while (list % 4 == 1 && text.size() < kLongest) {
      const auto [head, tail] = memory_.read<std::array<std::uint64_t, 2>>(list & ~7UL);
      append_utf8(text, head >> 4);
      list = tail;
    }
    return text;
  }

  void find_line(std::uint64_t module, std::uint64_t function, std::uint64_t address,
                 Line& line) const {
    constexpr std::uint64_t kLinesAt = 72;
    struct Lines {
      std::uint64_t files;
      std::uint32_t place_bytes;
      std::uint64_t places;
    };
    const std::uint64_t table = memory_.word(module + kLinesAt);
    if (table == 0) return;
    const auto lines = memory_.read<Lines>(table);
    const std::uint64_t starts = table + sizeof lines;
    const auto [first, end] = memory_.read<std::array<std::uint64_t, 2>>(starts + 8 * function);
    const std::optional<std::uint64_t> entry = find_last(first, (end - first) / 8, address);
    if (!entry) return;
    const std::uint64_t index = (first - memory_.word(starts)) / 8 + *entry;
    const std::uint32_t place = lines.place_bytes == 2
                                    ? memory_.read<std::uint16_t>(lines.places + 2 * index)
                                    : memory_.read<std::uint32_t>(lines.places + 4 * index);
    line.file = read_string(memory_.word(lines.files + 8UL * (place >> 24)));
    line.number = place & low_bits(24);
  }

  // Empty for the routines that all modules share.
  std::vector<Line> name(std::uint64_t address) const {
    constexpr std::uint64_t kListBytes = 32;
    constexpr std::uint64_t kNamesAt = 16;
    const auto version = memory_.read<std::uint32_t>(home_.bias + beam_.active_version);
    const auto [list, count] = memory_.read<std::array<std::uint64_t, 2>>(
        home_.bias + beam_.module_lists + version * kListBytes);
    const std::optional<std::uint64_t> found = find_last(list, count, address, 16);
    if (!found) return {};
    const auto module = memory_.read<AddressRange>(list + *found * 16);
    if (!module.holds(address)) return {};
    const std::uint64_t functions = module.start + beam_.functions_at;
    const std::optional<std::uint64_t> function =
        find_last(functions, memory_.word(module.start), address);
    // After the last function come stubs, which all the module's functions share.
    if (!function || address >= memory_.word(functions + 8 * (*function + 1))) return {};
    const auto [owner, own, arity] = memory_.read<std::array<std::uint64_t, 3>>(
        memory_.word(functions + 8 * *function) + kNamesAt);
    constexpr std::string_view kElixir = "Elixir.";
    const std::string prefix = read_atom(owner);
    Line line{fmt::format(
        "{}{}/{}", prefix.starts_with(kElixir) ? prefix.substr(kElixir.size()) + '.' : prefix + ':',
        read_atom(own), arity)};
    ignoring_damage([&] { find_line(module.start, *function, address, line); });
    return {line};
  }

  Beam beam_;
  RuntimeHome home_;
  Memory& memory_;
  Cache<std::array<std::uint64_t, 3>, std::vector<Line>> lines_;
};

RuntimeMaker recognise(const Binary& binary) {
  const std::optional<AddressRange> lookup = find_in_file(binary, "erts_lookup_function_info");
  if (!lookup) return nullptr;
  const auto find = [&](std::string_view name) {
    const std::optional<AddressRange> symbol = find_in_file(binary, name);
    if (!symbol) fail("this Erlang has no symbol {}", name);
    return *symbol;
  };
  // OTP 25 brought a choice of frame layouts to x86-64, and the JIT to arm64.
  const bool is_recent = HAS_LINK_REGISTER != 0 || find_in_file(binary, "erts_frame_layout");
  if (!is_recent || !find_in_file(binary, "erts_jit_asm_dump"))
    fail("we know only Erlang/OTP 25 and later, with its JIT");
  Beam beam{find_in_file(binary, "erts_atom_get_name").has_value(), find("erts_atom_table").start,
            find("the_active_code_index").start, find("beam_normal_exit").start,
            find("erts_schedule")};
  const AddressesTaken taken = list_addresses_taken(binary, *lookup);
  const auto lists = std::ranges::find_if(
      taken.in_file, [&](std::uint64_t address) { return address != beam.active_version; });
  constexpr std::int32_t kSmallestHeader = 96;
  const auto functions =
      std::ranges::find_if(taken.fields, [](std::int32_t at) { return at >= kSmallestHeader; });
  if (lists == taken.in_file.end() || functions == taken.fields.end())
    fail("this Erlang finds its modules in a way that we do not know");
  beam.module_lists = *lists;
  beam.functions_at = *functions;
  return [beam](const RuntimeHome& home) { return std::make_unique<ErlangRuntime>(beam, home); };
}

}  // namespace

extern const Language kErlang{.name = "erlang",
                              .recognise = recognise,
                              .stack_walker = "walk_erlang",
                              .stack_walker_reads_heap = true};

}  // namespace skep::profiler
