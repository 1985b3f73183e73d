#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "loader/asked_kernel.h"
#include "loader/workspace.h"
#include "sys/kernel_engine.h"
#include "verifier/verify.h"

// The two verifiers that are compared: ours, and the running kernel's.
namespace skep::walks {

struct Ruling {
  std::string verdict;  // "accept" or "reject"; else ours is "unknown", the kernel's "unloadable".
  std::uint32_t processed = 0;
  std::string cause;
  std::uint32_t microseconds = 0;  // Only the kernel's.

  bool is_verdict() const { return verdict == "accept" || verdict == "reject"; }
};

class Model {
 public:
  Model(const WorkspaceOptions& options, const AskedKernel& kernel);

  std::vector<std::string> list_programs() const { return object_.program_names(); }

  // Absent if it cannot be linked for this kernel.
  std::optional<Program> link(const std::string& name);

  verifier::Verdict verify(const Program& program, verifier::Options options);
  Ruling judge(const Program& program);

 private:
  Object object_;
  KernelDescription kernel_;
  LinkOptions link_;
  std::unique_ptr<Target> target_;
  std::vector<MapPlan> plans_;
};

// It refuses to work outside a guest, since programs that are wrong on purpose can meet bugs.
class Oracle {
 public:
  explicit Oracle(const WorkspaceOptions& options);

  // Makes that program's maps, for all that is asked from now on.
  Program prepare(const std::string& name);

  Ruling judge(const Program& program);

  // The start of its log at level 2, which has every step of the walk.
  std::string trace(const Program& program, std::uint32_t bytes);

 private:
  Object object_;
  Target target_;
  LoadOptions load_;
  std::unique_ptr<KernelEngine> engine_;
  std::optional<LoadedObject> loaded_;
  std::vector<Map*> maps_;
};

}  // namespace skep::walks
