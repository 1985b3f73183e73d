#include <unistd.h>

#include <filesystem>

#include "cli/attach/watch.h"
#include "support/engines.h"
#include "sys/pins.h"
#include "testing/event_types.h"

namespace skep::test {
namespace {

constexpr pid_t kReportedPid = 4242;

class InGuest : public ::testing::Test {
 protected:
  void SetUp() override { SKEP_SKIP_IF(find_guest_obstacle()); }
};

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
