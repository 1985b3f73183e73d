#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "testing/trace_values.h"

namespace skep::testing {

// Prints each source line as it runs, with the variables and the memory that it changed. Without
// DWARF it shows registers and stack slots, and without source lines, each instruction.
class Trace : Pinned {
 public:
  // It is given a line at a time, without the newline.
  explicit Trace(std::function<void(std::string_view line)> print) : print_(std::move(print)) {}

  // Takes names from this workspace's objects, until finish().
  void follow(Workspace& workspace) { workspace_ = &workspace; }

  // For EngineOptions::on_step.
  void see(const StepSight& step) noexcept;

  // Prints the last line, and throws whatever see() could not. It can then trace anew.
  void finish();

 private:
  using Registers = std::array<std::uint64_t, kRegisterCount>;

  // The instruction that a function last began. Its effects show at that function's next step.
  struct Progress {
    const Subprogram* function = nullptr;
    const Function* original = nullptr;  // Null if no object has it as it is.
    std::optional<Instruction> last;
    std::string callee;  // If it calls a helper or a kfunc.
    bool is_void = false;
    Registers before{};
    Bytes stack_before;  // If it is a call.
    std::string heading;
  };

  void enter(const StepSight& step);
  const Function* find_original(const Program& program, const Subprogram& function,
                                std::span<const dwarf::Local>& locals) const;
  void note_effects(const StepSight& step, const TraceValues& values);
  void note_call(const StepSight& step, const TraceValues& values, Instruction call);
  std::vector<TraceChange> note_locals(const TraceValues& values, std::size_t slot);
  void begin(const StepSight& step, const TraceValues& values, std::size_t slot);
  void note(std::vector<TraceChange> changes);
  void show_heading(const std::string& heading);
  void end_line();

  std::function<void(std::string_view line)> print_;
  Workspace* workspace_ = nullptr;
  std::vector<TraceFrame> frames_;
  std::vector<Progress> progress_;  // By frame.
  std::string heading_;
  std::vector<TraceChange> changes_;
  bool hides_raw_changes_ = false;  // The line has changed a named variable.
  std::exception_ptr failure_;
};

}  // namespace skep::testing
