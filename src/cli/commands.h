#pragma once

#include <CLI/CLI.hpp>

// Each command has a folder, with its flags, what it does, and its text and JSON. It runs once the
// whole command line is parsed, and throws its failures.
namespace skep::cli {

void add_inspect_command(CLI::App& app);
void add_link_command(CLI::App& app);
void add_skeleton_command(CLI::App& app);
void add_verify_command(CLI::App& app);
void add_kernel_command(CLI::App& app);
void add_run_command(CLI::App& app);
void add_test_command(CLI::App& app);
void add_exec_command(CLI::App& app);
void add_attach_command(CLI::App& app);
void add_profile_command(CLI::App& app, int& status);  // That of the command that it profiled.
void add_top_command(CLI::App& app, int& status);
void add_report_command(CLI::App& app);
void add_diff_command(CLI::App& app);
void add_manual_command(CLI::App& app);

}  // namespace skep::cli
