// Times the JIT on all the programs of any objects, on random programs of growing size, and on
// programs whose shapes are hard on a compiler:
//
//   skep-bench-compile [OBJ...]
//
// Each figure is the least CPU time of five loads, from linked bytecode to executable memory. A
// first run is timed from that bytecode to its result, on a new engine with its usual tiers. It all
// takes about a minute.

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/host.h"
#include "base/output.h"
#include "isa/assemble.h"
#include "link/link_program.h"
#include "link/map_plan.h"
#include "loader/engines.h"
#include "loader/target_files.h"
#include "object/read_object.h"
#include "support/engines.h"
#include "vm/program_generator.h"
#include "vm/program_shapes.h"

namespace skep {
namespace {

struct Total {
  std::size_t programs = 0;
  std::size_t slots = 0;
  double ms = 0;
  double worst_rate = 0;

  double rate() const { return ms * 1000 / static_cast<double>(slots); }
};

std::vector<Map*> create_maps(Engine& engine, const std::vector<MapSpec>& specs) {
  std::vector<Map*> maps;
  maps.reserve(specs.size());
  for (const MapSpec& spec : specs) maps.push_back(&engine.create_map(spec));
  return maps;
}

void add_load(Total& total, const Program& program, const std::vector<MapSpec>& specs) {
  const std::unique_ptr<Engine> engine = make_engine(EngineKind::kJit, {.compile_after_steps = 0});
  const std::vector<Map*> maps = create_maps(*engine, specs);
  std::uint64_t least_ns = UINT64_MAX;
  for (int round = 0; round < 5; ++round) {
    const std::uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    engine->load(program, maps, {});
    least_ns = std::min(least_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
  }
  const Total one{.slots = program.code.size(), .ms = static_cast<double>(least_ns) / 1e6};
  total = {total.programs + 1, total.slots + one.slots, total.ms + one.ms,
           std::max(total.worst_rate, one.rate())};
}

// In ms for 1,000 instructions.
double time_first_run(const Code& code) {
  const Program program = make_program("shaped", ProgramType::kXdp, code);
  test::Random random(code.size());
  const Bytes packet = random.bytes(test::kGeneratedPacketBytes);
  const Bytes buffer = random.bytes(test::kGeneratedBufferBytes);
  std::uint64_t least_ns = UINT64_MAX;
  for (int round = 0; round < 5; ++round) {
    const std::unique_ptr<Engine> engine = make_engine(EngineKind::kJit);
    const std::vector<Map*> maps = create_maps(*engine, test::generated_maps());
    if (maps.back()->update(bytes_of(0U), buffer, 0) != 0) fail("cannot fill the buffer");
    const std::uint64_t start_ns = clock_ns();
    const std::unique_ptr<Runner> runner = engine->load(program, maps, {}).make_runner({});
    if (const std::optional<Fault> fault = runner->run({.packet = packet}).fault)
      fail(fault->message);
    least_ns = std::min(least_ns, clock_ns() - start_ns);
  }
  return static_cast<double>(least_ns) / 1000 / static_cast<double>(code.size());
}

void write_row(std::string_view label, const Total& total) {
  write_output(fmt::format("| {} | {} | {} | {:.2f} | {:.2f} |\n", label, total.programs,
                           total.slots / total.programs, total.rate(), total.worst_rate));
  flush_output();
}

void write_shapes() {
  constexpr std::array<std::size_t, 3> kSizes = {1000, 10'000, 100'000};
  write_output(
      "\n| shape: ms for 1,000, at | 1,000 | 10,000 | 100,000 | first run, at 1,000 "
      "|\n|---|--:|--:|--:|--:|\n");
  std::array<std::vector<double>, kSizes.size() + 1> rates;
  const auto write_rates = [&](std::string_view label, const auto& choose) {
    write_output(fmt::format("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |\n", label,
                             choose(rates[0]), choose(rates[1]), choose(rates[2]),
                             choose(rates[3])));
    flush_output();
  };
  for (const test::Shape& shape : test::program_shapes()) {
    for (std::size_t i = 0; i < kSizes.size(); ++i) {
      const Code code = test::make_shaped_program(shape, kSizes.at(i));
      Total total;
      add_load(total, make_program("shaped", ProgramType::kXdp, code), test::generated_maps());
      rates.at(i).push_back(total.rate());
    }
    rates.back().push_back(time_first_run(test::make_shaped_program(shape, kSizes.front())));
    write_rates(shape.name, [](const auto& column) { return column.back(); });
  }
  for (std::vector<double>& column : rates) std::ranges::sort(column);
  write_rates("median", [](const auto& column) { return column[column.size() / 2]; });
  write_rates("worst", [](const auto& column) { return column.back(); });
}

// Programs that our engines refuse are left out.
void add_object(std::map<std::size_t, Total>& totals, const std::string& path, Target& target) {
  const Object object = read_object(path);
  for (std::uint32_t function = 0; function < object.functions.size(); ++function) {
    if (!object.functions[function].is_program()) continue;
    try {
      const std::vector<MapPlan> plans = plan_maps(object, target, {});
      const Program program = link_program(object, function, target, {.runs_in_kernel = false});
      std::vector<MapSpec> specs;
      specs.reserve(program.maps.size());
      for (const std::uint32_t plan : program.maps) specs.push_back(plans[plan].spec);
      const std::size_t slots = program.code.size();
      add_load(totals[slots < 100 ? 1 : slots < 1000 ? 100 : 1000], program, specs);
    } catch (const Error&) {
      continue;
    }
  }
}

void run(std::span<char*> paths) {
  write_output(
      "| programs | how many | mean instructions | ms for 1,000 | worst "
      "|\n|---|--:|--:|--:|--:|\n");
  Target target(find_target_files());
  std::map<std::size_t, Total> totals;
  for (const char* path : paths) add_object(totals, path, target);
  for (const auto& [least, total] : totals) {
    if (total.programs != 0) write_row(fmt::format("given, from {} instructions", least), total);
  }
  for (const int statements : {50, 600, 6000}) {
    Total total;
    for (int seed = 0; seed < 3000 / statements + 1; ++seed) {
      const Code code = assemble(test::generate_program(seed, {.statements = statements}));
      add_load(total, make_program("generated", ProgramType::kXdp, code), test::generated_maps());
    }
    write_row("random", total);
  }
  write_shapes();
}

}  // namespace
}  // namespace skep

int main(int argc, char** argv) {
  try {
    skep::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    skep::write_notice(error.what());
    return 1;
  }
}
