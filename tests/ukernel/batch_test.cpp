// A batch must do what single runs of its items do. Each case loads a program twice, and gives both
// copies the same seeded inputs.

#include <map>

#include "base/host.h"
#include "engine/run_input.h"
#include "linux/contexts.h"
#include "support/engines.h"

namespace skep::test {
namespace {

struct BatchOutcome {
  std::uint64_t value = 0;
  Bytes data;
  std::string failure;
  bool operator==(const BatchOutcome&) const = default;
};

std::ostream& operator<<(std::ostream& out, const BatchOutcome& outcome) {
  return out << outcome.value << ", " << outcome.data.size() << " bytes " << outcome.failure;
}

struct BatchInput {
  Bytes data;
  std::size_t capacity = 0;
};

class BatchSubject {
 public:
  BatchSubject(const WorkspaceOptions& options, std::string_view name)
      : workspace_(options), program_(workspace_.load_entry(name)) {
    workspace_.attach_tracers();
  }

  ProgramType type() const { return program_.program().kind.type; }

  std::vector<BatchOutcome> run_singly(const std::vector<BatchInput>& inputs, ByteView context) {
    std::vector<BatchOutcome> outcomes;
    for (const BatchInput& input : inputs) {
      BatchOutcome& outcome = outcomes.emplace_back(BatchOutcome{.data = input.data});
      outcome.failure = error_of([&] {
        const bool is_packet = takes_packet(type());
        const RunResult result = runner_->run(
            is_packet ? RunInput{input.data, context}
                      : RunInput{.context = input.data.empty() ? context : ByteView(input.data)});
        if (result.fault) fail(result.fault->message);
        const ByteView left = is_packet ? result.packet : result.context;
        outcome.value = result.value;
        if (input.capacity == 0) return;
        if (left.size() > input.capacity)
          fail("the program left {} bytes, and there is room for {}", left.size(), input.capacity);
        outcome.data = to_bytes(left);
      });
    }
    return outcomes;
  }

  // It goes on after each failure, as a caller would.
  std::vector<BatchOutcome> run_batches(const std::vector<BatchInput>& inputs, ByteView context) {
    std::vector<BatchOutcome> outcomes(inputs.size());
    std::vector<BatchItem> items;
    for (const BatchInput& input : inputs) {
      Bytes& data = outcomes[items.size()].data = input.data;
      data.resize(std::max(data.size(), input.capacity));
      items.push_back({data.data(), input.data.size(), input.capacity});
    }
    for (std::size_t first = 0; first <= items.size(); ++first) {
      std::size_t done = SIZE_MAX;
      const std::string failure = error_of([&] {
        if (const auto fault = runner_->run_batch(std::span(items).subspan(first), context, done))
          fail(fault->message);
      });
      first += done;
      EXPECT_EQ(failure.empty(), first == items.size());
      if (!failure.empty()) outcomes.at(first).failure = failure;
    }
    for (std::size_t i = 0; i < items.size(); ++i) {
      outcomes[i].value = items[i].value;
      outcomes[i].data.resize(items[i].size);
    }
    return outcomes;
  }

  std::map<std::pair<std::string, Bytes>, Bytes> dump_maps() {
    std::map<std::pair<std::string, Bytes>, Bytes> entries;
    for (const Workspace::NamedPlan& named : workspace_.name_maps()) {
      Map* map = named.object->existing_map(named.plan);
      if (map == nullptr || map->spec().type == MapType::kProgArray) continue;
      map->for_each([&](ByteView key, ByteView value) {
        entries[{named.name, to_bytes(key)}] = to_bytes(value);
      });
    }
    return entries;
  }

