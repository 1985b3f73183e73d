#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "profiler/binary.h"
#include "profiler/process/memory.h"
#include "profiler/profile.h"
#include "profiler/unwind/trace.h"

namespace skep::profiler {

struct FilePlace {
  std::string path;
  std::uint64_t offset = 0;
};

// A language's runtime in one process. Any of this may fail on what the process holds.
class Runtime : Pinned {
 public:
  virtual ~Runtime() = default;

  // Fills in what its walkers need. It fails, and is asked again, while the runtime is starting.
  virtual void describe(bpf::process& process) = 0;

  // For a frame of its own. Innermost first; empty for one that is not to be shown.
  virtual std::vector<Line> symbolize(const TraceFrame& /*frame*/) { return {}; }

  // For a frame of its own that was left by its frame pointer, since its walker was not at hand.
  // Empty unless that walker would have done the same.
  virtual std::vector<Line> symbolize_unwalked(std::uint64_t /*address*/) { return {}; }

  // For a frame that was walked as native code, but is in a file that is not ELF.
  virtual std::optional<Line> symbolize_foreign(const FilePlace& /*place*/) { return std::nullopt; }

  // Whether this address of the runtime's file is in a dispatcher: the interpreter's eval loop,
  // which runs heap frames.
  virtual bool is_dispatcher(std::uint64_t /*address*/) const { return false; }
};

// Where a runtime's file is in a process.
struct RuntimeHome {
  std::uint64_t bias;
  Memory& memory;
  const int& task;                                                    // A living thread, for /proc.
  std::function<FilePlace(std::uint64_t address)> find_foreign_code;  // In a file that is not ELF.
};

using RuntimeMaker = std::function<std::unique_ptr<Runtime>(const RuntimeHome&)>;

struct Language {
  std::string_view name;

  // Empty for a file that is not this runtime. It fails, naming the version, for one that we
  // cannot read.
  RuntimeMaker (*recognise)(const Binary& binary);

  // Programs of bpf/: for frames that it keeps apart, and for those among the native ones. An
  // interpreter's stack walker is used only in a process that has generated code.
  std::string_view heap_walker;
  std::string_view stack_walker;
  bool stack_walker_reads_heap = false;  // So a copy of the stack will not do.
  bool needs_thread_pointer = false;

  // Whether a function of the runtime's file only serves to call the language's own.
  bool (*is_dispatch)(std::string_view function) = nullptr;

  // Its methods in C have heap frames too, so the native frames between those add nothing.
  bool names_builtins = false;

  // Part of the file name of a library that runs the language's frames on top of others' stacks.
  std::string_view stack_switcher;

  // How its library's file name starts, if that is large. Other large ones wait to be sampled.
  std::string_view large_library;

  // Its frames are all native ones, so a stack is whole even if the runtime cannot be read.
  bool is_compiled_ahead = false;
};

std::span<const Language* const> all_languages();

bool is_large_runtime_library(std::string_view path);

template <Plain Facts>
void set_facts(bpf::process& process, const Facts& facts) {
  static_assert(sizeof facts <= sizeof process.facts);
  write_unaligned(process.facts, facts);
}

}  // namespace skep::profiler
