#include "ukernel/user_engine.h"

#include <utility>

#include "ukernel/helpers/table.h"
#include "ukernel/maps/make_map.h"
#include "ukernel/maps/value_pool.h"
#include "ukernel/memory_budget.h"
#include "ukernel/user_program.h"
#include "ukernel/world/world.h"
#include "vm/interp/interpreter.h"
#include "vm/jit/jit.h"

namespace skep::ukernel {
namespace {

// Generous estimates, for the budget. Translating a program takes far more than keeping it.
constexpr std::uint64_t kBytesPerMap = 1024;
constexpr std::uint64_t kBytesPerProgram = 16 << 10;
constexpr std::uint64_t kKeptBytesPerSlot = 128;
constexpr std::uint64_t kTranslationBytesPerSlot = 2048;

class UserEngine final : public Engine {
 public:
  UserEngine(std::unique_ptr<vm::Backend> backend, EngineOptions options)
      : budget_(options.max_memory_bytes),
        world_(shared_, options.is_simulated,
               std::min<std::uint64_t>(limits::kKernelMemoryBytes, options.max_memory_bytes / 16)) {
    shared_.world = &world_;
    shared_.registry.kernel = &world_.memory;
    shared_.registry.place_ksym = std::bind_front(&Symbols::place, &world_.symbols);
    shared_.backend = std::move(backend);
    shared_.options = std::move(options);
    shared_.registry.helpers = &helper_table();
    shared_.registry.host_helpers = vm::adapt_host_helpers(shared_.options.helpers);
  }

  World* world() override { return &world_; }

  Map& create_map(const MapSpec& spec) override {
    const std::scoped_lock lock(shared_.mutex);
    // A new map has addresses, but no pages yet.
    std::unique_ptr<UserMap> made = make_map(spec, shared_);
    if (made->pool() != nullptr) made->pool()->leave_orphans_to(world_.orphans);
    budget_.spend(kBytesPerMap + made->most_bytes());
    UserMap& map = *maps_.emplace_back(std::move(made));
    shared_.registry.add_map(map);
    return map;
  }

  LoadedProgram& load(Program program, std::span<Map* const> maps, TracedFunction traced) override {
    const std::scoped_lock lock(shared_.mutex);
    budget_.require(kBytesPerProgram + program.code.size() * kTranslationBytesPerSlot);
    budget_.spend(kBytesPerProgram + program.code.size() * kKeptBytesPerSlot);
    UserProgram& loaded = *programs_.emplace_back(
        std::make_unique<UserProgram>(shared_, std::move(program), maps, traced));
    loaded.translate();
    return loaded;
  }

 private:
  MemoryBudget budget_;
  Shared shared_;
  World world_;
  std::vector<std::unique_ptr<UserMap>> maps_;
  std::vector<std::unique_ptr<UserProgram>> programs_;
};

}  // namespace

std::unique_ptr<Engine> make_user_engine(std::unique_ptr<vm::Backend> backend,
                                         EngineOptions options) {
  return std::make_unique<UserEngine>(std::move(backend), std::move(options));
}

std::unique_ptr<Engine> make_interpreter_engine(EngineOptions options) {
  if (options.on_step) options.checked = true;
  auto backend = vm::make_interpreter(options);
  return make_user_engine(std::move(backend), std::move(options));
}

std::unique_ptr<Engine> make_jit_engine(EngineOptions options) {
  auto backend = jit::make_jit(options);
  return make_user_engine(std::move(backend), std::move(options));
}

}  // namespace skep::ukernel
