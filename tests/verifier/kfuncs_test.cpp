// Compares what we know of kfuncs with the kernels that scripts/in-guest has unpacked. A kernel's
// image has each kfunc's flags in its .BTF_ids section.

#include "linux/kfuncs.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>

#include "base/files.h"
#include "elf/native_file.h"
#include "isa/assemble.h"
#include "linux/allowances.h"
#include "linux/features.h"
#include "sys/host_kernel.h"
#include "verifier/verify.h"

namespace skep::test {
namespace {

using Words = std::span<const std::uint32_t>;

// A set is a count, a word of its own flags, and then each function's id and flags, sorted by id.
bool is_kfunc_set(Words words, const btf::Btf& types) {
  if (words.size() < 4 || words[0] == 0 || words[0] > (words.size() - 2) / 2 || words[1] > 1)
    return false;
  std::uint32_t last = 0;
  for (std::uint32_t i = 0; i < words[0]; ++i) {
    const std::uint32_t id = words[2 + (2 * i)];
    if (id < last || id >= types.end_id() || (id != 0 && !types.type(id).is(btf::Kind::kFunction)))
      return false;
    last = id;
  }
  return last != 0;
}

// The section also has plain sets of functions, which are a count and then ids.
bool is_plain_set(Words words, const btf::Btf& types) {
  return words[0] != 0 && words[0] < words.size() && words[words[0]] != 0 &&
         std::ranges::all_of(
             words.subspan(1, words[0]),
             [&](std::uint32_t id) {
               return id == 0 || (id < types.end_id() && types.type(id).is(btf::Kind::kFunction));
             });
}

std::map<std::uint32_t, std::uint32_t> read_kfunc_flags(ByteView section, const btf::Btf& types) {
  std::vector<std::uint32_t> all(section.size() / 4);
  std::memcpy(all.data(), section.data(), all.size() * 4);
  std::map<std::uint32_t, std::uint32_t> flags;
  for (Words words = all; !words.empty();) {
    std::size_t length = is_plain_set(words, types) ? 1 + words[0] : 1;
    if (is_kfunc_set(words, types)) {
      length = 2 + (2 * words[0]);
      for (std::size_t i = 2; i < length; i += 2) flags[words[i]] |= words[i + 1];
    }
    words = words.subspan(length);
  }
  flags.erase(0);
  return flags;
}

void expect_same_flags(const Kfunc& ours, btf::Type function, std::uint32_t theirs,
                       const KernelDescription& kernel) {
  using namespace kfunc_flag;
  // At first the verifier knew this one by its name, to the same effect.
  if (ours.name == "bpf_dynptr_file_discard") theirs |= 1U << 1;
  const auto has_bit = [&](int bit) { return (theirs >> bit & 1) != 0; };
  const std::map<int, std::uint16_t> by_bit{{0, kAcquire},      {1, kRelease},  {3, kKptrGet},
                                            {8, kIterNew},      {9, kIterNext}, {10, kIterDestroy},
                                            {11, kRcuProtected}};
  for (const auto& [bit, flag] : by_bit) EXPECT_EQ(ours.has(flag), has_bit(bit)) << "bit " << bit;
  EXPECT_EQ(ours.may_sleep(kernel), has_bit(5));
  if (function.target().target().resolved().is(btf::Kind::kPointer)) {
    EXPECT_EQ(ours.has(kRetNull), has_bit(2));
  }
  // Moving a task sets only the iterator, for which this flag means nothing.
  if (!ours.name.starts_with("scx_bpf_dsq_move_set_")) {
    EXPECT_EQ(ours.has(kRcuArgs), has_bit(7));
  }
  if (!kernel.has(Feature::kTrustedArgsByDefault)) {
    EXPECT_EQ(ours.has(kTrustedArgs), has_bit(4));
  }
}

verifier::Verdict call_with_zeros(btf::Type function, ProgramType type, Target& target,
                                  const KernelDescription& kernel) {
  const std::string source =
      fmt::format("r1 = 0\nr2 = 0\nr3 = 0\nr4 = 0\nr5 = 0\ncall kfunc({}, 0)\nr0 = 0\nexit",
                  index_of(function.id()));
  return verifier::verify_program(make_program("entry", type, assemble(source)), {}, target,
                                  {.kernel = kernel});
}

class Kfuncs : public testing::TestWithParam<std::string> {};

TEST_P(Kfuncs, HaveTheKernelsFlagsAndGetVerdicts) {
  const char* cache = secure_getenv("SKEP_CACHE");
  const char* home = secure_getenv("HOME");
  const std::string image = fmt::format(
      "{}/kernels/{}/vmlinux",
      cache != nullptr ? cache : fmt::format("{}/.cache/skep", home != nullptr ? home : ""),
      GetParam());
  if (sys::kRunningArchitecture != Architecture::kX86)
    GTEST_SKIP() << "the image is for x86-64, and a NativeFile is this machine's";
  if (!std::filesystem::exists(image))
    GTEST_SKIP() << "scripts/in-guest has not unpacked Linux " << GetParam();
  const KernelDescription kernel = find_kernel(GetParam());
  Target target({.types = image});
  const btf::Btf& types = target.types_of("");
  const elf::NativeFile file(open_for_reading(image));
  const elf::NativeSection* ids = file.find_section(".BTF_ids");
  ASSERT_NE(ids, nullptr);
  const std::map<std::uint32_t, std::uint32_t> kfuncs = read_kfunc_flags(file.read(*ids), types);
  ASSERT_GT(kfuncs.size(), 30U);
  const Allowances allowances(kernel, {.type = ProgramType::kSchedCls});
  for (const auto& [id, flags] : kfuncs) {
    const btf::Type function = types.type(id);
    SCOPED_TRACE(function.name());
    for (const ProgramType type :
         {ProgramType::kSchedCls, ProgramType::kKprobe, ProgramType::kSyscall}) {
      const verifier::Verdict verdict = call_with_zeros(function, type, target, kernel);
      EXPECT_NE(verdict.answer, verifier::Answer::kUnknown) << verdict.cause.text();
    }
    // The sets also list functions that are only there to be traced.
    if (!allowances.has_kfunc(function.name())) continue;
    const Kfunc* ours = find_kfunc(function.name());
    ASSERT_NE(ours, nullptr);
    EXPECT_LE(function.target().count(), kArgumentCount);
    expect_same_flags(*ours, function, flags, kernel);
  }
}

INSTANTIATE_TEST_SUITE_P(Debian, Kfuncs,
                         testing::Values("6.1", "6.12", "6.16", "6.17", "6.18", "6.19", "7.0",
                                         "7.1", "7.2", "7.3"));

}  // namespace
}  // namespace skep::test
