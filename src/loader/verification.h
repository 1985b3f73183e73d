#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/asked_kernel.h"
#include "loader/workspace.h"
#include "sys/kernel_verdict.h"
#include "verifier/verify.h"

namespace skep {

// Of `workspace`, only what concerns the object and its target is used.
struct VerifyOptions {
  WorkspaceOptions workspace;
  std::string program;  // If empty, all of them.
  std::vector<AskedKernel> kernels = find_kernels("");
  verifier::Options verifier;  // But for its kernel.

  // By program: the function, tracepoint or hook, in place of the one that its section names.
  std::map<std::string, std::string> attach_targets;
  std::vector<std::string> optional_programs;          // With a shell's wildcards.
  std::vector<std::vector<std::string>> alternatives;  // Of each group, one program must load.
};

// What a real kernel said.
struct RealVerdict {
  std::string kernel;
  std::optional<sys::KernelVerdict::Answer> answer;  // Absent if that kernel could not be asked.
  std::optional<std::uint32_t> processed;
  Message message;
};

// "accept", "reject", "unloadable" or "unavailable".
std::string_view name_of(std::optional<sys::KernelVerdict::Answer> answer);

// A section's name such as "tc" or "cgroup/connect4", or a program type's.
ProgramKind parse_program_kind(std::string_view name);

// Whether the object's loader can do without a program.
enum class Need : std::uint8_t {
  kRequired,
  kOptionalSection,  // SEC("?...")
  kDeclaredOptional  // The options say so, or make it one of several alternatives.
};

struct Prediction {
  std::string name;
  AskedKernel kernel;
  Need need = Need::kRequired;
  std::shared_ptr<const Program> program;  // Null if it could not be linked for this kernel.
  verifier::Verdict verdict;               // Its source is by default the program's first line.
  std::string types_used;                  // The file of the kernel's BTF, if it was needed.
  bool borrows_types = false;              // That file is another kernel's.
  bool borrows_config = false;

  // Of the program of this name in an older object, or in a baseline.
  std::optional<std::uint32_t> processed_before;
  std::optional<verifier::Answer> answer_before;  // Only a baseline gives this.
  std::optional<RealVerdict> real;

  bool borrows() const { return borrows_types || borrows_config; }
};

// What concerns an object on one kernel, and belongs to no single program.
struct Finding {
  enum class Kind : std::uint8_t { kMap, kTypes, kSharedMap, kAlternatives };

  Kind kind{};
  std::string subject;  // A map, a type, or a list of programs.
  AskedKernel kernel;
  Message message;
  bool is_fault = false;  // If not, it is a note.
  std::optional<SourceLine> source;
  bool is_known = false;  // A baseline has this fault.
};

// "map", "btf", "shared_map" or "one_of".
std::string_view name_of(Finding::Kind kind);

struct Verification {
  std::string object;                   // Its path, or the name that a project gives it.
  std::vector<Prediction> predictions;  // By program, and then by kernel.
  std::vector<Finding> findings;        // By kernel.
};

// An object that is open already, so that the options' own objects are ignored.
struct VerifyJob {
  const Object& object;
  const VerifyOptions& options;
  std::string place;  // Where the options were given, for errors in them.
};

// Verifies on several threads, with the same result as on one. Jobs that ask for the same kernel
// share what is read of it.
class Predictor {
 public:
  explicit Predictor(std::size_t threads = 1) : threads_(threads) {}

  std::size_t threads() const { return threads_; }

  std::vector<Verification> predict(std::span<const VerifyJob> jobs);

  // Fills in `processed_before`.
  void compare_with(Verification& verification, VerifyOptions options,
                    const std::string& old_object);

 private:
  const Target& find_target(const AskedKernel& kernel, const WorkspaceOptions& options);

  std::size_t threads_;
  std::map<std::vector<std::string>, std::unique_ptr<Target>> targets_;
};

// On this thread alone.
Verification predict(const Object& object, const VerifyOptions& options);

// Refuses a program that would be rejected. Returns a notice if we cannot tell.
std::optional<Message> insist_on(const verifier::Verdict& verdict, std::string_view place,
                                 const KernelDescription& kernel = newest_kernel());

// Of a program that was linked for our own engines.
verifier::Verdict verify_for_user_engine(const Object& object, const Program& program,
                                         std::span<const MapPlan> plans, Target& target,
                                         const KernelDescription& kernel = newest_kernel());

// Refuses if a program that a workspace has loaded would be rejected by its rules. Returns
// a notice for each of which we cannot tell.
std::vector<Message> verify_loaded(Workspace& workspace);

}  // namespace skep
