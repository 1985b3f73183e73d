#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "linux/program_types.h"

namespace skep {

// How a program is attached to the kernel.
enum class Hook : std::uint8_t {
  kNone,
  kXdp,
  kTc,
  kSocket,
  kCgroup,
  kPerfEvent,
  kTracepoint,
  kRawTracepoint,
  kTrampoline,  // To the function or tracepoint that it was loaded for.
  kKprobe,
  kKretprobe,
  kKsyscall,
  kKretsyscall,
  kUprobe,
  kUretprobe,
  kKprobeMulti,  // Sessions too.
  kKretprobeMulti,
  kUprobeMulti,
  kUretprobeMulti,
  kTracingMulti,
  kUsdt,
  kIterator,
  kStructOps,  // With the others that a variable names.
  kNetkit,
  kNetfilter,
  kNamespace,  // To a network namespace.
  kReuseport,
  kSocketMap,
  kMapEntry,  // Of a device map or a CPU map.
  kInfrared,
};

// What a section's name says about the programs in it.
struct ProgramKind {
  ProgramType type{};
  AttachType attach_type{};
  std::uint32_t flags = 0;
  Hook hook = Hook::kNone;
  std::string target;  // What follows the prefix: "do_exit" in "kprobe/do_exit".

  bool operator==(const ProgramKind&) const = default;
};

// A leading "?", which marks a program as optional, is ignored.
std::optional<ProgramKind> classify_section(std::string_view name);

}  // namespace skep
