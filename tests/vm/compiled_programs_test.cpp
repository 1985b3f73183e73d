// Runs random C programs, as clang compiled them, on the interpreter and the JIT. For longer runs,
// $SKEP_TEST_OBJECT names another object from generate_c.py.

#include <cstdlib>

#include "link/link_program.h"
#include "link/map_plan.h"
#include "object/read_object.h"
#include "support/engines.h"
#include "vm/observe.h"

namespace skep::test {
namespace {

std::string observe(const Variant& variant, const Program& program,
                    const std::vector<MapPlan>& plans, std::uint64_t seed) {
  const std::unique_ptr<Engine> engine = variant.make();
  Random random(seed);
  std::vector<Map*> maps;
  for (const std::uint32_t index : program.maps) {
    const MapPlan& plan = plans[index];
    Map& map = *maps.emplace_back(&engine->create_map(plan.spec));
    if (plan.spec.type != MapType::kArray) continue;
    EXPECT_EQ(map.update(bytes_of(std::uint32_t{0}),
                         plan.frozen ? plan.contents : random.bytes(plan.spec.value_bytes), 0),
              0);
    EXPECT_EQ(plan.frozen ? map.freeze() : 0, 0);
  }
  std::vector<Bytes> packets;
  for (const std::size_t longest : {300, 300, 300, 70})
    packets.push_back(random.bytes(longest - random.below(40)));
  for (std::uint8_t& byte : packets.front()) byte = byte < 40 ? byte % 4 : 0;
  return observe_runs(engine->load(program, maps, {}), maps, packets);
}

TEST(CompiledPrograms, TheJitAgreesWithTheInterpreter) {
  const char* path = secure_getenv("SKEP_TEST_OBJECT");
  const Object object = read_object(path == nullptr ? object_path("generated") : path);
  Target target({});
  const std::vector<MapPlan> plans = plan_maps(object, target, {});
  std::size_t finished = 0;
  for (std::uint32_t function = 0; function < object.functions.size(); ++function) {
    if (!object.functions[function].is_program()) continue;
    const Program program = link_program(object, function, target, {.runs_in_kernel = false});
    const std::string expected = observe(kInterpreter, program, plans, function);
    for (const Variant& variant : {kJit, kImpatientJit})
      ASSERT_EQ(observe(variant, program, plans, function), expected) << variant << program.name;
    if (expected.ends_with("fault\n")) continue;
    ++finished;
    ASSERT_EQ(observe(kUncheckedJit, program, plans, function), expected) << program.name;
  }
  EXPECT_GT(finished, 40U);
}

}  // namespace
}  // namespace skep::test
