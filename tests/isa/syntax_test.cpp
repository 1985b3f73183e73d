#include "isa/assemble.h"
#include "isa/forms.h"
#include "isa/print.h"
#include "support/engines.h"

namespace skep::test {
namespace {

TEST(Syntax, EveryFormReadsBackAsItWasPrinted) {
  Random random(1);
  for (const Form& form : all_forms()) {
    for (int round = 0; round < 10; ++round) {
      Code code{form.fixed};
      if (form.has_dst) code[0].dst = random.below(kRegisterCount);
      if (form.has_src) code[0].src = random.below(kRegisterCount);
      if (form.has_offset) code[0].offset = static_cast<std::int16_t>(random.bits());
      if (form.has_imm) code[0].imm = static_cast<std::int32_t>(random.bits());
      if (code[0].is_wide()) code.emplace_back();
      const std::string text = print_instruction(code, 0);
      ASSERT_EQ(assemble(text), code) << text;
    }
  }
}

TEST(Syntax, EncodesAsTheStandardSays) {
  EXPECT_EQ(to_hex(bytes_in(assemble("r1 += 0x11223344"))), "0701000044332211");
  EXPECT_EQ(to_hex(bytes_in(assemble("r0 = *(u16 *)(r2 - 2)"))), "6920feff00000000");
}

TEST(Syntax, AMistakeNamesItsLine) {
  EXPECT_NE(error_of([] { assemble("exit\nr11 = 0"); }).find("line 2"), std::string::npos);
}

}  // namespace
}  // namespace skep::test
