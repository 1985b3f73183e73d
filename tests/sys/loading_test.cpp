// What the loader prepares for the running kernel, which in a guest may be old.

#include <unistd.h>

#include "support/engines.h"
#include "sys/host_kernel.h"

namespace skep::test {
namespace {

std::uint32_t run_marked(Workspace& workspace, std::string_view program, std::uint32_t mark = 0) {
  const std::array<std::uint32_t, 3> context{0, 0, mark};
  const Bytes packet(64);
  return workspace.load_entry(program)
      .make_runner({})
      ->run({.packet = packet, .context = mark == 0 ? ByteView() : bytes_in(context)})
      .retval();
}

TEST(KernelLoading, ATaggedParameterIsTheContextOfAnyProgram) {
  SKEP_SKIP_IF(find_kernel_obstacle({5, 6}));
  Workspace workspace(options_for("loading", kKernel));
  EXPECT_EQ(run_marked(workspace, "tagged_xdp"), 41);
  EXPECT_EQ(run_marked(workspace, "tagged_tc"), 42);
}

TEST(KernelLoading, JumpTablesAreLoadedOrTheirAgeIsTold) {
  for (const Variant& variant : {kInterpreter, kKernel}) {
    SKEP_SKIP_IF(variant.is_kernel() ? find_guest_obstacle() : std::nullopt);
    Workspace workspace(options_for("loading", variant));
    if (variant.is_kernel() && !sys::running_kernel().has(MapType::kInsnArray)) {
      const std::string error = error_of([&] { workspace.load_entry("jump"); });
      EXPECT_NE(error.find("insn_array came in 6.19"), std::string::npos) << error;
      continue;
    }
    EXPECT_EQ(run_marked(workspace, "jump", 0), 11);
    EXPECT_EQ(run_marked(workspace, "jump", 1), 12);
    EXPECT_EQ(run_marked(workspace, "jump", 2), 21);
  }
}

TEST(KernelLoading, APinWithAnotherMapExtraIsRefused) {
  SKEP_SKIP_IF(find_guest_obstacle());
  SKEP_SKIP_IF(find_kernel_obstacle({5, 16}));
  const auto engine = make_kernel_engine({}, {.pin_folder = "/sys/fs/bpf"});
  MapSpec filter{.name = "pinned_filter",
                 .type = MapType::kBloomFilter,
                 .value_bytes = 4,
                 .max_entries = 10,
                 .extra = 3,
                 .pinned_by_name = true};
  EXPECT_EQ(engine->create_map(filter).id(), engine->create_map(filter).id());
  filter.extra = 5;
  const std::string error = error_of([&] { engine->create_map(filter); });
  EXPECT_NE(error.find("extra 0x3) is not the one"), std::string::npos) << error;
  unlink("/sys/fs/bpf/pinned_filter");
}

}  // namespace
}  // namespace skep::test
