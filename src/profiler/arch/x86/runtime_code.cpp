#include "profiler/arch/runtime_code.h"

#include <dwarf.h>

#include <algorithm>
#include <map>

#include "profiler/arch/x86/instruction.h"
#include "profiler/cursor.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

// The 32 bits that follow the first of these instructions' starts.
std::optional<std::int32_t> find_operand(ByteView code,
                                         std::initializer_list<std::string_view> starts) {
  for (const std::string_view start : starts) {
    const std::size_t at = as_text(code).find(start);
    if (at != std::string_view::npos) return read_from<std::int32_t>(code, at + start.size());
  }
  return std::nullopt;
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

std::optional<bpf::go_facts> read_go_facts(const std::function<Bytes(std::string_view)>& code_of) {
  const Bytes code = code_of("runtime.systemstack");
  // mov rax, fs:[N], or mov rcx, N
  const auto goroutine_at = find_operand(code, {"\x64\x48\x8b\x04\x25", "\x48\xc7\xc1"});
  // cmp rax, [rbx + N]
  const auto current_at = find_operand(code, {"\x48\x3b\x83"});
  if (!goroutine_at || !current_at) return std::nullopt;
  // mov [r14 + N], rax; or that with another register, in a program that sets labels at all
  const auto labels_at =
      find_operand(code_of("runtime/pprof.runtime_setProfLabel"), {"\x49\x89\x86", "\x48\x89\x81"});
  return bpf::go_facts{*goroutine_at, static_cast<std::uint32_t>(*current_at),
                       static_cast<std::uint32_t>(labels_at.value_or(0))};
}

bool is_lua_c_frame(ByteView instructions) {
  constexpr std::array<std::uint8_t, 2> kFrame{DW_CFA_def_cfa_offset, 80};
  return instructions.size() < 20 && as_text(instructions).starts_with(as_text(kFrame));
}

std::optional<lua_facts> read_lua_facts(std::uint64_t start, ByteView code) {
  // mov rax, [rcx + rax * 8]; mov rax, [rax + code]; mov rbp, [rsp + 16]; mov [r14 + ...], rdx
  constexpr std::string_view kEntersTrace =
      "\x48\x8b\x04\xc1\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10\x49\x89\x96";
  const std::size_t entry = as_text(code).find(kEntersTrace);
  const auto state_at = find_operand(code, {"\x41\xc7\x86"});  // mov dword [r14 + ...], ...
  if (entry == std::string_view::npos || !state_at) return std::nullopt;
  return lua_facts{start, code.size(), *state_at,
                   read_from<std::int32_t>(code, entry + kEntersTrace.size()),
                   read_from<std::int32_t>(code, entry - 4)};
}

std::optional<std::uint64_t> find_loaded_variable(std::uint64_t start, ByteView code) {
  constexpr std::string_view kLoad = "\x48\x8b\x05";  // mov rax, [rip + offset]
  const std::size_t at = as_text(code).find(kLoad);
  if (at == std::string_view::npos) return std::nullopt;
  return start + at + kLoad.size() + 4 + read_from<std::int32_t>(code, at + kLoad.size());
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
AddressRange find_cold_part(const Binary& binary, AddressRange body) {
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
  if (jumps.empty()) return {};
  return *std::ranges::max_element(jumps, {}, [](const auto& each) { return each.second; })->first;
}

// A register may hold an offset from the thread pointer, for an instruction with the prefix for fs.
// Or it holds an address: that pointer, or what __tls_get_addr has made of a module and an offset.
std::optional<TlsAccess> find_tls_access(const Binary& binary, AddressRange reader) {
  enum : std::uint8_t { kAdd = 0x03, kLoad = 0x8b, kLea = 0x8d, kConstant = 0xc7, kRax = 0 };
  const std::map<std::uint64_t, TlsAccess> relocations = list_tls_relocations(binary);
  std::map<std::uint8_t, TlsAccess> offsets;
  std::map<std::uint8_t, TlsAccess> addresses;
  for (const PlacedInstruction& each : disassemble(binary, reader)) {
    const auto& held = each.is_in_thread ? offsets : addresses;
    if (const auto base = held.find(each.base); base != held.end()) {
      TlsAccess access = base->second;
      access.offset += each.displacement;
      if (each.is(kLoad)) return access;
      if (each.is(kLea)) addresses[each.reg] = access;
    } else if (each.is_in_thread && each.base == Instruction::kNone) {
      if (each.displacement < 0) return TlsAccess{each.displacement};
      if (each.displacement == 0)
        addresses[each.reg] = each.is(kAdd) ? offsets[each.reg] : TlsAccess{};
    } else if (each.is_relative && relocations.contains(each.target)) {
      const TlsAccess& access = relocations.at(each.target);
      (access.module_at != 0 ? addresses[kRax] : offsets[each.reg]) = access;
    } else if (each.is(kConstant) && each.rm != Instruction::kNone) {
      offsets[each.rm] = {each.immediate};
    }
  }
  return std::nullopt;
}

std::int64_t locate_first_tls_block(const elf::Segment& block) {
  return -static_cast<std::int64_t>(
      round_up(block.memory_bytes, std::max<std::uint64_t>(block.alignment, 1)));
}

}  // namespace skep::profiler
