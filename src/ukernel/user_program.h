#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ukernel/hooks/trampoline.h"
#include "ukernel/objects.h"
#include "ukernel/shared.h"

namespace skep::ukernel {

// A program on one of our own engines. It holds its maps, and the program that it was loaded for.
class UserProgram final : public LoadedProgram, public std::enable_shared_from_this<UserProgram> {
 public:
  UserProgram(Shared& shared, Program given, std::span<Map* const> maps, TracedFunction traced);

  // Apart from construction, since a failure leaves the registry pointing into this.
  void translate(std::uint32_t id);

  // As in the registry, for all of its functions.
  void revoke();
  void unregister();

  const vm::Routine& entry() const { return *entry_; }
  UserProgram* target() const { return target_.get(); }
  std::size_t target_function() const { return target_function_; }

  // Makes it hold one more map, which its code does not name.
  void bind(std::shared_ptr<UserMap> map);
  std::vector<std::uint32_t> list_map_ids() const;

  // As Translation::machine_code.
  std::vector<ByteView> machine_code();

  std::uint32_t handle() const override { return id(); }
  std::uint32_t id() const override { return id_; }
  std::unique_ptr<Runner> make_runner(RunnerOptions options) override;
  std::unique_ptr<Link> attach(const AttachPoint& point) override;
  std::vector<MachineLine> list_code() override;

  std::atomic<std::uint32_t> array_slots = 0;  // How many slots of program arrays it is in.

  // Only bpf(2) asks about these.
  LoadRecord record;
  std::atomic<bool> was_linked = false;
  std::atomic<std::uint64_t> run_count = 0;
  std::atomic<std::uint64_t> run_time_ns = 0;

 private:
  class Attachment;
  using Detours = std::map<std::size_t, std::uint32_t>;

  // The code for one choice of traced functions. It is kept, since a thread may be running it.
  struct Version {
    Program program;
    std::unique_ptr<vm::BoundProgram> bound;
    std::unique_ptr<vm::Translation> translation;
  };

  struct TracePoint {
    std::unique_ptr<Trampoline> trampoline;
    std::uint32_t id = 0;
  };

  ProgramType type_run_as() const;
  Version& version_for(const Detours& detours);
  Trampoline& trampoline_of(std::size_t function);
  Hooks with_this_added(Hooks hooks);
  void set_hooks(std::size_t function, const Hooks& hooks);
  template <typename Visit>
  void for_each_routine(Visit visit);

  Shared& shared_;
  std::uint32_t id_ = 0;
  std::vector<Map*> maps_;
  std::vector<std::shared_ptr<UserMap>> held_maps_;
  std::shared_ptr<UserProgram> target_;
  std::size_t target_function_;
  std::map<Detours, Version> versions_;
  std::map<std::size_t, TracePoint> trace_points_;  // By function.
  vm::Routine* entry_ = nullptr;  // The first version's, which leads to whichever is current.
};

}  // namespace skep::ukernel
