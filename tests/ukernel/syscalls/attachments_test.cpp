#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/unique_fd.h"
#include "ukernel/syscalls/caller.h"

namespace skep::test {
namespace {

using enum uapi::bpf_cmd;
using Ids = std::vector<std::uint32_t>;

class Attachments : public ::testing::TestWithParam<Variant> {
 protected:
  static constexpr std::uint32_t kMulti = 2;
  static constexpr std::uint32_t kReplace = 4;
  static constexpr std::uint32_t kBefore = 8;
  static constexpr std::uint32_t kAfter = 16;

  void SetUp() override {
    if (GetParam().is_kernel()) {
      SKEP_SKIP_IF(find_obstacle_to_comparing());
    }
  }

  std::uint32_t load(ProgramType type, std::uint32_t attach_type = 0) {
    return bpf_.load(type, "r0 = 1\nexit", {}, {.expected_attach_type = attach_type});
  }

  Ids ids_of(const Ids& programs) const {
    Ids ids;
    for (const std::uint32_t fd : programs)
      ids.push_back(bpf_.info<uapi::bpf_prog_info>(static_cast<int>(fd)).id);
    return ids;
  }

  // These four are at `target_` and `hook_`.
  int attach(std::uint32_t program, std::uint32_t flags = 0, std::uint32_t other = 0) const {
    const bool replaces = (flags & kReplace) != 0;
    return bpf_.call(BPF_PROG_ATTACH, uapi::prog_attach_attr{.target_fd = target_,
                                                             .attach_bpf_fd = program,
                                                             .attach_type = hook_,
                                                             .attach_flags = flags,
                                                             .replace_bpf_fd = replaces ? other : 0,
                                                             .relative_fd = replaces ? 0 : other});
  }
  int detach(std::uint32_t program) const {
    return bpf_.call(BPF_PROG_DETACH,
                     uapi::prog_attach_attr{
                         .target_fd = target_, .attach_bpf_fd = program, .attach_type = hook_});
  }
  int link(std::uint32_t program) {
    return bpf_.open(
        BPF_LINK_CREATE,
        uapi::link_create_attr{.prog_fd = program, .target_fd = target_, .attach_type = hook_});
  }
  Ids query() const {
    Ids ids(8);
    uapi::query_attr asked{
        .target_fd = target_, .attach_type = hook_, .prog_ids = address_of(ids.data()), .count = 8};
    EXPECT_EQ(bpf_.kernel().call(BPF_PROG_QUERY, asked), 0);
    ids.resize(asked.count);
    return ids;
  }

