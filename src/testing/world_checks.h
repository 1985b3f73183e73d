#pragma once

#include <span>

#include "testing/compare.h"
#include "testing/stage.h"

// Expectations of what runs did to the world.
namespace skep::testing {

Differences compare_effects(const Statement& statement, std::span<const Effect> effects);
Differences compare_user_memory(const Statement& statement, const Stage& stage);
Differences compare_argument(const Statement& statement, const Stage& stage);

}  // namespace skep::testing
