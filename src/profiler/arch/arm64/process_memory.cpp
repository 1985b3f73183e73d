#include "profiler/arch/process_memory.h"

#include <array>

#include "bpf/protocol.h"
#include "profiler/arch/arm64/instruction.h"

namespace skep::profiler {

// A signature takes the bits that the kernel's configuration leaves out of addresses, so the
// processor is asked. Without pointer authentication, xpaclri does nothing.
std::uint64_t find_code_address_mask() {
  std::uint64_t mask = low_bits(bpf::USER_ADDRESS_BITS);
  asm("mov x30, %0; hint #7; mov %0, x30" : "+r"(mask) : : "x30");
  return mask;
}

// A stub of the PLT is: [bti c;] adrp x16, PAGE; ldr x17, [x16, #N]
std::uint64_t find_callee(Memory& memory, std::uint64_t return_address) {
  constexpr std::uint32_t kBranchTarget = 0xd503245f;
  constexpr std::uint32_t kStubRegister = 16;
  const std::uint64_t at = return_address - sizeof(Word);
  const auto call = memory.read<Word>(at);
  if (!A64_IS_CALL(call.bits)) return 0;
  const std::uint64_t callee = at + sizeof(Word) * call.signed_field(0, 26);
  const std::uint64_t stub = callee + (memory.read<Word>(callee).bits == kBranchTarget ? 4 : 0);
  const auto [page, load] = memory.read<std::array<Word, 2>>(stub);
  if (!page.is_page_address() || page.target() != kStubRegister || !load.is_load()) return callee;
  return memory.word(page.page(stub) + load.offset());
}

// The thread pointer is just above the block. It points to the address of the dynamic thread
// vector, whose first module's storage is just above the thread pointer again.
std::uint64_t find_thread_pointer_near(std::uint64_t robust_list, Memory& memory) {
  constexpr std::uint64_t kNearest = 1024;
  constexpr std::uint64_t kFarthest = 2304;
  constexpr std::uint64_t kFirstModuleAt = 16;
  constexpr std::uint64_t kMostPadding = 4096;
  for (std::uint64_t at = (robust_list + kNearest) / 16 * 16; at < robust_list + kFarthest;
       at += 16) {
    std::uint64_t vector = 0;
    std::uint64_t storage = 0;
    if (memory.try_read(at, mutable_bytes_of(vector)) && vector != 0 &&
        memory.try_read(vector + kFirstModuleAt, mutable_bytes_of(storage)) &&
        storage - at - 16 < kMostPadding)
      return at;
  }
  return 0;
}

}  // namespace skep::profiler
