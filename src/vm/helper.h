#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "linux/helpers.h"
#include "linux/program_types.h"
#include "vm/map_base.h"
#include "vm/run_state.h"

namespace skep::vm {

class BoundProgram;
class Machine;

// What a helper does with a register. This is what a checked run enforces, and what lets a
// compiler keep the rest of a stack frame in registers.
enum class Role : std::uint8_t {
  kUnused,
  kNumber,
  kContext,
  kMap,
  kKey,       // Reads a key of the map.
  kValue,     // Reads a value of the map.
  kValueOut,  // Writes one.
  kInput,     // Reads as many bytes as the next argument says.
  kOutput,    // Writes as many.
  kCallback,
  kAddress,  // Might be any pointer, which the helper checks itself or hands on.
};

// The state comes last, so that a native call has r1 to r5 where its caller's were.
using HelperFunction = std::uint64_t (*)(std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t,
                                         std::uint64_t, RunState&) noexcept;

enum class Returns : std::uint8_t {
  kNumber,
  kObject,    // A pointer to the start of one, or null.
  kKernel,    // An address in the kernel's memory, or null.
  kAnything,  // The helper sets RunState::result_provenance.
};

// What is true of our implementation, and so is not in the helper's row.
struct HelperTraits {
  std::optional<ContextKind> only_for;
  bool may_fault = false;  // For a reason other than those that the roles rule out.
  std::uint32_t steps = 20;
  bool is_trampoline = false;           // It hands the program's pointers to other programs.
  bool calls_back_with_kernel = false;  // Its callback is passed the kernel's objects.
  bool is_hosts = false;                // Whatever its number, nothing is known of what it does.
};

struct Helper {
  HelperId id{};
  HelperFunction function = nullptr;
  std::array<Role, kArgumentCount> roles{};
  HelperTraits traits;

  // From its row in linux/helper_rows.h, if it has one.
  Returns returns = Returns::kNumber;
  HelperFlags flags = 0;
  MapTypeSet maps;

  std::string_view name;  // If it is a kfunc, which has no number.

  // Set in one program's own copy, which is always entered through call_helper(). Its memory may
  // be the kernel's, and it finds this copy in RunState::calling.
  const BoundProgram* bound = nullptr;

  std::string describe() const { return name.empty() ? name_of(id) : std::string(name); }
  bool changes_packet() const { return (flags & helper_flag::kChangesPktData) != 0; }
  bool accepts(const MapBase& map) const {
    const bool is_read_only = (map.spec().flags & map_flag::kProgramReadOnly) != 0;
    return maps.contains(map.spec().type) &&
           (!is_read_only || (flags & helper_flag::kWritesMap) == 0);
  }
  bool serves(ContextKind context) const { return !traits.only_for || traits.only_for == context; }
  bool takes_callback() const { return std::ranges::find(roles, Role::kCallback) != roles.end(); }
  std::size_t argument_count() const {
    return std::ranges::find(roles, Role::kUnused) - roles.begin();
  }
};

// The helpers that programs may call. The vm has none of its own: ukernel fills this in.
class HelperTable {
 public:
  // XDP and socket buffers may each have their own helper of one number.
  void add(const Helper& helper);

  // Null if there is no such helper for programs with this context.
  const Helper* find(HelperId id, ContextKind context) const;
  const Helper* find_kfunc(std::string_view name) const;
  const std::map<std::string_view, Helper>& kfuncs() const { return kfuncs_; }

 private:
  std::map<std::string_view, Helper> kfuncs_;

  // By number, with those that Linux does not have in the last row.
  std::array<std::vector<Helper>, kHelpers.size() + 1> rows_;
};

// One for each of these, which must be those of the running machine's engine.
std::vector<Helper> adapt_host_helpers(std::span<const HostHelper> helpers);

// How many bytes an argument's role makes the helper touch; 0 for none. `next` is the argument
// after it, and `map` the one before it that is a map.
std::uint32_t bytes_touched(Role role, const MapBase* map, std::uint64_t next);

constexpr bool is_memory(Role role) { return role >= Role::kKey && role <= Role::kOutput; }
constexpr bool is_pointer(Role role) { return is_memory(role) || role == Role::kAddress; }
constexpr Access access_of(Role role) {
  return role == Role::kValueOut || role == Role::kOutput ? Access::kWrite : Access::kRead;
}

// Faults unless the arguments fit the helper's roles.
bool check_arguments(Machine& machine, const Helper& helper, const Arguments& arguments) noexcept;

// Checks the arguments first, if the run is checked. Afterwards, look at `faulted` and
// `result_provenance`.
std::uint64_t call_helper(Machine& machine, const Helper& helper,
                          const Arguments& arguments) noexcept;

// For `callx`, whose helper is only known when it runs.
std::uint64_t call_helper_by_number(Machine& machine, std::uint64_t number,
                                    const Arguments& arguments) noexcept;

// The old instructions that load from a socket buffer in network order. The result is negative
// if the bytes are not there, and the function that asked must then return 0.
std::int64_t load_from_packet(RunState& state, std::int32_t offset, std::uint32_t bytes) noexcept;

}  // namespace skep::vm
