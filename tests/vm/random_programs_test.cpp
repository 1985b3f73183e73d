#include "isa/assemble.h"
#include "support/engines.h"
#include "sys/host_kernel.h"
#include "vm/observe.h"
#include "vm/program_generator.h"
#include "vm/program_shapes.h"

namespace skep::test {
namespace {

std::string observe(const Variant& variant, const Code& code, std::uint64_t seed) {
  const std::unique_ptr<Engine> engine = variant.make();
  std::vector<Map*> maps;
  for (const MapSpec& spec : generated_maps()) maps.push_back(&engine->create_map(spec));
  Random random(seed);
  if (maps.back()->update(bytes_of(std::uint32_t{0}), random.bytes(kGeneratedBufferBytes), 0) != 0)
    fail("cannot fill the buffer");
  std::vector<Bytes> packets(4);
  for (Bytes& packet : packets) packet = random.bytes(kGeneratedPacketBytes);
  for (std::uint8_t& byte : packets.front()) byte = byte < 40 ? byte % 4 : 0;
  return observe_runs(engine->load(make_program("generated", ProgramType::kXdp, code), maps, {}),
                      maps, packets);
}

// Each seed has its own moment for changing tiers.
Variant tiered_for(std::uint32_t seed, bool checked) {
  return {.name = "jit_tiered", .checked = checked, .compile_after_steps = 1 << (seed / 2 % 11)};
}

// Short programs find most faults soonest.
int statements_for(std::uint32_t seed) {
  return seed % 16 == 0 ? 0 : 1 + static_cast<int>(seed % 7);
}

TEST(RandomPrograms, OurEnginesAgree) {
  for (std::uint32_t seed = first_seed(); seed < first_seed() + count_seeds(2000); ++seed) {
    const std::string source = generate_program(seed, {.statements = statements_for(seed)});
    const Code code = assemble(source);
    const std::string expected = observe(kObservedInterpreter, code, seed);
    ASSERT_FALSE(expected.ends_with("fault\n")) << "seed " << seed << '\n' << source;
    for (const Variant& variant :
         {kJit, seed % 5 == 0 ? kPortableJit : kUncheckedJit,
          seed % 3 == 0 ? kUncheckedInterpreter : kInterpreter, tiered_for(seed, seed % 2 == 0)}) {
      ASSERT_EQ(observe(variant, code, seed), expected) << variant << ", seed " << seed << '\n'
                                                        << source;
    }
  }
}

TEST(RandomPrograms, CheckedEnginesFaultOnTheSameRuns) {
  std::uint32_t faults = 0;
  const std::uint32_t seeds = count_seeds(2000);
  for (std::uint32_t seed = first_seed(); seed < first_seed() + seeds; ++seed) {
    const std::string source =
        generate_program(seed, {.strays = true, .statements = statements_for(seed)});
    const Code code = assemble(source);
    const std::string expected = observe(kObservedInterpreter, code, seed);
    faults += expected.ends_with("fault\n") ? 1 : 0;
    for (const Variant& variant : {kJit, seed % 2 == 0 ? kInterpreter : tiered_for(seed, true)}) {
      ASSERT_EQ(observe(variant, code, seed), expected) << variant << ", seed " << seed << '\n'
                                                        << source;
    }
  }
  EXPECT_GT(faults, seeds / 50);
}

// The longer ones use up the budgets of the JIT's passes.
TEST(ShapedPrograms, OurEnginesAgree) {
  for (const Shape& shape : program_shapes()) {
    for (const std::size_t slots : {150, 4000}) {
      const Code code = make_shaped_program(shape, slots);
      const std::string expected = observe(kObservedInterpreter, code, slots);
      EXPECT_FALSE(expected.ends_with("fault\n")) << shape.name << ", " << slots;
      for (const Variant& variant :
           {kJit, kUncheckedJit, slots < 1000 ? kImpatientJit : kInterpreter})
        EXPECT_EQ(observe(variant, code, slots), expected) << shape.name << ", " << slots;
    }
  }
}

TEST(RandomPrograms, TheKernelAgrees) {
  SKEP_SKIP_IF(find_kernel_obstacle());
  const bool is_recent = !find_kernel_obstacle({6, 12});
  const std::uint32_t seeds = count_seeds(300);
  std::uint32_t compared = 0;
  for (std::uint32_t seed = 0; seed < seeds; ++seed) {
    const std::string source =
        generate_program(seed, {.has_version_4 = is_recent, .has_callbacks = false});
    const Code code = assemble(source);
    std::string expected;
    // The verifier finds some of them too complex.
    if (!error_of([&] { expected = observe(kKernel, code, seed); }).empty()) continue;
    ++compared;
    for (const Variant& variant : {kJit, kInterpreter}) {
      ASSERT_EQ(observe(variant, code, seed), expected) << variant << ", seed " << seed << '\n'
                                                        << source;
    }
  }
  EXPECT_GT(compared, seeds / 2);
  RecordProperty("compared", static_cast<int>(compared));
}

}  // namespace
}  // namespace skep::test
