// What bpf(2) says of a rejected program, and to the probes by which loaders learn about a kernel.
// Each case is also put to Linux, if the running one is of the series that the case is about.

#include <sys/utsname.h>

#include <array>

#include "ukernel/syscalls/caller.h"
#include "ukernel/syscalls/syscalls.h"
#include "ukernel/syscalls/tables.h"

namespace skep::test {
namespace {

struct Series {
  std::string_view name;
  Variant variant;
};

std::ostream& operator<<(std::ostream& out, const Series& series) {
  return out << (series.name == "5.10" ? "old_" : "new_") << series.variant;
}

class ChosenKernel : public ::testing::TestWithParam<Series> {
 protected:
  void SetUp() override {
    if (!GetParam().variant.is_kernel()) {
      bpf_.emplace(GetParam().variant);
      static_cast<ukernel::Syscalls&>(bpf_->kernel()).tables().kernel = &kernel_;
      return;
    }
    SKEP_SKIP_IF(find_kernel_obstacle());
    utsname running{};
    uname(&running);
    if (!std::string_view(running.release).starts_with(fmt::format("{}.", GetParam().name)))
      GTEST_SKIP() << "this is not Linux " << GetParam().name;
    bpf_.emplace(GetParam().variant);
  }

  static bool is_old() { return GetParam().name == "5.10"; }

  // Its map(0) is an array of one value of 8 bytes, and map(1) a hash map.
  int load(Code code, uapi::prog_load_attr given = {}) {
    const std::array maps{bpf_->create(MapType::kArray, 4, 8, 1),
                          bpf_->create(MapType::kHash, 4, 8, 1)};
    for (Instruction& each : code) {
      if (!each.is_wide() || each.wide_kind() < WideKind::kMapByIndex ||
          each.wide_kind() > WideKind::kMapValueByIndex)
        continue;
      each.src = number(each.wide_kind() == WideKind::kMapByIndex ? WideKind::kMapByFd
                                                                  : WideKind::kMapValueByFd);
      each.imm = maps.at(each.imm);
    }
    std::array<char, 4096> log{};
    if (given.prog_type == 0) given.prog_type = number(ProgramType::kXdp);
    if (given.log_level == 0) given.log_level = 1;
    if (given.log_size == 0) given.log_size = log.size();
    given.log_buf = address_of(log.data());
    given.insn_cnt = code.size();
    given.insns = address_of(code.data());
    given.license = address_of("GPL");
    const int result = bpf_->keep(bpf_->kernel().call(uapi::BPF_PROG_LOAD, given));
    log_ = log.data();
    true_size_ = given.log_true_size;
    return result;
  }

  int load(const std::string& source, const uapi::prog_load_attr& given = {}) {
    return load(assemble_with_helpers(source), given);
  }

  template <typename Source>
  void expect_refusal(const Source& source, int error, std::string_view text,
                      const uapi::prog_load_attr& given = {}) {
    EXPECT_EQ(load(source, given), -error) << log_;
    EXPECT_NE(log_.find(text), std::string::npos) << text << " is not in\n" << log_;
  }

