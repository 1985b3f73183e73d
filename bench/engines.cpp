// Times each workload as native code, in the kernel and on our engines, and prints a table:
//
//   skep-bench [WORKLOAD...]
//
// Each figure is the least of many short batches. The contenders take turns, so that a busy machine
// slows them alike. The kernel's is net of its test loop, as timed on an empty program.

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/output.h"
#include "isa/assemble.h"
#include "link/entry_points.h"
#include "loader/workspace.h"

namespace skep {
namespace {

constexpr double kBatchNs = 200e3;
constexpr int kBatches = 1500;

struct Sample {
  std::uint32_t retval = 0;
  double ns = 0;
};

struct Contender {
  std::function<Sample(std::uint32_t repeat)> run;
  std::uint32_t repeat = 1;
  int turn_every = 1;
  double best_ns = std::numeric_limits<double>::infinity();
};

struct Column {
  std::string_view name;
  EngineKind engine;
  bool checked;
};

constexpr auto kColumns = std::to_array<Column>({
    {"kernel", EngineKind::kKernel, true},
    {"JIT, unchecked", EngineKind::kJit, false},
    {"JIT", EngineKind::kJit, true},
    {"interpreter", EngineKind::kInterpreter, true},
});

Contender make_native(const std::string& name, const Bytes& packet) {
  struct Context {
    std::uint8_t* data;
    std::uint8_t* data_end;
  };
  void* library = dlopen(fmt::format("{}/{}.so", SKEP_WORKLOADS, name).c_str(), RTLD_NOW);
  auto* entry =
      reinterpret_cast<int (*)(Context*)>(library == nullptr ? nullptr : dlsym(library, "entry"));
  if (entry == nullptr) fail("there is no workload {}", name);
  return {[entry, packet, bytes = Bytes()](std::uint32_t repeat) mutable {
    bytes = packet;
    Context context{bytes.data(), bytes.data() + bytes.size()};
    int retval = 0;
    const std::uint64_t start_ns = clock_ns();
    for (std::uint32_t round = 0; round < repeat; ++round) retval = entry(&context);
    return Sample{static_cast<std::uint32_t>(retval),
                  static_cast<double>(clock_ns() - start_ns) / repeat};
  }};
}

// `owner` keeps the program's engine alive.
Contender make_contender(std::shared_ptr<void> owner, LoadedProgram& program, const Bytes& packet) {
  const auto both = std::make_shared<std::pair<std::shared_ptr<void>, std::unique_ptr<Runner>>>(
      std::move(owner), program.make_runner({.cpu = first_allowed_cpu()}));
  return {[both, packet](std::uint32_t repeat) {
    const RunResult result = both->second->run({.packet = packet, .repeat = repeat});
    if (result.fault) fail(result.fault->message);
    return Sample{result.retval(), result.ns_per_run};
  }};
}

Contender make_empty_kernel_program(const Bytes& packet) {
  const std::shared_ptr<Engine> engine = make_engine(EngineKind::kKernel);
  return make_contender(
      engine,
      engine->load(make_program("empty", ProgramType::kXdp, assemble("r0 = 1\nexit")), {}, {}),
      packet);
}

Bytes read_packet(const std::string& name) {
  return read_file(fmt::format("{}/{}.bin", SKEP_PACKETS, name), limits::kPacketBytes);
}

void take_turns(std::span<Contender> contenders) {
  for (int batch = 0; batch < kBatches; ++batch) {
    for (Contender& contender : contenders) {
      if (batch % contender.turn_every != 0) continue;
      contender.best_ns = std::min(contender.best_ns, contender.run(contender.repeat).ns);
      contender.repeat =
          1 + static_cast<std::uint32_t>(kBatchNs / std::max(contender.best_ns, 1.0));
    }
  }
}

// Native first, and then one for each column.
std::vector<double> measure(const std::string& name, std::span<const Column> columns) {
  const Bytes packet = read_packet(name);
  std::vector<Contender> contenders{make_native(name, packet)};
  for (const Column& column : columns) {
    const auto workspace = std::make_shared<Workspace>(
        WorkspaceOptions{.objects = {fmt::format("{}/{}.o", SKEP_WORKLOADS, name)},
                         .engine = column.engine,
                         .engine_options = {.checked = column.checked}});
    contenders.push_back(make_contender(workspace, workspace->load_entry("entry"), packet));
    if (contenders.back().run(1).retval != contenders.front().run(1).retval)
      fail("{} is wrong on {}", name, column.name);
  }
  const bool has_kernel = columns.front().engine == EngineKind::kKernel;
  if (has_kernel) contenders.push_back(make_empty_kernel_program(packet));

  // A batch in the kernel sleeps for a hundred times as long as it runs.
  if (has_kernel) contenders[1].turn_every = contenders.back().turn_every = 25;
  take_turns(contenders);
  std::vector<double> times;
  for (std::size_t i = 0; i <= columns.size(); ++i) times.push_back(contenders[i].best_ns);
  if (has_kernel) times[1] -= contenders.back().best_ns;
  return times;
}

void measure_tracing(const std::string& name) {
  enum class Tracer : std::uint8_t { kNever, kDetached, kAttached };
  std::vector<Contender> contenders;
  for (const Tracer tracer : {Tracer::kNever, Tracer::kDetached, Tracer::kAttached}) {
    const auto workspace = std::make_shared<Workspace>(
        WorkspaceOptions{.objects = {fmt::format("{}/{}.o", SKEP_WORKLOADS, name)},
                         .attachments = {{SKEP_TRACER, "on_entry", "entry"}}});
    LoadedProgram& entry = workspace->load_entry("entry");
    LoadedObject& object = workspace->objects().back();
    if (tracer == Tracer::kDetached)
      object.program(find_program(object.object(), "on_entry"), "entry").attach({}).reset();
    if (tracer == Tracer::kAttached) workspace->attach_tracers();
    contenders.push_back(make_contender(workspace, entry, read_packet(name)));
  }
  take_turns(contenders);
  write_output(fmt::format(
      "\n{} on the JIT: {:.1f} ns, {:.1f} after an fentry program has gone, {:.1f} with it\n", name,
      contenders[0].best_ns, contenders[1].best_ns, contenders[2].best_ns));
}

void write_row(std::string_view label, std::span<const double> values, int decimals) {
  write_output(fmt::format("| {} |", label));
  for (const double value : values) write_output(fmt::format(" {:.{}f} |", value, decimals));
  write_output("\n");
  flush_output();
}

void write_table(const std::set<std::string>& names, std::span<const Column> columns) {
  std::string rule = "|---|--:|";
  write_output("| ns a run | native -O2 |");
  for (const Column& column : columns) {
    write_output(fmt::format(" {} |", column.name));
    rule += "--:|";
  }
  write_output(fmt::format("\n{}\n", rule));
  std::vector<double> means(columns.size() + 1, 1);
  for (const std::string& name : names) {
    const std::vector<double> times = measure(name, columns);
    write_row(name, times, 1);
    for (std::size_t i = 0; i < times.size(); ++i)
      means[i] *= std::pow(times[i] / times[0], 1.0 / static_cast<double>(names.size()));
  }
  write_row("geometric mean of time / native", means, 2);
}

void run(std::set<std::string> names) {
  if (names.empty()) {
    for (const auto& file : std::filesystem::directory_iterator(SKEP_PACKETS)) {
      if (file.path().extension() == ".bin") names.insert(file.path().stem());
    }
  }
  std::span<const Column> columns = kColumns;
  try {
    make_empty_kernel_program({});
  } catch (const Error& error) {
    write_notice(fmt::format("leaving the kernel out: {}", error.what()));
    columns = columns.subspan(1);
  }
  write_table(names, columns);
  measure_tracing("filter");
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
