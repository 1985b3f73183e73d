#include "ukernel/user_engine.h"

#include <utility>

#include "ukernel/helpers/table.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/objects.h"
#include "ukernel/syscalls/syscalls.h"
#include "ukernel/user_program.h"
#include "ukernel/world/world.h"
#include "vm/interp/interpreter.h"
#include "vm/jit/jit.h"

namespace skep::ukernel {
namespace {

class UserEngine final : public Engine {
 public:
  UserEngine(std::unique_ptr<vm::Backend> backend, EngineOptions options)
      : shared_{std::move(backend), std::move(options)},
        world_(shared_, shared_.options.is_simulated,
               std::min<std::uint64_t>(limits::kKernelMemoryBytes,
                                       shared_.options.max_memory_bytes / 16)) {
    shared_.world = &world_;
    shared_.syscalls = &syscalls_;
    shared_.registry.kernel = &world_.memory;
    shared_.registry.place_ksym = std::bind_front(&Symbols::place, &world_.symbols);
    shared_.registry.require_room_to_translate =
        std::bind_front(require_room_to_translate, std::cref(shared_));
    shared_.registry.helpers = &helper_table();
    shared_.registry.host_helpers = vm::adapt_host_helpers(shared_.options.helpers);
  }

  // The world may hold maps and programs too, and must still be there when those are freed.
  ~UserEngine() override {
    open_.clear();
    syscalls_.close_all();
    world_.reset();
    shared_.registry.rcu().collect();
  }

  World* world() override { return &world_; }

  Map& create_map(const MapSpec& spec) override {
    return keep_open<Map>(hold_for_user(shared_, ukernel::create_map(shared_, spec)));
  }

  LoadedProgram& load(Program program, std::span<Map* const> maps, TracedFunction traced) override {
    return keep_open<LoadedProgram>(
        hold_for_user(shared_, load_program(shared_, std::move(program), maps, traced)));
  }

  void close(Map& map) override { let_go(&map); }
  void close(LoadedProgram& program) override { let_go(&program); }

  BpfKernel& kernel() override { return syscalls_; }

 private:
  template <typename T>
  T& keep_open(const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(open_mutex_);
    open_[object.get()] = object;
    return *object;
  }

  void let_go(const void* object) {
    std::unique_lock lock(open_mutex_);
    const auto last_use = open_.extract(object);
    lock.unlock();
  }

  Shared shared_;
  World world_;
  Syscalls syscalls_{shared_};
  std::mutex open_mutex_;
  std::map<const void*, std::shared_ptr<void>> open_;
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
