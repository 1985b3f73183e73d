#pragma once

#include <optional>
#include <string>
#include <vector>

#include "load/run_inputs.h"
#include "load/verification.h"
#include "profile/export/collector.h"
#include "profile/session_options.h"
#include "report/inspect.h"

// Each command's flags, and the function that carries it out. Failures are thrown.
namespace skep::cli {

struct InspectCommand {
  WorkspaceOptions workspace;
  InspectOptions options;
  bool compiles = false;
  bool unchecked = false;
  bool json = false;
};

struct LinkCommand {
  std::vector<std::string> objects;
  std::vector<std::string> libraries;
  std::string output;
};

struct VerifyCommand {
  VerifyOptions options;
  std::string old_object;
  std::string flame;
  std::string image;
  std::optional<double> most_percent;
  bool logs = false;
  bool explains = false;
  bool asks_kernels = false;
  bool json = false;
};

struct LoadingCommand {
  WorkspaceOptions workspace;
  std::string maps;
  std::vector<std::string> event_types;
  bool json = false;
};

struct RunCommand : LoadingCommand {
  std::string program;
  std::string engine;
  bool traces = false;
  bool unchecked = false;
  bool unverified = false;
  RunFiles files;
};

struct TestCommand {
  WorkspaceOptions workspace;
  std::vector<std::string> files;
  std::string engine;
  std::string filter;
  std::string junit;
  std::string lcov;
  bool covers = false;
  bool unverified = false;
};

struct AttachCommand : LoadingCommand {
  std::vector<std::string> programs;
  AttachPoint point;
  std::string program_pins;
  std::optional<double> seconds;
};

struct ProfileCommand {
  profile::SessionOptions session;
  std::string engine;
  bool on_cpu = false;
  bool off_cpu = false;
  std::optional<std::uint32_t> off_cpu_frames;
  std::optional<std::uint32_t> off_cpu_kernel_frames;
  std::string format;
  std::string output;
  bool with_lines = false;
  profile::CollectorOptions collector;
  double interval_seconds = 5;
  std::uint32_t queue_length = 60;
};

struct DiffCommand {
  std::string before;
  std::string after;
  std::string output;
};

void execute(InspectCommand command);
void execute(const LinkCommand& command);
void execute(VerifyCommand command);
void execute(RunCommand command);
void execute(TestCommand command);
void execute(AttachCommand command);
void execute(const DiffCommand& command);

// Returns the status of the user's command.
int execute(const ProfileCommand& command);

}  // namespace skep::cli
