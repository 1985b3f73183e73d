// Running and attaching.

#include <algorithm>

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

struct skep_link {
  Loaded loaded;
  std::unique_ptr<Link> link;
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

skep_status skep_attach(skep_program* program, const skep_attach_options* options,
                        skep_link** link) {
  return guard([&] {
    skep_link*& result = clear(link, "link");
    const skep_attach_options given = read_sized(options);
    AttachPoint point{text_of(given.target), text_of(given.interface), given.egress,
                      text_of(given.cgroup)};
    if (given.socket != nullptr) point.socket = *given.socket;
    if (given.pid != 0) point.pid = given.pid;
    if (given.frequency != 0) point.samples_per_second = given.frequency;
    const std::scoped_lock lock(require(program, "program").host->mutex);
    result = new skep_link{Loaded{program->host, program->object}, program->program.attach(point)};
  });
}

skep_status skep_attach_to_function(skep_instance* instance, const char* program,
                                    skep_program* target, const char* function, skep_link** link) {
  return guard([&] {
    skep_link*& result = clear(link, "link");
    if (require(instance, "instance").host != require(target, "target").host)
      fail("the target is on another engine");
    const std::vector<Subprogram>& functions = target->program.program().functions;
    const auto found =
        std::ranges::find(functions, require_text(function, "function"), &Subprogram::name);
    if (found == functions.end())
      fail("{} has no function \"{}\"; was it inlined?", functions.front().name, function);
    const TracedFunction traced{&target->program,
                                static_cast<std::size_t>(found - functions.begin())};

    const std::scoped_lock lock(instance->host->mutex);
    const skep_program& tracer = instance->load(program, traced);
    if (tracer.program.program().kind.hook != Hook::kTrampoline)
      fail("only fentry, fexit and freplace programs attach to a function");
    if (tracer.traced != std::pair(traced.program->id(), traced.function))
      refuse("{} was loaded for something else; use another instance",
             tracer.program.program().name);
    result = new skep_link{Loaded{instance->host, instance->object}, tracer.program.attach({})};
  });
}

void skep_link_close(skep_link* link) { delete link; }
