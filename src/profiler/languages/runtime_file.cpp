#include "profiler/languages/runtime_file.h"

#include <dwarf.h>
#include <elf.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "profiler/arch/x86/instruction.h"
#include "profiler/cursor.h"
#include "profiler/symbols/debug_files.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

std::optional<AddressRange> find_in_table(const elf::NativeFile& file, std::uint32_t table,
                                          std::string_view name) {
  std::optional<AddressRange> found;
  file.for_each_symbol(table, [&](const elf::NativeSymbol& symbol) {
    if (symbol.name == name) found = {symbol.address, symbol.address + symbol.bytes};
  });
  return found;
}

struct PlacedInstruction : Instruction {
  std::uint64_t target;  // If its last four bytes are relative to its end.

  bool is(std::uint8_t one_byte_opcode) const { return map == 0 && opcode == one_byte_opcode; }
};

std::vector<PlacedInstruction> disassemble(const Binary& binary, AddressRange body) {
  const Bytes code = binary.file.read_at(body.start, body.end - body.start);
  std::vector<PlacedInstruction> all;
  std::size_t end = 0;
  while (const auto instruction = Instruction::decode(ByteView(code).subspan(end))) {
    end += instruction->bytes;
    const std::int32_t relative = end < 4 ? 0 : read_from<std::int32_t>(code, end - 4);
    all.push_back({*instruction, body.start + end + relative});
  }
  return all;
}

}  // namespace

Offsets::Offsets(std::string_view table, std::string_view runtime, const std::string& version) {
  for (const std::string_view row : split(table, '\n')) {
    if (!row.starts_with(version + ' ')) continue;
    for (const std::string_view cell : split(row.substr(version.size() + 1), ' '))
      set(std::string(cell.substr(0, cell.find('='))),
          parse_unsigned(cell.substr(cell.find('=') + 1)).value());
    return;
  }
  fail("{} {} is not a version that we know", runtime, version);
}

std::uint32_t Offsets::operator[](std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? 0 : found->second;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

void append_utf8(std::string& text, std::uint32_t point) {
  const int more = (point >= 0x80 ? 1 : 0) + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | point >> 6 * more);
  for (int part = more - 1; part >= 0; --part)
    text += static_cast<char>(0x80 | (point >> 6 * part & 0x3f));
}

std::optional<AddressRange> find_exported(const Binary& binary, std::string_view name) {
  return find_in_table(binary.file, SHT_DYNSYM, name);
}

std::optional<AddressRange> find_in_file(const Binary& binary, std::string_view name) {
  if (const auto exported = find_exported(binary, name)) return exported;
  return find_in_table(binary.file, SHT_SYMTAB, name);
}

std::optional<AddressRange> find_symbol(const Binary& binary, std::string_view name) {
  if (const auto own = find_in_file(binary, name)) return own;
  const std::optional<elf::NativeFile> debug = find_debug_file(binary);
  return debug ? find_in_table(*debug, SHT_SYMTAB, name) : std::nullopt;
}

std::optional<AddressRange> find_tail_callee(const Binary& binary, AddressRange body) {
  constexpr std::uint8_t kJump = 0xe9;
  constexpr std::uint8_t kPop = 0x58;
  const std::vector<AddressRange> functions = list_functions(binary.file);
  bool follows_pop = false;
  for (const PlacedInstruction& each : disassemble(binary, body)) {
    const AddressRange* callee = each.is(kJump) ? find_range(functions, each.target) : nullptr;
    if (follows_pop && callee != nullptr && callee->start == each.target) return *callee;
    follows_pop = each.map == 0 && (each.opcode & ~7) == kPop;
  }
  return std::nullopt;
}

// A cold part is jumped to, and starts inside a frame, as no function does.
FunctionCode::FunctionCode(const Binary& binary, AddressRange body) : body_(body) {
  std::vector<AddressRange> cold_parts;
  for_each_eh_frame_fde(binary.file, [&](const Fde& entry) {
    const std::uint8_t first = entry.instructions.empty() ? 0 : entry.instructions[0];
    if (first == DW_CFA_def_cfa_offset || first == DW_CFA_def_cfa) cold_parts.push_back(entry.code);
  });
  std::ranges::sort(cold_parts, {}, &AddressRange::start);
  const Bytes code = binary.file.read_at(body.start, body.end - body.start);
  std::map<const AddressRange*, int> jumps;
  for (std::size_t at = 2; at + 4 <= code.size(); ++at) {
    const bool may_be_jump =
        code[at - 1] == 0xe9 || (code[at - 2] == 0x0f && code[at - 1] >> 4 == 8);
    const AddressRange* target =
        may_be_jump
            ? find_range(cold_parts, body.start + at + 4 + read_from<std::int32_t>(code, at))
            : nullptr;
    if (target != nullptr) ++jumps[target];
  }
  if (!jumps.empty())
    cold_ =
        *std::ranges::max_element(jumps, {}, [](const auto& each) { return each.second; })->first;
}

ThreadLocal::ThreadLocal(const Binary& binary, std::string_view name) {
  const std::optional<AddressRange> symbol = find_symbol(binary, name);
  const elf::Segment* block = binary.file.find_segment(PT_TLS);
  if (!symbol || block == nullptr) fail("it has no symbol {}", name);
  offset_ = static_cast<std::int64_t>(symbol->start);
  if (binary.file.find_segment(PT_INTERP) != nullptr || binary.file.type() == ET_EXEC) {
    offset_ -= static_cast<std::int64_t>(
        round_up(block->memory_bytes, std::max<std::uint64_t>(block->alignment, 1)));
    return;
  }
  binary.file.for_each_relocation(
      [&](std::string_view used, std::uint32_t type, std::uint64_t address) {
        if (type == R_X86_64_DTPMOD64 && (used == name || used.empty())) module_at_ = address;
        if (type == R_X86_64_TPOFF64 && used == name) offset_at_ = address;
      });
  if (module_at_ == 0 && offset_at_ == 0) fail("it reaches {} in a way that we do not know", name);
}

// It passes __tls_get_addr a module and an offset in the GOT, and loads at some distance from the
// result.
ThreadLocal::ThreadLocal(const Binary& binary, AddressRange reader) {
  constexpr std::uint8_t kLea = 0x8d;
  constexpr std::uint8_t kRax = 0;
  std::set<std::uint64_t> modules;
  binary.file.for_each_relocation([&](std::string_view, std::uint32_t type, std::uint64_t address) {
    if (type == R_X86_64_DTPMOD64) modules.insert(address);
  });
  for (const PlacedInstruction& each : disassemble(binary, reader)) {
    if (module_at_ != 0 && each.base == kRax) {
      offset_ = read_from<std::int64_t>(binary.file.read_at(module_at_, 16), 8) + each.displacement;
      return;
    }
    if (each.is(kLea) && modules.contains(each.target)) module_at_ = each.target;
  }
  fail("it is stripped, and reaches its thread's variables in a way that we do not know");
}

tls_location ThreadLocal::locate(const RuntimeHome& home) const {
  if (module_at_ == 0 && offset_at_ == 0) return {static_cast<std::int32_t>(offset_), 0};
  const auto written =
      home.memory.read<std::int32_t>(home.bias + (offset_at_ != 0 ? offset_at_ : module_at_));
  if (written == 0) fail("the library has not been relocated yet");
  return offset_at_ != 0 ? tls_location{written, 0}
                         : tls_location{static_cast<std::int32_t>(offset_),
                                        static_cast<std::uint32_t>(written)};
}

}  // namespace skep::profiler