 private:
  Workspace workspace_;
  LoadedProgram& program_;
  std::unique_ptr<Runner> runner_ = program_.make_runner({.cpu = first_allowed_cpu()});
};

// Most are ordinary. The rest lie about the limits of a header, a linear part and the buffer.
Bytes make_batch_packet(Random& random) {
  const std::size_t size =
      random.one_in(8) ? random.pick({2, 14, 3520, 3712, 8192, 20000}) + random.between(-2, 2)
                       : random.between(14, 300);
  Bytes packet = random.bytes(size);
  if (size < 15) return packet;
  if (random.one_in(4)) std::fill_n(packet.begin(), 6, random.pick({0, 0xff}));
  write_unaligned(&packet[12], random.pick<std::uint16_t>({0x0008, 0x0008, 0xdd86, 0x0608, 0x81}));
  packet[14] = 0x45;
  return packet;
}

class Batches : public OnEngine {
 protected:
  void compare(std::string_view name, const WorkspaceOptions& options, ByteView context = {}) {
    SCOPED_TRACE(name);
    BatchSubject single(options, name);
    BatchSubject batched(options, name);
    std::size_t successes = 0;
    for (std::uint32_t seed = first_seed(); seed < first_seed() + count_seeds(12); ++seed) {
      SCOPED_TRACE(seed);
      Random random(seed);
      const std::vector<BatchInput> inputs =
          make_inputs(random, single.type(), (seed + 9) % 12 * 8);
      const ByteView given = random.one_in(3) ? context : ByteView();
      const std::vector<BatchOutcome> expected = single.run_singly(inputs, given);
      const std::vector<BatchOutcome> found = batched.run_batches(inputs, given);
      for (std::size_t i = 0; i < inputs.size(); ++i) ASSERT_EQ(found[i], expected[i]) << i;
      ASSERT_EQ(batched.dump_maps(), single.dump_maps());
      successes += std::ranges::count(expected, "", &BatchOutcome::failure);
    }
    EXPECT_GT(successes, 0);
  }

  void compare(std::string_view name, ByteView context = {}) {
    compare(name, options_for("batches", GetParam()), context);
  }

 private:
  static std::vector<BatchInput> make_inputs(Random& random, ProgramType type, std::size_t count) {
    const std::uint32_t rarity_of_output = random.pick({1, 3, 1000});
    const bool may_be_short = GetParam().checked;
    std::vector<BatchInput> inputs(count);
    for (BatchInput& input : inputs) {
      input.data = takes_packet(type)
                       ? make_batch_packet(random)
                       : random.bytes(std::size_t{8} * random.between(may_be_short ? 0 : 6, 12));
      if (random.one_in(rarity_of_output))
        input.capacity = input.data.size() + random.pick({0, 8, 6000, 6000});
    }
    return inputs;
  }
};

TEST_P(Batches, OfFramesMatchSingleRuns) {
  compare("bare_frame");
  if (GetParam().is_kernel()) return;  // Not every kernel lets a test run have metadata.
  const XdpContext with_metadata{.data = 8};
  compare("frame", bytes_of(with_metadata));
}

TEST_P(Batches, OfSocketBuffersMatchSingleRuns) {
  const SkbContext marked{.mark = 5};
  for (const char* name : {"classify", "filter", "route", "admit", "find_socket"})
    compare(name, bytes_of(marked));
  compare("dissect");
  if (!GetParam().is_kernel()) compare("stream");
}

TEST_P(Batches, OfContextsMatchSingleRuns) {
  const std::array<std::uint64_t, 6> usual{17, 2, 3, 4, 5, 6};
  compare("trace", bytes_of(usual));
  compare("command", bytes_of(usual));
}

TEST_P(Batches, StopAtAFault) {
  if (GetParam().is_kernel() || !GetParam().checked) GTEST_SKIP() << "only a checked run faults";
  compare("reckless");
}

TEST_P(Batches, FireTimersBetweenRuns) {
  if (GetParam().is_kernel()) GTEST_SKIP() << "the kernel fires timers when it likes";
  compare("wake");
}

TEST_P(Batches, SeeASimulatedWorld) {
  if (GetParam().is_kernel()) GTEST_SKIP() << "the kernel has only the real one";
  WorkspaceOptions options = options_for("batches", GetParam());
  options.engine_options.is_simulated = true;
  for (const char* name : {"frame", "classify", "admit", "wake"}) compare(name, options);
}

TEST_P(Batches, AreTraced) {
  if (GetParam().is_kernel()) {
    SKEP_SKIP_IF(find_guest_obstacle());
    SKEP_SKIP_IF(find_kernel_obstacle({6, 1}));
  }
  WorkspaceOptions options = options_for("traced", GetParam());
  options.attachments = {{object_path("tracer")}};
  compare("entry", options);
}

INSTANTIATE_TEST_SUITE_P(Each, Batches,
                         ::testing::Values(kInterpreter, kJit, kUncheckedJit, kKernel),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
