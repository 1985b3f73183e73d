#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "vm/backend.h"
#include "vm/interp/interpreter.h"
#include "vm/jit/gates.h"

namespace skep::jit {

// What the tiered programs of one engine share.
struct Tiers {
  explicit Tiers(const EngineOptions& given);

  const EngineOptions& options;
  Gates gates;
  std::mutex compiling;  // One at a time, as in loading, since the memory budget assumes that.
};

// A program that is interpreted until it has done `steps` of work, and is then compiled.
class TieredProgram final : public vm::Translation, vm::NextTier {
 public:
  TieredProgram(Tiers& tiers, const vm::BoundProgram& bound, std::int64_t steps);
  ~TieredProgram() override;

  void install(std::size_t function, vm::Routine& routine) override;
  std::vector<ByteView> machine_code() override;

  // Where every Gate leads.
  static std::uint64_t enter(vm::RunState& state, const void* gate,
                             const vm::Arguments& arguments) noexcept;

 private:
  std::uint64_t run(vm::Machine& machine, std::size_t function,
                    const vm::Arguments& arguments) noexcept;
  std::optional<std::uint64_t> resume(vm::Machine& machine,
                                      const vm::Pause& pause) noexcept override;
  void promote();
  void try_to_compile(vm::Machine& machine, const std::function<void()>& compile) noexcept;

  Tiers& tiers_;
  const vm::BoundProgram& bound_;
  vm::Steps steps_;
  std::vector<Gate*> gates_;
  std::atomic<std::int64_t> work_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_compiled_ = false;

  std::mutex mutex_;  // Held to change these two.
  std::unique_ptr<vm::Translation> compiled_;
  std::map<vm::Routine*, std::size_t> installed_;  // Those that were given a gate, and whose.
};

}  // namespace skep::jit
