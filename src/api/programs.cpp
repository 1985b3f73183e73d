// Running.

#include <algorithm>
#include <cstddef>
#include <utility>

#include "api/handles.h"
#include "testing/stage.h"
#include "ukernel/world/world.h"

using namespace skep;
using namespace skep::api;

struct skep_runner {
  Loaded loaded;
  std::unique_ptr<Runner> runner;
  const Program& program;
  PrintSink print;
  testing::Stage stage;
  Bytes usual_context;
  std::span<const Effect> effects;
  std::string effect_text;
};

skep_status skep_runner_open(skep_program* program, const skep_runner_options* options,
                             skep_runner** runner) {
  return guard([&] {
    skep_runner*& result = clear(runner, "runner");
    const skep_runner_options given = read_sized(options);
    RunnerOptions chosen{.cpu = given.cpu};
    if (given.print != nullptr)
      chosen.print = [given](std::string_view line) {
        given.print(std::string(line).c_str(), given.data);
      };
    result = new skep_runner{require<Loaded>(program, "program"),
                             program->program.make_runner(chosen), program->program.program(),
                             chosen.print, testing::Stage(program->host->engine->world())};
  });
}

skep_status skep_run(skep_runner* runner, const skep_input* input, skep_result* result) {
  return guard([&] {
    const skep_input given = read_sized(input);
    size_of(require(result, "result"));
    const ByteView context = view_of(given.context, given.context_size, "context");
    const RunResult run =
        require(runner, "runner")
            .runner->run({.packet = view_of(given.packet, given.packet_size, "packet"),
                          .context = context.empty() ? runner->usual_context : context,
                          .timed = false});
    runner->effects = run.effects;
    write_sized(*result, {0, run.value, run.packet.data(), run.packet.size(), run.context.data(),
                          run.context.size()});
    return run.fault ? report_message(SKEP_FAULT, run.fault->message) : SKEP_OK;
  });
}

// The engine works on the caller's own array.
static_assert(sizeof(skep_batch_item) == sizeof(BatchItem) &&
              offsetof(skep_batch_item, data) == offsetof(BatchItem, data) &&
              offsetof(skep_batch_item, size) == offsetof(BatchItem, size) &&
              offsetof(skep_batch_item, capacity) == offsetof(BatchItem, capacity) &&
              offsetof(skep_batch_item, value) == offsetof(BatchItem, value));

skep_status skep_run_batch(skep_runner* runner, skep_batch_item* items, size_t* count,
                           const void* context, size_t context_size) {
  return guard([&] {
    const std::size_t wanted = std::exchange(require(count, "count"), 0);
    require(runner, "runner").effects = {};
    const std::span all = list_of(items, wanted, "items");
    const ByteView given = view_of(context, context_size, "context");
    const auto lacks_data = [](const skep_batch_item& item) {
      return item.data == nullptr && (item.size != 0 || item.capacity != 0);
    };
    const std::size_t usable = std::ranges::find_if(all, lacks_data) - all.begin();
    const auto place = [&] { return fmt::format("item {}", *count); };
    try {
      const std::optional<Fault> fault =
          runner->runner->run_batch({reinterpret_cast<BatchItem*>(items), usable},
                                    given.empty() ? runner->usual_context : given, *count);
      if (fault) return report_message(SKEP_FAULT, place() + ": " + fault->message);
      if (usable != wanted) fail("`data` is NULL");
    } catch (const Error& cause) {
      throw cause.at(place());
    }
    return SKEP_OK;
  });
}

skep_status skep_runner_describe(skep_runner* runner, const char* statements) {
  return guard([&] {
    testing::Stage& stage = require(runner, "runner").stage;
    if (!stage.world().is_simulated) refuse("only an engine that is `simulated` takes statements");
    stage.apply_all(require_text(statements, "statements"), "statements", runner->print);
    runner->usual_context = stage.make_context(runner->program);
  });
}

const char* skep_runner_effect(skep_runner* runner, size_t index) {
  if (runner == nullptr || index >= runner->effects.size()) return nullptr;
  const Effect& effect = runner->effects[index];
  return (runner->effect_text = fmt::format("{} {}", effect.name, effect.describe())).c_str();
}

void skep_runner_close(skep_runner* runner) { delete runner; }
