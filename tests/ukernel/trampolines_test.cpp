#include <atomic>
#include <thread>

#include "link/entry_points.h"
#include "support/engines.h"

namespace skep::test {
namespace {

constexpr std::uint32_t kRunsInAChain = 34;

class Trampolines : public OnEngine {
 protected:
  void SetUp() override {
    if (GetParam().is_kernel()) {
      SKEP_SKIP_IF(find_guest_obstacle());
      SKEP_SKIP_IF(find_kernel_obstacle({6, 1}));
    }
    WorkspaceOptions options = options_for("traced", GetParam());
    options.attachments = {{object_path("tracer")}};
    workspace_ = std::make_unique<Workspace>(options);
    entry_ = &workspace_->load_entry("entry");
  }

  LoadedObject& tracer() { return workspace_->objects().back(); }
  std::unique_ptr<Link> attach(std::string_view name) {
    return tracer().program(find_program(tracer().object(), name)).attach({});
  }
  std::uint32_t run() { return entry_->make_runner({})->run({.packet = packet_}).retval(); }

  Bytes packet_ = Bytes(64);
  std::unique_ptr<Workspace> workspace_;
  LoadedProgram* entry_ = nullptr;
};

TEST_P(Trampolines, TheTailCallCounterSurvivesThem) {
  const std::unique_ptr<Link> on_entry = attach("on_entry");
  const std::unique_ptr<Link> on_exit = attach("on_exit");
  EXPECT_EQ(run(), kRunsInAChain);
  EXPECT_EQ(read_global(tracer(), "entries"), kRunsInAChain);
  EXPECT_EQ(read_global(tracer(), "returned"), kRunsInAChain * (kRunsInAChain - 1) / 2);
}

TEST_P(Trampolines, DroppingALinkDetaches) {
  std::unique_ptr<Link> link = attach("on_entry");
  run();
  link.reset();
  EXPECT_EQ(run(), kRunsInAChain);
  EXPECT_EQ(read_global(tracer(), "entries"), kRunsInAChain);
  if (GetParam().is_kernel()) return;  // It attaches a program to another only once.
  link = attach("on_entry");
  run();
  EXPECT_EQ(read_global(tracer(), "entries"), 2 * kRunsInAChain);
}

TEST_P(Trampolines, AProgramAttachesOnce) {
  const std::unique_ptr<Link> link = attach("on_entry");
  EXPECT_NE(error_of([&] { attach("on_entry"); }), "");
}

TEST_P(Trampolines, TheyComeAndGoWhileThreadsRun) {
  if (GetParam().is_kernel()) GTEST_SKIP() << "the kernel attaches a program to another only once";
  std::atomic<std::uint64_t> runs = 0;
  std::atomic<std::uint64_t> wrong = 0;
  {
    const auto keep_running = [&](const std::stop_token& stop) {
      const std::unique_ptr<Runner> runner = entry_->make_runner({});
      for (; !stop.stop_requested(); ++runs) {
        const RunResult result = runner->run({.packet = packet_});
        wrong += result.fault || result.retval() != kRunsInAChain ? 1 : 0;
      }
    };
    const std::array threads{std::jthread(keep_running), std::jthread(keep_running)};
    for (int round = 0; round < 100; ++round) {
      const std::unique_ptr<Link> link = attach(round % 2 == 0 ? "on_entry" : "on_exit");
      for (const std::uint64_t before = runs; runs < before + 4;) std::this_thread::yield();
    }
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(read_global(workspace_->main(), "runs"), runs * kRunsInAChain);
  EXPECT_GT(read_global(tracer(), "entries"), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, Trampolines,
                         ::testing::Values(kInterpreter, kJit, kUncheckedJit, kImpatientJit,
                                           kKernel),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
