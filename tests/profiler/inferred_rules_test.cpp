#include "profiler/unwind/inferred_rules.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>

#include <random>

#include "base/files.h"
#include "profiler/arch/x86/instruction.h"
#include "profiler/unwind/cfi_program.h"

namespace skep::profiler {
namespace {

// From the CFA; 0 if it has not changed, and 1 if it is lost.
std::int64_t place_of(const bpf::rule& rule, std::size_t which) {
  const std::uint32_t slot = rule.slots >> 4 * which & 0xf;
  if (slot == bpf::SLOT_UNCHANGED) return 0;
  return slot == bpf::SLOT_LOST ? 1 : rule.saves_at + std::int64_t{8} * slot;
}

TEST(InferredRules, AgreeWithThoseThatTheCompilerWroteForLibc) {
  Dl_info libc{};
  ASSERT_NE(dladdr(gnu_get_libc_version(), &libc), 0);
  const elf::NativeFile file(open_for_reading(libc.dli_fname));
  Rows written;
  add_eh_frame_rules(file, written);
  written.settle();
  Rows inferred;
  add_inferred_rules(file, inferred);

  const elf::NativeSection text = *file.find_section(".text");
  double described = 0;
  double compared = 0;
  double wrong = 0;
  for (std::uint64_t address = text.address; address < text.address + text.bytes; address += 7) {
    const bpf::rule& right = written.at(address);
    const bpf::rule& ours = inferred.at(address);
    if (right.kind != bpf::RULE_OFFSET) continue;
    ++described;
    if (ours.kind != bpf::RULE_OFFSET || ours.base != right.base) continue;
    ++compared;
    const bool is_bp_elsewhere =
        place_of(ours, 0) < 0 && place_of(right, 0) < 0 && place_of(ours, 0) != place_of(right, 0);
    if (ours.offset != right.offset || is_bp_elsewhere) ++wrong;
  }
  fmt::print("{:.2f}% inferred, of which {:.2f}% wrongly\n", 100 * compared / described,
             100 * wrong / compared);
  EXPECT_GT(compared / described, 0.9);
  EXPECT_LT(wrong / compared, 0.01);
}

TEST(Instruction, HasItsLength) {
  for (const Bytes& code : std::vector<Bytes>{
           {0xf3, 0xc3},                                            // rep ret
           {0x66, 0x81, 0x7c, 0x24, 8, 1, 2},                       // cmp word [rsp + 8], 0x201
           {0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8},                    // movabs
           {0xf7, 0xd8},                                            // neg eax
           {0xf7, 0x05, 1, 2, 3, 4, 5, 6, 7, 8},                    // test [rip + n], n
           {0x48, 0x8d, 0x04, 0xc5, 1, 2, 3, 4},                    // lea rax, [rax * 8 + n]
           {0x66, 0x0f, 0x3a, 0x44, 0xc1, 0x11},                    // pclmulqdq
           {0xc5, 0xf8, 0x77},                                      // vzeroupper
           {0xc4, 0x62, 0xa3, 0xf6, 0x56, 0x08},                    // mulx
           {0x62, 0xf3, 0x75, 0x48, 0x25, 0x44, 0x24, 0x01, 0x96},  // vpternlogd
       }) {
    EXPECT_EQ(Instruction::decode(code).value().bytes, code.size());
    EXPECT_FALSE(Instruction::decode(ByteView(code).first(code.size() - 1)));
  }
}

TEST(Instruction, AnyBytesGiveOneThatFitsOrNone) {
  std::mt19937 chance(1);
  for (int round = 0; round < 100'000; ++round) {
    Bytes code(chance() % 24, 0x66);
    for (std::size_t at = chance() % 16; at < code.size(); ++at) code[at] = chance();
    if (const auto found = Instruction::decode(code)) {
      ASSERT_GT(found->bytes, 0);
      ASSERT_LE(found->bytes, std::min<std::size_t>(code.size(), 15));
    }
  }
}

}  // namespace
}  // namespace skep::profiler
