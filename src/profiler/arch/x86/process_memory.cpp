#include "profiler/arch/process_memory.h"

#include <array>

namespace skep::profiler {

std::uint64_t find_code_address_mask() { return UINT64_MAX; }

std::uint64_t find_callee(Memory& memory, std::uint64_t return_address) {
  constexpr std::uint8_t kCall = 0xe8;
  constexpr std::uint16_t kCallBySlot = 0x15ff;
  constexpr std::uint16_t kJumpBySlot = 0x25ff;
  constexpr std::uint32_t kBranchTarget = 0xfa1e0ffa;
  constexpr std::uint8_t kBoundsPrefix = 0xf2;
  const std::uint64_t operand = return_address + memory.read<std::int32_t>(return_address - 4);
  if (memory.read<std::uint16_t>(return_address - 6) == kCallBySlot) return memory.word(operand);
  if (memory.read<std::uint8_t>(return_address - 5) != kCall) return 0;
  std::uint64_t stub = operand;
  if (memory.read<std::uint32_t>(stub) == kBranchTarget) stub += 4;
  if (memory.read<std::uint8_t>(stub) == kBoundsPrefix) ++stub;
  if (memory.read<std::uint16_t>(stub) != kJumpBySlot) return operand;
  return memory.word(stub + 6 + memory.read<std::int32_t>(stub + 2));
}

// The list is a little way into the block, whose first and third words point to itself.
std::uint64_t find_thread_pointer_near(std::uint64_t robust_list, Memory& memory) {
  constexpr std::uint64_t kAlignment = 64;
  constexpr std::uint64_t kFarthest = 2048;
  if (robust_list < kFarthest) return 0;
  for (std::uint64_t at = (robust_list - 1) & -kAlignment; at > robust_list - kFarthest;
       at -= kAlignment) {
    std::array<std::uint64_t, 3> words{};
    if (memory.try_read(at, mutable_bytes_of(words)) && words[0] == at && words[2] == at) return at;
  }
  return 0;
}

}  // namespace skep::profiler
