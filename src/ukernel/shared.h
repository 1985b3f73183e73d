#pragma once

#include <memory>
#include <mutex>

#include "engine/engine.h"
#include "ukernel/memory_budget.h"
#include "ukernel/object_table.h"
#include "vm/backend.h"
#include "vm/registry.h"

namespace skep::ukernel {

class Syscalls;
class Trampoline;
class UserMap;
class UserProgram;
class World;

// What an engine shares with its programs and their runners.
struct Shared {
  std::unique_ptr<vm::Backend> backend;
  EngineOptions options;
  MemoryBudget budget{options.max_memory_bytes};
  ObjectTable<UserMap> maps;
  ObjectTable<UserProgram> programs;
  Syscalls* syscalls = nullptr;
  vm::Registry registry;
  vm::IdTable<const Trampoline> trampolines;
  World* world = nullptr;
  std::mutex mutex;  // Held to load, attach and detach.
};

}  // namespace skep::ukernel
