#pragma once

#include <optional>
#include <string>
#include <vector>

#include "testing/script.h"
#include "ukernel/hooks/context.h"

namespace skep::testing {

// Carries out the statements that say what a program is to see: the world, the clock, and the
// arguments of its hook.
class Stage {
 public:
  // Null for Linux, which takes only what a context can say.
  explicit Stage(ukernel::World* world) : world_(world) {}

  // Fails for any other statement. Timers may print, or fault.
  std::optional<Fault> apply(const Statement& statement, const PrintSink& print);

  // The same for statements outside any test. A fault is then a refusal.
  void apply_all(std::string_view text, const std::string& path, const PrintSink& print);

  // Empty if the program is to have its usual one.
  Bytes make_context(const Program& program);

  // What is said of earlier programs then holds only where it fits.
  void change_program();

  ukernel::World& world() const;
  const std::vector<ukernel::HookArgument>& arguments() const { return input_.arguments; }

 private:
  ukernel::World* world_;
  ukernel::HookInput input_;
};

}  // namespace skep::testing
