#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "testing/words.h"

// The statements that change the simulated world. docs/world.md has their forms.
namespace skep::testing {

// It runs with the world's mutex held, and may fail.
using WorldChange = std::function<void(ukernel::World&)>;

struct WorldStatement {
  std::string_view verb;
  WorldChange (*parse)(Words& words);  // Takes all that follows the verb, or fails.
};

const std::vector<WorldStatement>& world_statements();

}  // namespace skep::testing
