#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "capture/capture.h"
#include "loader/observer.h"

namespace skep::cli {

struct RunFiles {
  std::string data;  // One packet. Without it or a capture, the packet is 64 zeroes.
  std::string capture;
  std::string context;
  Bytes usual_context;  // If there is no such file.
  std::string out;
  bool omit_dropped = false;
  std::uint32_t repeat = 1;
  std::uint32_t threads = 1;

  // Called now and then during a capture, with the packets so far and the share of the file.
  std::function<void(std::uint64_t, std::optional<double>)> progress;
};

struct RunTotals {
  std::uint64_t runs = 0;     // One for each packet, however often it was repeated.
  std::uint64_t skipped = 0;  // Packets that are foreign, or shorter than an Ethernet header.
  std::uint64_t cut = 0;      // Packets that the capture did not keep whole.
  std::map<std::uint32_t, std::uint64_t> retvals;
  double ns_per_run = 0;
  CaptureLosses losses;

  // Of the last run.
  std::uint32_t retval = 0;
  Bytes packet;
  Bytes context;
  std::vector<Effect> effects;
};

// Runs a program on each input. A fault is a refusal that names the packet, and `out` is then left
// as it was.
RunTotals run_inputs(Workspace& workspace, LoadedProgram& program, const RunFiles& files,
                     Observer& observer);

}  // namespace skep::cli
