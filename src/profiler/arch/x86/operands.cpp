#include "profiler/arch/operands.h"

#include "profiler/arch/x86/instruction.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

// Those with one-byte opcodes, each with the address of its end.
void visit_plain_instructions(const Binary& binary, AddressRange body, const auto& visit) {
  const Bytes code = binary.file.read_at(body.start, body.end - body.start);
  std::size_t end = 0;
  while (const auto each = Instruction::decode(ByteView(code).subspan(end))) {
    end += each->bytes;
    if (each->map == 0) visit(*each, body.start + end);
  }
}

}  // namespace

AddressesTaken list_addresses_taken(const Binary& binary, AddressRange body) {
  constexpr std::uint8_t kCallOpcode = 0xe8;
  constexpr std::uint8_t kLeaOpcode = 0x8d;
  AddressesTaken taken;
  std::uint64_t callee = 0;
  const auto note = [&](const Instruction& each, std::uint64_t end) {
    if (each.opcode == kCallOpcode && callee == 0) callee = end + each.immediate;
    if (each.opcode != kLeaOpcode) return;
    if (each.is_relative) taken.in_file.push_back(end + each.displacement);
    if (each.base != Instruction::kNone) taken.fields.push_back(each.displacement);
  };
  visit_plain_instructions(binary, body, note);
  const std::vector<AddressRange> functions = list_functions(binary.file);
  if (const AddressRange* called = find_range(functions, callee))
    visit_plain_instructions(binary, *called, note);
  return taken;
}

std::optional<ThreadOffset> find_returned_thread_offset(const Binary& binary, AddressRange body) {
  constexpr std::uint8_t kLoadOpcode = 0x8b;
  constexpr std::uint8_t kConstantOpcode = 0xc7;
  std::optional<ThreadOffset> found;
  visit_plain_instructions(binary, body, [&](const Instruction& each, std::uint64_t end) {
    if (each.opcode == kLoadOpcode && each.is_relative)
      found = {.written_at = end + each.displacement};
    if (each.opcode == kConstantOpcode && each.immediate < 0)
      found = {.constant = static_cast<std::int32_t>(each.immediate)};
  });
  return found;
}

}  // namespace skep::profiler
