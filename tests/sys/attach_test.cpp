#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "base/host.h"
#include "cli/attach/watch.h"
#include "support/engines.h"
#include "sys/pins.h"
#include "testing/event_types.h"

namespace skep::test {
namespace {

constexpr pid_t kReportedPid = 4242;

// Passes every hook of programs/hooks.bpf.c.
void do_a_bit_of_everything() {
  getpgid(0);
  const UniqueFd udp(socket(AF_INET, SOCK_DGRAM, 0));
  const sockaddr_in discard{
      .sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(
      sendto(udp.get(), "x", 1, 0, reinterpret_cast<const sockaddr*>(&discard), sizeof discard), 1);
  constexpr std::uint64_t kBusyNs = 100'000'000;
  const std::uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < kBusyNs) {
  }
}

class InGuest : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { SKEP_SKIP_IF(find_guest_obstacle()); }
};

TEST_P(InGuest, AProgramRunsForAsLongAsItsLinkLives) {
  Workspace workspace(options_for("hooks", kKernel));
  std::unique_ptr<Link> link =
      workspace.load_entry(GetParam()).attach({.interface = "lo", .cgroup = "/sys/fs/cgroup"});
  do_a_bit_of_everything();
  link.reset();
  const std::uint64_t hits = read_global(workspace.main(), "hits");
  EXPECT_GT(hits, 0);
  do_a_bit_of_everything();
  EXPECT_EQ(read_global(workspace.main(), "hits"), hits);
}

INSTANTIATE_TEST_SUITE_P(Hooks, InGuest,
                         ::testing::Values("on_xdp", "on_tc", "on_socket", "on_cgroup", "on_clock",
                                           "on_tracepoint", "on_raw_tracepoint",
                                           "on_btf_tracepoint", "on_kprobe", "on_kretprobe",
                                           "on_ksyscall", "on_uprobe", "on_uretprobe", "on_fentry",
                                           "on_fexit"),
                         [](const auto& each) { return each.param; });

TEST_F(InGuest, AMissingTargetIsNamed) {
  Workspace workspace(options_for("hooks", kKernel));
  const auto attach = [&](std::string_view program, const AttachPoint& point) {
    return error_of([&] { workspace.load_entry(program).attach(point); });
  };
  EXPECT_EQ(attach("on_kprobe", {.target = "no_such_thing"}),
            "this kernel has no function no_such_thing");
  EXPECT_EQ(attach("on_tracepoint", {.target = "no/thing"}),
            "this kernel has no tracepoint no/thing");
  EXPECT_EQ(attach("on_raw_tracepoint", {.target = "nothing"}),
            "this kernel has no tracepoint nothing");
  EXPECT_EQ(attach("on_xdp", {.interface = "nothing"}),
            "there is no network interface \"nothing\"");
  EXPECT_EQ(attach("on_cgroup", {.cgroup = "/proc"}),
            "/proc is not a folder of the version 2 cgroup hierarchy");
}

class Recorder final : public Observer {
 public:
  explicit Recorder(Workspace& workspace) : types_(workspace) {}

  void printed(std::string_view line) override { text += fmt::format("printk: {}\n", line); }
  void received(const Map& map, ByteView record) override {
    text += fmt::format("{}: {}\n", map.spec().name, types_.to_json(map, record));
  }
  void lost(const Map& map, std::uint64_t records) override {
    text += fmt::format("{}: lost {}\n", map.spec().name, records);
  }

  std::string text;

 private:
  testing::EventTypes types_;
};

TEST_F(InGuest, AWatchShowsEventsAndLeavesNothingBehind) {
  {
    Workspace workspace(options_for("events", kKernel));
    Recorder recorder(workspace);
    cli::Watch watch(workspace, {});
    ASSERT_EQ(watch.attach({}), 1);
    getpgid(kReportedPid);
    watch.stream(recorder, 0, [] {}, {});
    EXPECT_EQ(recorder.text,
              "printk: asked about 4242\n"
              "ring: {\"asked\": 4242, \"command\": \"skep-tests\"}\n"
              "perf: {\"asked\": 4242, \"command\": \"skep-tests\"}\n");
  }
  EXPECT_TRUE(std::filesystem::is_empty("/sys/kernel/tracing/instances"));
  EXPECT_FALSE(std::filesystem::exists("/sys/fs/bpf/total"));
}

TEST_F(InGuest, PinsOutliveTheirEngine) {
  const std::string folder = "/sys/fs/bpf/skep-test";
  WorkspaceOptions options = options_for("events", kKernel);
  options.kernel_options.pin_folder = folder;
  for (std::uint64_t round = 1; round <= 2; ++round) {
    Workspace workspace(options);
    LoadedProgram& program = workspace.load_entry("report");
    if (round == 1) sys::pin(static_cast<int>(program.handle()), folder + "/report");
    const std::unique_ptr<Link> link = program.attach({});
    getpgid(kReportedPid);
    std::uint64_t total = 0;
    ASSERT_EQ(workspace.main()
                  .map(workspace.main().find_plan("total").value_or(0))
                  .lookup(bytes_of(0U), mutable_bytes_of(total)),
              0);
    EXPECT_EQ(total, round);
  }
  EXPECT_TRUE(sys::open_pinned(folder + "/report"));
  options.map_sizes = {{"total", 2}};
  EXPECT_NE(error_of([&] {
              Workspace(options).load_entry("report");
            }).find("is not the one that the object defines"),
            std::string::npos);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace skep::test
