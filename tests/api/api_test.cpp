// It sees only the public headers, as a user does.

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <fstream>
#include <set>
#include <skep/skep.hpp>
#include <thread>

#include "api/failures.h"

namespace {

using skep::Engine;
using skep::Instance;
using skep::Object;
using skep::Runner;

const std::vector<std::uint8_t> kPacket(64);

Object open(const std::string& name) { return Object(SKEP_TEST_OBJECTS "/" + name + ".o"); }

std::uint64_t fill(skep_call* call, const std::uint64_t* arguments, void* byte) {
  if (arguments[1] == 0) skep_call_fault(call, "nothing to fill");
  if (void* bytes = skep_call_memory(call, arguments[0], arguments[1], true))
    std::memset(bytes, *static_cast<int*>(byte), arguments[1]);
  return 0;
}

class Api : public ::testing::TestWithParam<skep_engine_kind> {
 protected:
  skep::Result run_fill(Runner& runner, std::uint8_t bytes, std::uint8_t more = 0) {
    const std::array<std::uint8_t, 16> context{bytes, more};
    return runner.run({}, context);
  }

  int byte_ = 0xab;
  skep_helper helper_{1000, fill, &byte_};
  skep_program_type type_{"plugin/"};
  skep_engine_options host_{.kind = GetParam(),
                            .helpers = &helper_,
                            .helper_count = 1,
                            .program_types = &type_,
                            .program_type_count = 1};
  Engine engine_{{.kind = GetParam()}};
  Instance instance_{engine_, open("embedded")};
};

TEST_P(Api, AHostsHelperWritesOnlyWhereTheProgramMay) {
  // The engine and the object are closed first.
  Runner runner(Instance(Engine(host_), open("embedded")).program("fill"));
  const skep::Result result = run_fill(runner, 3);
  EXPECT_EQ(result.value, 7);
  EXPECT_EQ(std::vector(result.context.begin() + 8, result.context.end()),
            (std::vector<std::uint8_t>{0xab, 0xab, 0xab, 0, 0, 0, 0, 0}));
  EXPECT_FAILS(run_fill(runner, 0, 4), SKEP_FAULT, "embedded.bpf.c");
  EXPECT_FAILS(run_fill(runner, 0), SKEP_FAULT, "nothing to fill");
  EXPECT_EQ(run_fill(runner, 8).value, 7);
}

TEST_P(Api, AHostsHelperTakesThePlaceOfAnInlinedOne) {
  helper_ = {8, [](skep_call*, const std::uint64_t*, void*) -> std::uint64_t { return 77; }};
  EXPECT_EQ(Runner(Instance(Engine(host_), open("embedded")).program("cpu")).run(kPacket).value,
            77);
  helper_.number = 12;
  EXPECT_FAILS(Engine{host_}, SKEP_FAILED, "bpf_tail_call cannot be supplied");
}

TEST_P(Api, WhatIsNotSafeIsRefused) {
  EXPECT_FAILS(instance_.program("reckless"), SKEP_REFUSED, "would reject it");
  host_.unchecked = true;
  EXPECT_FAILS(Instance(Engine(host_), open("embedded")).program("fill"), SKEP_REFUSED,
               "cannot be verified");
  const std::uint32_t allowed = 1;
  type_ = {"plugin/", &allowed, 1};
  EXPECT_FAILS(Instance(Engine(host_), open("embedded")).program("fill"), SKEP_REFUSED,
               "may not call helper 1000");
  const Instance unverified(Engine({.kind = GetParam(), .skip_verification = true}),
                            open("embedded"));
  EXPECT_FAILS(Runner(unverified.program("reckless")).run(kPacket), SKEP_FAULT,
               "at offset 99 of a packet");
}

TEST_P(Api, MapsAndGlobalsCheckTheirSizes) {
  const skep::Map counts = instance_.map("counts");
  counts.update(1, std::uint64_t{5});
  Runner(instance_.program("count")).run(kPacket);
  EXPECT_EQ(counts.lookup<std::uint64_t>(1), 6);
  EXPECT_EQ(counts.keys<int>(), std::vector{1});
  EXPECT_FAILS(counts.update(1, std::uint64_t{0}, SKEP_NOEXIST), SKEP_REFUSED, "map counts");
  EXPECT_FAILS(counts.lookup<int>(1), SKEP_FAILED, "a value has 8 bytes, not 4");
  std::uint64_t taken = 0;
  const int key = 1;
  EXPECT_EQ(skep_map_take(counts.get(), &key, sizeof key, &taken, sizeof taken), SKEP_OK);
  EXPECT_EQ(taken, 6);
  EXPECT_FALSE(counts.erase(1));
  EXPECT_EQ(errno, ENOENT);
  instance_.set_global("sent", std::uint64_t{40});
  EXPECT_EQ(instance_.global<std::uint64_t>("sent"), 40);
  EXPECT_FAILS(instance_.global<int>("sent"), SKEP_FAILED, "has 8 bytes");
  EXPECT_FAILS(instance_.set_global("verdict", 2), SKEP_FAILED, "only before loading");
}

TEST_P(Api, SettingsApplyToEachNewInstance) {
  Object object = open("embedded");
  object.set("verdict", "42");
  object.set_max_entries("counts", 1);
  const Instance second(engine_, object);
  EXPECT_EQ(Runner(second.program("count")).run(kPacket).value, 42);
  EXPECT_EQ(Runner(instance_.program("count")).run(kPacket).value, 1);
  second.map("counts").update(1, std::uint64_t{0});
  EXPECT_FAILS(second.map("counts").update(2, std::uint64_t{0}), SKEP_REFUSED, "counts");
}

TEST_P(Api, AProgramArrayTakesProgramsOfItsOwnEngine) {
  Runner runner(instance_.program("jump"));
  EXPECT_EQ(runner.run(kPacket).value, 9);
  EXPECT_EQ(skep_map_set_program(instance_.map("jumps").get(), 0, instance_.program("cpu")),
            SKEP_OK);
  EXPECT_EQ(runner.run(kPacket).value, 0);
  const Instance stranger(Engine(), open("embedded"));
  EXPECT_EQ(skep_map_set_program(instance_.map("jumps").get(), 0, stranger.program("cpu")),
            SKEP_FAILED);
}

TEST_P(Api, ATracerSeesOnlyTheRunsWhileItsLinkLives) {
  const Instance traced(engine_, open("traced"));
  const Instance tracer(engine_, open("tracer"));
  Runner runner(traced.program());
  {
    const skep::Link link(tracer, "on_entry", traced.program(), "entry");
    runner.run(kPacket);
  }
  runner.run(kPacket);
  EXPECT_EQ(tracer.global<std::uint64_t>("entries"), 1);
  EXPECT_FAILS(skep::Link(tracer, "on_entry", traced.program(), "hop"), SKEP_REFUSED,
               "another instance");
  EXPECT_FAILS(skep::Link(tracer, "on_exit", traced.program(), "absent"), SKEP_FAILED,
               "no function");
}

TEST_P(Api, ThreadsShareMapsAndRingsWhileTracersComeAndGo) {
  constexpr std::uint64_t kRuns = 3000;
  const skep::Map counts = instance_.map("counts");
  counts.update(1, std::uint64_t{0});
  std::atomic<int> running = 2;
  const auto work = [&] {
    Runner runner(instance_.program("count"));
    for (std::uint64_t round = 0; round < kRuns; ++round) runner.run(kPacket);
    --running;
  };
  const std::jthread first(work);
  const std::jthread second(work);
  const Instance tracer(engine_, open("tracer"));
  std::multiset<std::vector<std::uint8_t>> records;
  for (bool is_last = false; !is_last;) {
    is_last = running == 0;
    const skep::Link link(tracer, "on_entry", instance_.program("count"), "count");
    counts.update(2, std::uint64_t{0});
    counts.erase(2);
    for (const auto& record : instance_.map("ring").drain()) records.insert(record);
  }
  EXPECT_EQ(counts.lookup<std::uint64_t>(1), 2 * kRuns);
  EXPECT_EQ(records.size(), instance_.global<std::uint64_t>("sent"));
  EXPECT_EQ(std::set(records.begin(), records.end()).size(), records.size());
}

TEST_P(Api, ABatchRunsUpToItsFirstFailure) {
  Runner runner(Instance(Engine(host_), open("embedded")).program("fill"));
  std::array<std::array<std::uint64_t, 2>, 4> contexts{{{1}, {2}, {0}, {3}}};
  std::vector<skep_batch_item> items;
  items.reserve(contexts.size());
  for (auto& context : contexts) items.push_back({context.data(), sizeof context, sizeof context});
  items[0].capacity = 0;
  std::size_t done = 0;
  EXPECT_FAILS(runner.run_batch(items, {}, &done), SKEP_FAULT, "item 2: ");
  EXPECT_EQ(done, 2);
  EXPECT_EQ((std::array{items[0].value, items[1].value, items[2].value, items[3].value}),
            (std::array<std::uint64_t, 4>{7, 7, 0, 0}));
  EXPECT_EQ((std::array{contexts[0][1], contexts[1][1], contexts[3][1]}),
            (std::array<std::uint64_t, 3>{0, 0xabab, 0}));

  contexts[2][0] = 1;
  items[3].capacity = 15;
  EXPECT_FAILS(runner.run_batch(items, {}, &done), SKEP_FAILED,
               "item 3: the program left 16 bytes, and there is room for 15");
  EXPECT_EQ(contexts[3][1], 0);
  items[3].capacity = 16;
  runner.run_batch(items, {}, &done);
  EXPECT_EQ(done, 4);
  EXPECT_EQ(contexts[3][1], 0xababab);
}

TEST_P(Api, ABatchChecksItsArguments) {
  Runner runner(instance_.program("count"));
  std::vector packet = kPacket;
  std::vector<skep_batch_item> items(3, {packet.data(), packet.size()});
  const auto failure = [](skep_runner* given, skep_batch_item* first, std::size_t count,
                          std::size_t context_size = 0) {
    const skep_status status = skep_run_batch(given, first, &count, nullptr, context_size);
    return std::to_string(count) + " " + (status == SKEP_OK ? "done" : skep_last_error());
  };
  EXPECT_EQ(failure(runner.get(), nullptr, 0), "0 done");
  EXPECT_EQ(failure(nullptr, items.data(), 3), "0 `runner` is NULL");
  EXPECT_EQ(failure(runner.get(), nullptr, 3), "0 `items` is NULL");
  EXPECT_EQ(failure(runner.get(), items.data(), 3, 8), "0 `context` is NULL");
  EXPECT_EQ(skep_run_batch(runner.get(), items.data(), nullptr, nullptr, 0), SKEP_FAILED);
  EXPECT_EQ(instance_.global<std::uint64_t>("sent"), 0);
  for (const skep_batch_item bad : {skep_batch_item{nullptr, 64}, {nullptr, 0, 64}}) {
    items[2] = bad;
    EXPECT_EQ(failure(runner.get(), items.data(), 3), "2 item 2: `data` is NULL");
  }
  items[2] = {};
  EXPECT_EQ(failure(runner.get(), items.data(), 3),
            "2 item 2: the packet has 0 bytes, which is less than an Ethernet header");
  EXPECT_EQ(instance_.global<std::uint64_t>("sent"), 6);
}

TEST_P(Api, ABatchLeavesNoEffects) {
  const Instance instance(engine_, open("batches"));
  Runner runner(instance.program("forward"));
  std::vector packet = kPacket;
  std::vector<skep_batch_item> items(9, {packet.data(), packet.size()});
  runner.run(packet);
  EXPECT_EQ(runner.effects().size(), 1);
  runner.run_batch(items);
  EXPECT_TRUE(runner.effects().empty());
  runner.run(packet);
  EXPECT_EQ(runner.effects(), std::vector<std::string>{"redirect 3"});
}

INSTANTIATE_TEST_SUITE_P(Each, Api, ::testing::Values(SKEP_JIT, SKEP_INTERPRETER));

TEST(ApiObjects, AreLinkedAndVerified) {
  std::ifstream file(SKEP_TEST_OBJECTS "/embedded.o", std::ios::binary);
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  const Object first(bytes, "first");
  Object linked = Object::link({first.get()});
  EXPECT_STREQ(skep_object_program_name(linked.get(), 0), "fill");
  EXPECT_EQ(skep_object_program_name(linked.get(), 5), nullptr);
  EXPECT_EQ(linked.verify("cpu").processed_insns, 2);
  EXPECT_EQ(linked.verify("count").answer, SKEP_ACCEPT);
  EXPECT_EQ(linked.verify("count", {.kernel = "5.4"}).answer, SKEP_REJECT);
  EXPECT_FAILS(linked.verify(), SKEP_FAILED, "name one program");
  EXPECT_FAILS(Object::link({first.get(), first.get()}), SKEP_FAILED, "counts");
  EXPECT_FAILS(Object(std::span(bytes).first(100), "cut"), SKEP_FAILED, "cut: ");
}

TEST(ApiObjects, AreJudgedWholeAndAgainstABudget) {
  Object object = open("summing");
  const skep::Verdict plain = object.verify();
  EXPECT_TRUE(plain.passed && !plain.borrowed && !plain.estimated);
  const skep::Verdict dear = object.verify("", {.budget = (plain.processed_insns - 1) / 1e4});
  EXPECT_EQ(dear.answer, SKEP_ACCEPT);
  EXPECT_FALSE(dear.passed);
  EXPECT_FAILS(object.verify("", {.budget = 101}), SKEP_FAILED, "`budget`");
  EXPECT_FAILS(object.verify("", {.arch = "vax"}), SKEP_FAILED, "`arch`");
  EXPECT_FAILS(object.verify("", {.target = "do_exit"}), SKEP_FAILED, "without a target");

  // Only one of its programs uses this map.
  Object several = open("embedded");
  several.set_max_entries("counts", 1U << 30);
  EXPECT_EQ(several.verify("count").answer, SKEP_REJECT);
  EXPECT_NE(several.explain("cpu").find(R"("kind": "map", "subject": "counts")"),
            std::string::npos);
}

TEST(ApiObjects, AreExplained) {
  std::ifstream file(SKEP_TEST_OBJECTS "/summing.o", std::ios::binary);
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  Object from_file = open("summing");
  const std::string json = from_file.explain("", {.kernel = "5.10,6.1"});
  const std::uint32_t processed = from_file.verify("", {.kernel = "6.1"}).processed_insns;
  for (const std::string& part :
       {std::string(R"("kernel": "5.10")"), std::string(R"("kernel": "6.1")"),
        R"("processed_insns": )" + std::to_string(processed),
        std::string(R"("kind": "loop", "name": "summing.bpf.c:)"),
        // Only the DWARF knows of a function that was inlined.
        std::string(R"("kind": "function", "name": "mix")"), std::string(R"("obstacles": [)")})
    EXPECT_NE(json.find(part), std::string::npos) << part << " is not in " << json;

  Object from_memory(bytes, SKEP_TEST_OBJECTS "/summing.o");
  EXPECT_EQ(from_memory.explain("", {.kernel = "5.10,6.1"}), json);
  EXPECT_EQ(Object::link({from_memory.get()}).explain("", {.kernel = "5.10,6.1"}), json);
  EXPECT_FAILS(from_file.explain("absent"), SKEP_FAILED, "absent");
  EXPECT_FAILS(from_file.explain("", {.kernel = "next"}), SKEP_FAILED, "`kernel`: ");
  EXPECT_EQ(skep_explain(from_file.get(), nullptr, nullptr, nullptr), SKEP_FAILED);
}

TEST(ApiErrors, NameWhatACallerCanChange) {
  Object object = open("embedded");
  const Engine engine;
  EXPECT_FAILS(Instance(engine, object).program(), SKEP_FAILED, "one of its programs by name: ");
  EXPECT_FAILS(Instance(engine, object).program("reckless"), SKEP_REFUSED,
               "would reject it; skip_verification runs it");
  object.set_max_entries("counts", 0);
  EXPECT_FAILS(Instance(engine, object).map("counts"), SKEP_REFUSED,
               "give it a size with skep_object_set_max_entries");
  object.set("absent", "1");
  EXPECT_FAILS(object.verify("cpu"), SKEP_FAILED, "skep_object_set absent: no such variable");
}

TEST(ApiStructs, MayBeOlderOrNewer) {
  struct {
    skep_engine_options known{sizeof *this};
    std::uint64_t future = 0;
  } newer;
  skep_engine* engine = nullptr;
  EXPECT_EQ(skep_engine_open(&newer.known, &engine), SKEP_OK);
  skep_engine_close(engine);
  newer.future = 1;
  EXPECT_EQ(skep_engine_open(&newer.known, &engine), SKEP_FAILED);
  EXPECT_EQ(engine, nullptr);
  newer.known = {.size = offsetof(skep_engine_options, max_steps), .max_steps = -1};
  EXPECT_EQ(skep_engine_open(&newer.known, &engine), SKEP_OK);
  skep_engine_close(engine);
  newer.known.size = 0;
  EXPECT_EQ(skep_engine_open(&newer.known, &engine), SKEP_FAILED);
  EXPECT_EQ(skep_run(nullptr, nullptr, nullptr), SKEP_FAILED);
}

TEST(ApiInGuest, ASocketFilterLastsAsLongAsItsLink) {
  if (secure_getenv("SKEP_IN_GUEST") == nullptr)
    GTEST_SKIP() << "this attaches to the kernel, so only scripts/test-in-guest runs it";
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
  const auto pass_on = [&] {
    std::array<char, 5> text{};
    return write(ends[1], text.data(), text.size()) < 0 ? -1
                                                        : read(ends[0], text.data(), text.size());
  };
  const Instance instance(Engine({.kind = SKEP_KERNEL}), open("embedded"));
  {
    const skep::Link link(instance.program("count"), {.socket = ends.data()});
    EXPECT_EQ(pass_on(), 1);
  }
  EXPECT_EQ(pass_on(), 5);
  EXPECT_EQ(instance.map("ring").drain().size(), 1);
  for (const int end : ends) close(end);
}

}  // namespace