  Caller bpf_{GetParam()};
  std::uint32_t target_ = 0;
  std::uint32_t hook_ = 0;
};

TEST_P(Attachments, ACgroupHasOneProgramOrMany) {
  const UniqueFd cgroup(
      open(GetParam().is_kernel() ? "/sys/fs/cgroup" : "/", O_RDONLY | O_CLOEXEC));
  const std::uint32_t first = load(ProgramType::kCgroupSkb);
  const std::uint32_t second = load(ProgramType::kCgroupSkb);
  hook_ = uapi::BPF_CGROUP_INET_EGRESS;
  target_ = ~0U;
  EXPECT_EQ(attach(first), -EBADF);
  target_ = cgroup.get();
  EXPECT_EQ(attach(load(ProgramType::kSchedCls)), -EINVAL);
  EXPECT_EQ(attach(first), 0);
  EXPECT_EQ(attach(second), 0);
  EXPECT_EQ(query(), ids_of({second}));
  EXPECT_EQ(attach(first, kMulti), -EPERM);
  EXPECT_EQ(link(first), -EPERM);
  EXPECT_EQ(detach(0), 0);
  EXPECT_EQ(detach(0), -ENOENT);

  EXPECT_EQ(attach(first, kMulti), 0);
  EXPECT_EQ(attach(first, kMulti), -EINVAL);
  const int linked = link(first);
  struct stat status{};
  fstat(cgroup.get(), &status);
  EXPECT_EQ(bpf_.info<uapi::bpf_link_info>(linked).cgroup.cgroup_id, status.st_ino);
  EXPECT_EQ(attach(second, kMulti | kReplace, first), 0);
  EXPECT_EQ(query(), ids_of({second, first}));
  EXPECT_EQ(detach(first), -ENOENT);
  EXPECT_EQ(detach(second), 0);
  EXPECT_EQ(bpf_.call(BPF_LINK_DETACH, linked), 0);
  EXPECT_EQ(query(), Ids{});
}

TEST_P(Attachments, ADeviceKeepsTheOrderThatIsAskedFor) {
  const Ids programs{load(ProgramType::kSchedCls), load(ProgramType::kSchedCls),
                     load(ProgramType::kSchedCls)};
  target_ = 1;
  hook_ = uapi::BPF_TCX_EGRESS;
  EXPECT_GE(link(programs[2]), 0);
  EXPECT_EQ(attach(programs[1], kAfter, programs[0]), -ENOENT);
  EXPECT_EQ(attach(programs[0], kBefore), 0);
  EXPECT_EQ(attach(programs[1], kAfter, programs[0]), 0);
  EXPECT_EQ(attach(programs[1]), -EEXIST);
  EXPECT_EQ(query(), ids_of(programs));
  EXPECT_EQ(detach(programs[2]), -EBUSY);
  EXPECT_EQ(detach(programs[0]), 0);
  EXPECT_EQ(detach(programs[1]), 0);
  EXPECT_EQ(query(), ids_of({programs[2]}));
}

TEST_P(Attachments, ASocketMapHasOneOfEachKind) {
  const std::uint32_t first = load(ProgramType::kSkSkb);
  const std::uint32_t second = load(ProgramType::kSkSkb);
  target_ = bpf_.create(MapType::kSockmap, 4, 4, 1);
  hook_ = uapi::BPF_SK_SKB_STREAM_VERDICT;
  EXPECT_EQ(attach(first), 0);
  EXPECT_EQ(attach(second), 0);
  EXPECT_EQ(detach(first), -ENOENT);
  EXPECT_EQ(query(), ids_of({second}));
  EXPECT_GE(link(first), 0);
  EXPECT_EQ(query(), ids_of({first}));
  EXPECT_EQ(attach(second), -EBUSY);
  EXPECT_EQ(detach(first), -EBUSY);
  hook_ = uapi::BPF_SK_SKB_VERDICT;
  EXPECT_EQ(attach(first), -EBUSY);
}

TEST_P(Attachments, NetfilterHasOneProgramAtEachPriority) {
  uapi::link_create_attr wanted{.prog_fd = load(ProgramType::kNetfilter, uapi::BPF_NETFILTER),
                                .attach_type = uapi::BPF_NETFILTER};
  wanted.netfilter = {.pf = AF_INET, .hooknum = 1, .priority = 7};
  EXPECT_EQ(bpf_.info<uapi::bpf_link_info>(bpf_.open(BPF_LINK_CREATE, wanted)).netfilter.priority,
            7);
  EXPECT_EQ(bpf_.open(BPF_LINK_CREATE, wanted), -EBUSY);
  wanted.netfilter.hooknum = 9;
  EXPECT_EQ(bpf_.open(BPF_LINK_CREATE, wanted), -EPROTO);
}

TEST_P(Attachments, ProbesNeedTheirEventOrFile) {
  hook_ = uapi::BPF_PERF_EVENT;
  target_ = ~0U;
  EXPECT_EQ(link(load(ProgramType::kKprobe)), -EBADF);
  EXPECT_EQ(bpf_.put(bpf_.create(MapType::kPerfEventArray, 4, 4, 1), 0, -1), -EBADF);

  const std::uint64_t offset = 0;
  uapi::link_create_attr wanted{.prog_fd = load(ProgramType::kKprobe, uapi::BPF_TRACE_UPROBE_MULTI),
                                .attach_type = uapi::BPF_TRACE_UPROBE_MULTI};
  wanted.uprobe_multi = {.path = address_of("/"), .offsets = address_of(&offset), .cnt = 1};
  EXPECT_EQ(bpf_.open(BPF_LINK_CREATE, wanted), -EBADF);
  EXPECT_EQ(bpf_.call(BPF_ITER_CREATE, uapi::iter_create_attr{wanted.prog_fd}), -EINVAL);
}

TEST_P(Attachments, RunsAreCountedOnlyWhileAskedFor) {
  const int program = static_cast<int>(load(ProgramType::kXdp));
  bpf_.run(program);
  const int counting = bpf_.open(BPF_ENABLE_STATS, uapi::enable_stats_attr{});
  const Bytes packet(64);
  EXPECT_EQ(bpf_.call(BPF_PROG_TEST_RUN, uapi::test_attr{.prog_fd = number(program),
                                                         .data_size_in = 64,
                                                         .data_in = address_of(packet.data()),
                                                         .repeat = 5,
                                                         .flags = 2}),
            0);  // Live frames.
  bpf_.close(counting);
  bpf_.run(program);
  EXPECT_EQ(bpf_.info<uapi::bpf_prog_info>(program).run_cnt, 5);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Attachments, ::testing::Values(kJit, kKernel),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
