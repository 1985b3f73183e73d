#pragma once

#include <memory>
#include <string>

#include "engine/engine.h"
#include "sys/kernel_verdict.h"

namespace skep {

struct KernelOptions {
  // Where the maps that ask to be pinned by name are kept. If this is empty, none is pinned.
  std::string pin_folder;

  // False if the caller gives perf event arrays their buffers, and never drains a map.
  bool reads_events = true;

  // In place of Linux. It must outlive the engine, and is given no pins and no perf buffers.
  BpfKernel* kernel = nullptr;

  // A BPF file system whose token grants what the process's capabilities do not. If this is empty,
  // /sys/fs/bpf is used, should it delegate anything.
  std::string token_folder;

  // Hears the verifier's log just before load() refuses a program.
  std::function<void(std::string log)> on_rejection;
};

// A kernel that is reached only through bpf(2), which is by default the running one.
class KernelEngine : public Engine {
 public:
  // As create_map(), for one that other code made. It takes its name and types from `like`, where
  // those fit, and has a descriptor of its own.
  virtual Map& open_map(const MapSpec& like, int fd) = 0;

  // As load(), but it keeps no program, and the kernel's refusal is a value.
  virtual sys::KernelVerdict verify(const Program& program, std::span<Map* const> maps) = 0;

  // A single call of bpf(2), whose answer is passed on as it came.
  virtual sys::LoadAttempt attempt(const Program& program, std::span<Map* const> maps,
                                   sys::LogRequest request) = 0;
};

std::unique_ptr<KernelEngine> make_kernel_engine(EngineOptions options = {},
                                                 KernelOptions kernel = {});

}  // namespace skep
