// Batches, memory, waiting, and maps that instances and other code share.

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <fstream>
#include <numeric>
#include <thread>

#include "api/failures.h"

namespace {

using namespace std::chrono_literals;

skep::Object open_shared() { return skep::Object(SKEP_TEST_OBJECTS "/shared_maps.o"); }

void run_count(const skep::Instance& instance) {
  skep::Runner(instance.program("count")).run(skep::packet("ipv4 / udp"));
}

bool is_readable(int fd) {
  pollfd wait{fd, POLLIN, 0};
  return poll(&wait, 1, 0) == 1;
}

class Sharing : public ::testing::TestWithParam<skep_engine_kind> {
 protected:
  void SetUp() override {
    const std::string failure =
        failure_of([&] { skep::Instance(engine_, open_shared()).program("count"); });
    if (is_kernel() && failure != "none") GTEST_SKIP() << failure;
  }

  bool is_kernel() const { return GetParam() == SKEP_KERNEL; }

  skep::Engine engine_{{.kind = GetParam()}};
  skep::Instance instance_{engine_, open_shared()};
};

TEST_P(Sharing, BatchesWriteReadAndTakeEveryEntryOnce) {
  const skep::Map counts = instance_.map("counts");
  std::vector<std::uint32_t> keys(30'000);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<std::uint64_t> values(keys.rbegin(), keys.rend());
  counts.update_batch<std::uint32_t, std::uint64_t>(keys, values);
  EXPECT_EQ(counts.erase_batch<std::uint32_t>(std::vector<std::uint32_t>{29'999, 77'777, 5}), 1);
  for (const bool takes : {false, true}) {
    std::vector<int> seen(29'999);
    counts.for_each<std::uint32_t, std::uint64_t>(
        [&](std::uint32_t key, std::uint64_t value) {
          seen.at(key) += value == values[key] ? 1 : 9;
        },
        takes);
    EXPECT_EQ(seen, std::vector(seen.size(), 1));
  }
  EXPECT_TRUE(counts.keys<int>().empty());
}

TEST_P(Sharing, ABatchSaysHowFarItGot) {
  const std::array<std::uint32_t, 3> keys{0, 4, 1};
  const std::array<std::uint64_t, 3> values{};
  const skep::Map cells = instance_.map("cells");
  std::size_t count = keys.size();
  EXPECT_EQ(skep_map_update_batch(cells.get(), keys.data(), 4, values.data(), 8, &count),
            SKEP_REFUSED);
  EXPECT_EQ(std::pair(count, errno), std::pair(1UL, E2BIG));
  count = SIZE_MAX;
  EXPECT_EQ(skep_map_delete_batch(cells.get(), keys.data(), 4, &count), SKEP_FAILED);
  const auto ignore = [](int, auto) {};
  EXPECT_FAILS((cells.for_each<int, int>(ignore)), SKEP_FAILED, "a value has 8 bytes, not 4");
  EXPECT_FAILS((cells.for_each<int, long>(ignore, true)), SKEP_REFUSED, "map cells");
  EXPECT_FAILS((instance_.map("ring").for_each<int, int>(ignore)), SKEP_FAILED, "has no keys");
  EXPECT_THROW((cells.for_each<int, long>([](int, long) { throw std::range_error(""); })),
               std::range_error);
}

TEST_P(Sharing, GlobalsAndArraysAreSeenInPlace) {
  skep::Object object = open_shared();
  object.data<std::uint64_t>("step") = 5;
  const skep::Instance instance(engine_, object);
  auto* total = instance.address_of<std::uint64_t>("total");
  ASSERT_NE(total, nullptr);
  const std::span cells = instance.map("cells").memory();
  *total = 100;
  cells[8] = 2;
  run_count(instance);
  EXPECT_EQ(*total, 105);
  EXPECT_EQ(cells[8], 7);
  EXPECT_EQ(cells.size(), 32);
  EXPECT_EQ(instance.address_of<std::uint64_t>(".bss"), total);
  EXPECT_EQ(*instance.address_of<std::uint64_t>("step"), 5);
  EXPECT_FAILS(instance.address_of<int>("total"), SKEP_FAILED, "has 8 bytes, not 4");
  EXPECT_FAILS(instance.map("counts").memory(), SKEP_REFUSED, "BPF_F_MMAPABLE");
}

TEST_P(Sharing, AThreadWaitsForRecords) {
  for (const char* name : {"ring", "samples"}) {
    const skep::Map map = instance_.map(name);
    map.drain();
    EXPECT_FALSE(map.wait(2ms));
    EXPECT_EQ(errno, ETIMEDOUT);
    EXPECT_FALSE(is_readable(map.poll_fd()));
    const std::jthread sender([&] {
      std::this_thread::sleep_for(10ms);
      run_count(instance_);
    });
    EXPECT_TRUE(map.wait(20s));
    EXPECT_TRUE(map.wait(0s));
    EXPECT_EQ(map.drain().size(), 1);
  }
  EXPECT_FAILS(instance_.map("counts").wait(0s), SKEP_FAILED, "has no records");
}

TEST_P(Sharing, ARingsDescriptorIsReadableUntilItIsDrained) {
  const skep::Map ring = instance_.map("ring");
  for (int round = 0; round < 2; ++round) {
    run_count(instance_);
    EXPECT_TRUE(is_readable(ring.poll_fd()));
    ring.drain();
    EXPECT_FALSE(is_readable(ring.poll_fd()));
  }
}

TEST_P(Sharing, MapsOutliveEachInstanceThatHandsThemOn) {
  skep::Object first = open_shared();
  first.set_max_entries("counts", 7);
  skep::Instance current(engine_, first);
  current.map("counts").update(1, 0L);
  for (int round = 0; round < 3; ++round) {
    skep::Object next = open_shared();
    for (const char* name : {"counts", ".bss"}) next.use_map(name, current.map(name));
    current = skep::Instance(engine_, next);
    run_count(current);
  }
  EXPECT_EQ(current.map("counts").lookup<long>(1), 3);
  EXPECT_EQ(current.global<long>("total"), 3);
}

TEST_P(Sharing, AMapThatDoesNotFitIsRefused) {
  const auto load_with = [&](const char* name, const skep::Map& map) {
    skep::Object object = open_shared();
    object.use_map(name, map);
    const skep::Instance loaded(engine_, object);
  };
  EXPECT_FAILS(load_with("counts", instance_.map("cells")), SKEP_REFUSED,
               "map counts: the map that is to be used (array");
  EXPECT_FAILS(load_with("absent", instance_.map("cells")), SKEP_FAILED, "has no map \"absent\"");
  EXPECT_FAILS(load_with(".rodata", instance_.map(".rodata")), SKEP_REFUSED, "cannot be shared");
  const skep::Instance other(skep::Engine(), open_shared());
  EXPECT_FAILS(load_with("cells", other.map("cells")), SKEP_REFUSED, "another engine");
}

TEST_P(Sharing, DescriptorsGoBothWaysOnLinuxAlone) {
  const skep::Map counts = instance_.map("counts");
  const int program = skep_program_fd(instance_.program("count"));
  skep::Object object = open_shared();
  EXPECT_FAILS(object.use_fd("counts", -1), SKEP_FAILED, "Bad file descriptor");
  if (!is_kernel()) {
    EXPECT_EQ(std::pair(counts.fd(), program), std::pair(-1, -1));
    EXPECT_FAILS(counts.pin("/sys/fs/bpf/counts"), SKEP_REFUSED, "only the kernel's");
    object.use_fd("counts", STDERR_FILENO);
    EXPECT_FAILS(skep::Instance(engine_, object), SKEP_REFUSED, "SKEP_KERNEL");
    return;
  }
  for (const int wrong : {program, STDERR_FILENO}) {
    object.use_fd("counts", wrong);
    EXPECT_FAILS(skep::Instance(engine_, object), SKEP_REFUSED, "is not a map's");
  }
  counts.update(1, 40L);
  object.use_fd("counts", counts.fd());
  object.use_map("samples", instance_.map("samples"));
  run_count(skep::Instance(skep::Engine({.kind = SKEP_KERNEL}), object));
  EXPECT_EQ(counts.lookup<long>(1), 41);
  // The borrower never read it, and so left our buffers in place.
  EXPECT_EQ(instance_.map("samples").drain().size(), 1);
}

TEST_P(Sharing, ARejectionComesWithTheVerifiersLog) {
  skep_program* program = nullptr;
  EXPECT_EQ(skep_instance_program(instance_.get(), "reckless", &program), SKEP_REFUSED);
  const std::string log = skep_last_log();
  EXPECT_NE(log.find("\n1: (71) r0 = "), std::string::npos) << log;
  EXPECT_NE(log.find("invalid access to packet"), std::string::npos) << log;
  EXPECT_EQ(skep_instance_program(instance_.get(), "absent", &program), SKEP_FAILED);
  EXPECT_STREQ(skep_last_log(), "");
}

INSTANTIATE_TEST_SUITE_P(Each, Sharing, ::testing::Values(SKEP_JIT, SKEP_INTERPRETER));
INSTANTIATE_TEST_SUITE_P(Kernel, Sharing, ::testing::Values(SKEP_KERNEL));

class SharingInGuest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (secure_getenv("SKEP_IN_GUEST") == nullptr)
      GTEST_SKIP() << "this attaches to the kernel, so only scripts/test-in-guest runs it";
  }

  skep::Engine engine_{{.kind = SKEP_KERNEL}};
};

TEST_F(SharingInGuest, IteratorsTracersAndStructOpsAttachByName) {
  const skep::Instance instance(engine_, open_shared());
  const std::string dots = skep::Link(instance, "dots").read();
  EXPECT_TRUE(dots.size() > 3 && dots == std::string(dots.size(), '.')) << dots;

  instance.program("count");
  const skep::Link watching(instance, "watch", {.target = "count", .program = "count"});
  run_count(instance);
  EXPECT_EQ(instance.global<long>("total"), 101);
  EXPECT_FAILS(watching.read(), SKEP_FAILED, "iterator");

  const skep::Instance congestion(engine_, skep::Object(SKEP_TEST_OBJECTS "/congestion.o"));
  const skep::Link registered(congestion, "steady");
  std::string names;
  std::getline(std::ifstream("/proc/sys/net/ipv4/tcp_available_congestion_control"), names);
  EXPECT_NE(names.find("skep"), std::string::npos) << names;
}

TEST_F(SharingInGuest, PinsKeepMapsAndLinks) {
  const std::string folder = "/sys/fs/bpf/sharing";
  const skep_engine_options options{.kind = SKEP_KERNEL, .pin_folder = folder.c_str()};
  {
    const skep::Instance instance{skep::Engine(options), open_shared()};
    instance.map("counts").update(1, 0L);
    instance.map("counts").pin(folder + "/counts");
    const skep::Link link(instance, "count", {.interface = "lo"});
    link.replace(skep::Instance(skep::Engine(options), open_shared()).program("count"));
    link.replace(instance.program("count"));
    link.pin(folder + "/link");
    run_count(instance);
  }
  skep::Object object = open_shared();
  int fd = -1;
  EXPECT_EQ(skep_pin_open((folder + "/absent").c_str(), &fd), SKEP_FAILED);
  ASSERT_EQ(skep_pin_open((folder + "/counts").c_str(), &fd), SKEP_OK);
  object.use_fd("counts", fd);
  close(fd);
  const skep::Instance later(skep::Engine(options), object);
  EXPECT_GE(later.map("counts").lookup<long>(1), 1);
  EXPECT_GE(later.map("cells").lookup<long>(1), 1);
  EXPECT_FAILS(skep::Link(later, "count", {.interface = "lo"}), SKEP_REFUSED, "lo");
  for (const char* name : {"/link", "/counts", "/cells"})
    EXPECT_EQ(unlink((folder + name).c_str()), 0);
}

}  // namespace
