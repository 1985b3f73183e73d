#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "link/program.h"
#include "vm/helper.h"
#include "vm/map_base.h"
#include "vm/registry.h"

namespace skep::vm {

// A program that our engines can run, and the live things that its instructions name. Making one
// refuses whatever a backend could not translate, so backends need not look for it.
class BoundProgram : Pinned {
 public:
  BoundProgram(const Program& program, std::span<Map* const> maps, Registry& registry,
               bool is_replacement);

  // Whether its entry point stands in for a function, and so is passed arguments.
  bool is_replacement() const { return routines_.front().type == ProgramType::kExt; }

  const Program& program() const { return program_; }
  const Registry& registry() const { return registry_; }
  ContextKind context() const { return info(program_.kind.type).context; }
  Site site_of(std::size_t slot) const { return first_site_ + slot; }

  // By function. The first is the program's entry point.
  Routine& routine(std::size_t function) { return routines_[function]; }
  const Routine& routine(std::size_t function) const { return routines_[function]; }

  // The function that a local call, or a load of a function's address, names.
  std::size_t callee_at(std::size_t slot) const {
    return program_.function_at(program_.code[slot].target(slot));
  }

  // Whether a pointer may lead to a function, besides the one to the entry point.
  bool is_callback(std::size_t function) const { return is_callback_[function]; }

  // Of a call of a helper or a kfunc. If it `is_far`, its memory may be the kernel's.
  const Helper& helper_at(std::size_t slot, bool is_far = false) const;
  bool calls_runtime_at(std::size_t slot) const {
    return program_.code[slot].opcode == kCallOpcode &&
           !program_.code[slot].is_call(CallKind::kSubprogram);
  }

  // Whether it may come to hold a pointer to the kernel's memory, or to an arena.
  bool meets_kernel() const { return meets_kernel_; }
  bool loads_kptrs() const;
  const Helper& far_access() const { return far_access_; }
  MapBase* arena() const { return arena_; }

  MapBase& map_at(std::size_t slot) const { return *maps_[program_.code[slot].imm]; }

  // What a wide load puts in its register.
  std::uint64_t wide_value_at(std::size_t slot) const;

 private:
  void check_function(const Subprogram& function) const;
  std::optional<Message> find_obstacle(std::size_t slot) const;
  void check_helpers() const;
  void find_callbacks();
  void bind_ksyms();
  bool brings_kernel_pointer(std::size_t slot) const;
  void bind_far_helpers();

  const Program& program_;
  const Registry& registry_;
  std::vector<MapBase*> maps_;
  std::deque<Routine> routines_;
  std::vector<bool> is_callback_;
  Site first_site_ = 0;

  bool meets_kernel_ = false;
  MapBase* arena_ = nullptr;
  Helper far_access_;
  std::map<HelperId, Helper> far_helpers_;
  std::vector<Helper> kfuncs_;  // By ksym, as are the addresses.
  std::vector<std::uint64_t> ksym_addresses_;
};

}  // namespace skep::vm
