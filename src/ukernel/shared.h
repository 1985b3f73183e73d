#pragma once

#include <memory>
#include <mutex>

#include "engine/engine.h"
#include "vm/backend.h"
#include "vm/registry.h"

namespace skep::ukernel {

class Trampoline;
class World;

// What an engine shares with its programs and their runners.
struct Shared {
  std::unique_ptr<vm::Backend> backend;
  EngineOptions options;
  vm::Registry registry;
  vm::IdTable<const Trampoline> trampolines;
  World* world = nullptr;
  std::mutex mutex;  // Held to load, attach and detach.
};

}  // namespace skep::ukernel
