#include "elf/probe_sites.h"

#include "base/files.h"
#include "loader/attach_object.h"
#include "support/engines.h"
#include "sys/hooks/usdt_arguments.h"

namespace skep::test {
namespace {

using Place = sys::UsdtArgument::Place;

constexpr const char* kLibrary = SKEP_TEST_OBJECTS "/libprobed.so";

std::uint64_t offset_of(const std::string& name) {
  return elf::find_function_offsets(kLibrary, {&name, 1}).front();
}

TEST(ProbeSites, ANameMayHaveAVersion) {
  EXPECT_EQ(offset_of("answer"), offset_of("new_answer"));
  EXPECT_EQ(offset_of("answer@V2"), offset_of("new_answer"));
  EXPECT_EQ(offset_of("answer@@V1"), offset_of("old_answer"));
  EXPECT_EQ(offset_of(std::to_string(offset_of("sell"))), offset_of("sell"));
  EXPECT_EQ(elf::match_function_offsets(kLibrary, "*answer").size(), 2);
  EXPECT_EQ(elf::match_function_offsets(kLibrary, "ans*@V1"), std::vector{offset_of("old_answer")});
  EXPECT_TRUE(error_of([] { offset_of("answer@V3"); }).ends_with("V3 of answer, but only: V1, V2"));
  EXPECT_TRUE(error_of([] { offset_of("listeners"); }).ends_with("is not code"));
  EXPECT_TRUE(error_of([] { offset_of("0x7000000"); }).ends_with("no code at offset 0x7000000"));
}

TEST(ProbeSites, ALibraryMayLieInAZipArchive) {
  const std::string archive = SKEP_TEST_OBJECTS "/probed.zip";
  const Bytes whole = read_file(archive, 1 << 20);
  const std::size_t start = as_text(whole).find("\177ELF");
  EXPECT_EQ(elf::match_function_offsets(archive + "!/libprobed.so", "sell"),
            std::vector{start + offset_of("sell")});
  EXPECT_TRUE(error_of([&] {
                elf::match_function_offsets(archive + "!/other.so", "sell");
              }).ends_with("probed.zip: it has no file other.so"));
}

TEST(ProbeSites, AUsdtProbeHasSeveralSites) {
  const std::vector<elf::UsdtSite> sites = elf::find_usdt_sites(kLibrary, "shop", "sale");
  ASSERT_EQ(sites.size(), 2);
  EXPECT_GE(sites[0].offset, offset_of("sell"));
  EXPECT_NE(sites[0].semaphore_offset, 0);
  EXPECT_TRUE(error_of([] {
                elf::find_usdt_sites(kLibrary, "shop", "theft");
              }).ends_with("no USDT probe shop:theft, but only: shop:sale"));
}

TEST(UsdtArguments, AreReadAsEachAssemblerSpellsThem) {
  EXPECT_EQ(
      sys::parse_usdt_arguments("-4@%edi 1@$-5  8@-0x10(%rbp) 2@(%rax, %r8,4)", Architecture::kX86),
      (std::vector<sys::UsdtArgument>{{0, Place::kRegister, 0, 0, 112, true, 32},
                                      {-5, Place::kConstant, 0, 0, 0, false, 56},
                                      {-16, Place::kMemory, 0, 0, 32, false, 0},
                                      {0, Place::kIndexedMemory, 72, 2, 80, false, 48}}));
  EXPECT_EQ(sys::parse_usdt_arguments("-8@[sp, 96] 4@x3 4@7 8@[x1]", Architecture::kArm64),
            (std::vector<sys::UsdtArgument>{{96, Place::kMemory, 0, 0, 248, true, 0},
                                            {0, Place::kRegister, 0, 0, 24, false, 32},
                                            {7, Place::kConstant, 0, 0, 0, false, 32},
                                            {0, Place::kMemory, 0, 0, 8, false, 0}}));
  EXPECT_TRUE(sys::parse_usdt_arguments("", Architecture::kX86).empty());
  for (const char* bad : {"%rax", "3@%rax", "8f@%xmm0", "1@%ah", "8@total(%rip)", "8@()", "8@",
                          "@@", "8@(%rax,%rbx,3)", "8@1@2"})
    EXPECT_NE(error_of([&] { sys::parse_usdt_arguments(bad, Architecture::kX86); }), "") << bad;
}

TEST(Attachable, AStructOpsStandsForItsPrograms) {
  EXPECT_EQ(list_attachable(open_described(options_for("congestion", kJit))),
            std::vector<std::string>{"steady"});
  const Object hooks = open_described(options_for("hooks", kJit));
  for (const char* name : {"on_kprobe", "on_uprobes", "on_lsm", "on_fentries", "each_task"})
    EXPECT_TRUE(needs_no_options(hooks, name)) << name;
  for (const char* name :
       {"on_xdp", "on_lsm_cgroup", "on_clock", "cookie_of_kprobes", "replacement", "each_value"})
    EXPECT_FALSE(needs_no_options(hooks, name)) << name;
}

}  // namespace
}  // namespace skep::test