  KernelDescription kernel_ = find_kernel(GetParam().name);
  std::optional<Caller> bpf_;
  std::string log_;
  std::uint32_t true_size_ = 0;
};

TEST_P(ChosenKernel, RejectsInLinuxsWords) {
  expect_refusal("exit", EACCES, "R0 !read_ok\nprocessed 1 insns (limit 1000000) ");
  expect_refusal("r10 = 0\nexit", EACCES, "frame pointer is read only\n");
  expect_refusal("r0 = *(u32 *)(r1 + 200)\nexit", EACCES, "0: (61) r0 = *(u32 *)(r1");
  expect_refusal("r0 = *(u32 *)(r1 + 200)\nexit", EACCES,
                 "invalid bpf_context access off=200 size=4\n");
  expect_refusal("r1 += 4\nr0 = *(u32 *)(r1 + 0)\nexit", EACCES,
                 "dereference of modified ctx ptr R1 off=4 disallowed\n");
  expect_refusal("r2 = *(u32 *)(r1 + 0)\nr0 = *(u8 *)(r2 + 3)\nexit", EACCES,
                 "invalid access to packet, off=3 size=1, R2(id=0,off=3,r=0)\nR2 offset is outside "
                 "of the packet\n");
  expect_refusal("r1 = map_value(0, 0)\nr0 = *(u32 *)(r1 + 6)\nexit", EACCES,
                 "invalid access to map value, value_size=8 off=6 size=4\nR1 min value is outside "
                 "of the allowed memory range\n");
  expect_refusal("*(u64 *)(r10 - 8) = r1\nr0 = *(u32 *)(r10 - 8)\nexit", EACCES,
                 "invalid size of register fill\n");
  expect_refusal("r0 = 0\n*(u64 *)(r10 - 520) = r0\nexit", EACCES,
                 "invalid write to stack R10 off=-520 size=8\n");
  expect_refusal("call bpf_map_lookup_elem\nexit", EACCES, "R1 type=ctx expected=map_ptr\n");
  expect_refusal("r0 = 1\nr0 /= 0\nexit", EINVAL, "div by zero\n");
  expect_refusal("r0 = 0\nexit\nexit", EINVAL, "unreachable insn 2\n");
  expect_refusal("r0 = 0\nif r0 == 0 goto -1\nexit", EINVAL, "infinite loop detected at insn 1\n");
}

TEST_P(ChosenKernel, NamesWhatIsMalformed) {
  const Instruction leave{.opcode = kExitOpcode};
  expect_refusal("goto +5\nexit", EINVAL, "jump out of range from insn 0 to 6\n");
  expect_refusal("r0 = 0", EINVAL, "last insn is not an exit or jmp\n");
  expect_refusal("call local +9\nexit", EINVAL, "call to invalid destination\n");
  expect_refusal(Code{{.opcode = 0x01}, leave}, EINVAL, "BPF_LDX uses reserved fields\n");
  expect_refusal(Code{{.opcode = 0xff}, leave}, EINVAL, "unknown opcode ff\n");
  expect_refusal(Code{{.opcode = 0xb7, .dst = 12}, leave}, EINVAL, "R12 is invalid\n");
  expect_refusal(Code{{.opcode = 0x72, .dst = 11}, leave}, EINVAL, "R11 is invalid\n");
  expect_refusal(Code{{.opcode = kExitOpcode, .imm = 1}}, EINVAL,
                 "BPF_EXIT uses reserved fields\n");
}

TEST_P(ChosenKernel, GivesTheAddressOnlyOfAnArraysOneValue) {
  EXPECT_GE(load("r1 = map_value(0, 7)\nr0 = 0\nexit"), 0);
  expect_refusal("r1 = map_value(0, 8)\nr0 = 0\nexit", EINVAL,
                 "invalid access to map value pointer, value_size=8 off=8\n");
  expect_refusal("r1 = map_value(1, 0)\nr0 = 0\nexit", EINVAL,
                 "no direct value access support for this map type\n");
}

TEST_P(ChosenKernel, AlignsStrictlyOnRequest) {
  const std::string source = "r1 = map_value(0, 0)\nr0 = *(u32 *)(r1 + 2)\nexit";
  EXPECT_GE(load(source), 0);
  expect_refusal(source, EACCES, "misaligned value access", {.prog_flags = 1});
}

TEST_P(ChosenKernel, FitsItsLogToTheLevelAndTheBuffer) {
  EXPECT_GE(load("r0 = 0\nexit"), 0);
  EXPECT_TRUE(log_.starts_with("processed 2 insns")) << log_;
  EXPECT_GE(load("r0 = 0\nexit", {.log_level = 2}), 0);
  EXPECT_NE(log_.find("1: (95) exit"), std::string::npos) << log_;
  EXPECT_EQ(load("exit", {.log_level = 4}), -EACCES);
  EXPECT_TRUE(log_.starts_with("R0 !read_ok\nverification time ")) << log_;

  const std::string source = "r1 = 1\nr1 = 2\nr1 = 3\nr1 = 4\nr1 = 5\nr1 = 6\nr1 = 7\nr1 = 8\nexit";
  EXPECT_EQ(load(source), -EACCES);
  const std::string whole = log_;
  EXPECT_EQ(load(source, {.log_size = 128}), -ENOSPC);
  EXPECT_EQ(log_, is_old() ? whole.substr(0, 127) : whole.substr(whole.size() - 127));
  EXPECT_EQ(true_size_, is_old() ? 0 : whole.size() + 1);
  EXPECT_EQ(load(source, {.log_level = 9, .log_size = 16}), is_old() ? -EINVAL : -ENOSPC);
  EXPECT_EQ(log_, is_old() ? "" : whole.substr(0, 15));

  EXPECT_EQ(load(source, {.log_level = 2}), -EACCES);
  const std::string every_path = log_;
  if (is_old()) return;
  EXPECT_EQ(load(source, {.log_level = 2, .log_size = 16}), -ENOSPC);
  EXPECT_EQ(log_, every_path.substr(every_path.size() - 15));
  EXPECT_EQ(true_size_, every_path.size() + 1);
}

TEST_P(ChosenKernel, AnswersProbesForHelpersAndProgramTypes) {
  expect_refusal("call 999\nexit", EINVAL, "0: (85) call unknown#999\ninvalid func unknown#999\n");
  expect_refusal("r1 = 1\ncall bpf_loop\nexit", is_old() ? EINVAL : EACCES,
                 is_old() ? "invalid func unknown#181\n" : "R2 !read_ok\n");
  expect_refusal("call bpf_skb_store_bytes\nexit", EINVAL,
                 is_old() ? "unknown func bpf_skb_store_bytes#9\n"
                          : "program of this type cannot use helper bpf_skb_store_bytes#9\n");
  if (!is_old())
    expect_refusal("call kfunc(0, 0)\nr0 = 0\nexit", EINVAL,
                   "invalid kernel function call not eliminated");
  const std::string nothing = "r0 = 0\nexit";
  expect_refusal(nothing, EINVAL, "Tracing programs must provide btf_id\n",
                 {.prog_type = number(ProgramType::kTracing),
                  .expected_attach_type = number(AttachType::kTraceFentry)});
  EXPECT_EQ(load(nothing, {.prog_type = number(ProgramType::kStructOps)}), -524);
  const int syscall = load(nothing, {.prog_type = number(ProgramType::kSyscall),
                                     .prog_flags = program_flag::kSleepable});
  EXPECT_EQ(std::min(syscall, 0), is_old() ? -EINVAL : 0);
}

TEST_P(ChosenKernel, AnswersProbesForAttributesMapsAndTypes) {
  const auto expect_only_new = [](int result, int error) {
    EXPECT_EQ(std::min(result, 0), is_old() ? -error : 0);
  };
  expect_only_new(load("r0 = 0\nexit", {.fd_array = 8}), E2BIG);
  expect_only_new(load("r0 = 0\nexit", {.prog_flags = 32}), EINVAL);
  expect_only_new(bpf_->create(MapType::kBloomFilter, 0, 4, 1), EINVAL);
  btf::Btf types;
  types.add(btf::Words{types.add_string("float"), btf::info_word(btf::Kind::kFloat), 4});
  expect_only_new(bpf_->load_types(types.serialize()), EINVAL);
}

INSTANTIATE_TEST_SUITE_P(Each, ChosenKernel,
                         ::testing::Values(Series{"5.10", kJit}, Series{"6.12", kJit},
                                           Series{"5.10", kKernel}, Series{"6.12", kKernel}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
