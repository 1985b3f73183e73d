#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "linux/kernel_description.h"
#include "linux/sections.h"

// What the running kernel is, and what it lets this process do.
namespace skep::sys {

#ifdef __aarch64__
inline constexpr Architecture kRunningArchitecture = Architecture::kArm64;
#else
inline constexpr Architecture kRunningArchitecture = Architecture::kX86;
#endif

// The stable release that it was built from.
KernelVersion running_version();

// As `uname -r`.
std::string running_release();

// The stock kernel of that version, or an estimate where the vendor is known to depart from that.
const KernelDescription& running_kernel();

// For a feature that no build leaves out. Reading the descriptions would take as long as loading a
// small object, so this does that only where a backport could matter.
bool has_old_feature(Feature feature);

// "this kernel is 5.10.262, and NAME came in 5.16", if the kernel lacks it.
std::optional<std::string> explain_age(std::string_view name, Facility facility);

// Likewise, if it is too old for the section's attach type or flags.
std::optional<std::string> explain_missing_kind(const ProgramKind& kind);

enum class Capability : std::uint8_t { kNetAdmin = 12, kSysAdmin = 21, kPerfmon = 38, kBpf = 39 };

// Other than the first, outside which a process's capabilities do not count for bpf(2).
bool is_in_user_namespace();

// Why the kernel said EPERM or EACCES: the capabilities that we lack, or else the likely policy.
std::string explain_denial(std::initializer_list<Capability> needed);
std::string explain_denial(ProgramType type);

// Fails if a result of bpf(2) says that descriptors ran out, which is no fault of its request.
void check_descriptors(int status);

// Kernels before 5.11 count maps and programs against the limit on locked memory.
void allow_locked_memory();

// Where tracefs is mounted, if it is.
std::optional<std::string> find_tracefs();

}  // namespace skep::sys
