#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>

#include "loader/workspace.h"
#include "testing/event_types.h"
#include "testing/stubs.h"

namespace skep::testing {

// What compiled code depends on. Cases that agree on this can share it.
struct Build {
  std::vector<std::string> objects;
  std::vector<std::string> libraries;
  std::vector<Setting> constants;
  std::set<std::string> programs;  // Only if there is a program array, which keeps their type.
  StubPlan stubs;

  bool operator==(const Build&) const = default;
};

// Loaded objects, with their stubs.
struct Fixture {
  Build build;
  Stubs stubs;
  std::optional<Workspace> workspace;
  std::optional<EventTypes> event_types;
  bool is_covered = false;
};

// Keeps the fixtures of the last few cases, so that programs are not compiled again for each.
class Fixtures {
 public:
  using Planner = std::function<StubPlan(const Object&)>;

  // Its maps are as new. `programs` are those that the case names.
  std::unique_ptr<Fixture> take(WorkspaceOptions options, const std::set<std::string>& programs,
                                const Planner& plan_stubs);

  // Only for one whose case went as planned.
  void give_back(std::unique_ptr<Fixture> fixture);

 private:
  std::list<std::unique_ptr<Fixture>> idle_;  // The latest first.
};

}  // namespace skep::testing
