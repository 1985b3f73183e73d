#pragma once

#include <set>

#include "loader/verification.h"
#include "testing/compare.h"
#include "testing/coverage.h"
#include "testing/fixtures.h"
#include "testing/script.h"
#include "testing/trace.h"

namespace skep::testing {

struct Failure {
  std::size_t line = 0;
  Differences differences;
};

struct Outcome {
  std::string path;
  std::string name;
  std::size_t line = 0;
  std::vector<Failure> failures;
  bool is_broken = false;  // The last failure is a mistake in the case, not in the program.
  std::vector<std::string> printed;
  double seconds = 0;
};

// What all the cases of a run share.
struct Bench {
  WorkspaceOptions workspace;  // Its objects, if it has any, take the place of a script's.
  bool verifies = true;
  Coverage* coverage = nullptr;
  Wording wording;                              // For the remedies that no statement gives.
  std::set<std::vector<std::string>> verified;  // The files, constants and program of each.
  Fixtures fixtures;
  Predictor predictor = Predictor(1);
  Trace* trace = nullptr;  // What the workspace's on_step calls.
};

// With maps that are as new.
Outcome run_case(const Script& script, const Case& which, Bench& bench);

}  // namespace skep::testing
