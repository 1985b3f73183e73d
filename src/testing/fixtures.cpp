#include "testing/fixtures.h"

#include <algorithm>

namespace skep::testing {
namespace {

constexpr std::size_t kMostIdle = 16;

Build describe_build(const Object& object, const WorkspaceOptions& options,
                     const std::set<std::string>& programs, StubPlan stubs) {
  Build build{
      .objects = options.objects, .libraries = options.libraries, .stubs = std::move(stubs)};
  for (const Setting& setting : options.settings) {
    if (std::ranges::any_of(object.variables, [&](const Variable& variable) {
          return variable.name == setting.name && object.sections[variable.section].is_read_only();
        }))
      build.constants.push_back(setting);
  }
  if (std::ranges::any_of(object.maps, [](const MapDefinition& map) {
        return map.spec.type == MapType::kProgArray;
      }))
    build.programs = programs;
  return build;
}

}  // namespace

std::unique_ptr<Fixture> Fixtures::take(WorkspaceOptions options,
                                        const std::set<std::string>& programs,
                                        const Planner& plan_stubs) {
  const auto describe = [&](Fixture& fixture) {
    const Object& object = fixture.workspace->main().object();
    return describe_build(object, options, programs, plan_stubs(object));
  };
  const auto related = std::ranges::find_if(idle_, [&](const std::unique_ptr<Fixture>& each) {
    return each->build.objects == options.objects && each->build.libraries == options.libraries;
  });
  std::unique_ptr<Fixture> fixture;
  if (related != idle_.end()) {
    const Build build = describe(**related);
    const auto same = std::ranges::find(idle_, build, &Fixture::build);
    if (same != idle_.end()) {
      fixture = std::move(*same);
      idle_.erase(same);
    }
  }
  if (fixture == nullptr || !fixture->workspace->restart(options.settings)) {
    fixture = std::make_unique<Fixture>();
    options.prepare = std::bind_front(&Stubs::prepare, &fixture->stubs);
    fixture->event_types.emplace(fixture->workspace.emplace(options));
    fixture->build = describe(*fixture);
  }
  fixture->stubs.start(fixture->build.stubs);
  return fixture;
}

void Fixtures::give_back(std::unique_ptr<Fixture> fixture) {
  if (fixture->workspace->engine_kind() == EngineKind::kKernel) return;
  idle_.push_front(std::move(fixture));
  if (idle_.size() > kMostIdle) idle_.pop_back();
}

}  // namespace skep::testing
