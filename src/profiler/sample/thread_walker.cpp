#include "profiler/sample/thread_walker.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/arch/process_memory.h"
#include "profiler/cursor.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

constexpr std::uint64_t kStackBytes = 256 << 10;

std::uint64_t last_address(const Trace& trace) {
  const std::vector<TraceFrame> frames = trace.frames();
  return frames.empty() ? 0 : frames.back().address;
}

}  // namespace

std::uint64_t find_thread_pointer(int tid, Memory& memory) {
  std::uint64_t list = 0;
  std::size_t bytes = 0;
  if (syscall(SYS_get_robust_list, tid, &list, &bytes) != 0 || list == 0) return 0;
  return find_thread_pointer_near(list, memory);
}

std::optional<std::uint64_t> find_unprepared_code(const Process& process, const Trace& trace) {
  if (trace.header.outcome == bpf::AWAITS_RULES) return last_address(trace);
  if (!trace.has_failed() || process.runtime() != nullptr) return std::nullopt;
  for (const TraceFrame& frame : trace.frames()) {
    const Region* region =
        frame.kind == bpf::NATIVE_FRAME ? process.find_region(frame.address) : nullptr;
    if (region != nullptr && !region->image) return frame.address;
  }
  return std::nullopt;
}

// True if another walk may get further.
bool ThreadWalker::catch_up(Process& process, const Trace& trace) {
  if (const auto address = find_unprepared_code(process, trace)) {
    tracer_.before_slow_work();
    process.prepare(*address);
  }
  if (trace.header.outcome == bpf::UNKNOWN_CODE) {
    process.look_for_missed_code();
  }
  process.publish(process.pid);
  return trace.has_failed() && process.generation() != trace.header.generation;
}

Trace ThreadWalker::walk_copy(Process& process, const bpf::registers& registers, ByteView stack) {
  const std::uint64_t sp = registers.general[bpf::SP];
  StackCopy memory(sp, stack, process.memory());
  process.publish(process.pid);
  while (true) {
    const WalkLimits limits{{sp, sp + std::max<std::size_t>(stack.size(), 1)},
                            process.has_frames_in_heap()};
    Trace trace = unwinder_.walk(process.pid, Event::kOnCpu, registers, memory, limits);
    if (catch_up(process, trace)) continue;
    // A runtime's walker may fail in any way where a copy ends. A whole stack ends with a page.
    if (trace.has_failed() && memory.has_read_end() && limits.stack.end % Memory::kPageBytes != 0)
      trace.header.outcome = bpf::UNREADABLE_STACK;
    return trace;
  }
}

Trace ThreadWalker::walk_stopped(Process& process, Event event, Stop& stop) {
  if (bpf::WALKS_32_BIT_CODE == 0 && !stop.registers.is_64_bit())
    return {{.event = static_cast<std::uint8_t>(event), .outcome = bpf::NOT_64_BIT}};
  const bpf::registers registers = stop.registers.for_walk();
  process.publish(process.pid);
  Trace trace = unwinder_.walk(process.pid, event, registers, process.memory());
  if (trace.header.outcome == bpf::UNKNOWN_CODE && catch_up(process, trace))
    trace = unwinder_.walk(process.pid, event, registers, process.memory());
  if (trace.header.outcome != bpf::AWAITS_RULES) return trace;
  const Bytes stack = process.memory().read_some(registers.general[bpf::SP], kStackBytes);
  stop.resume();
  catch_up(process, trace);
  trace.replace_stack(walk_copy(process, registers, stack));
  return trace;
}

Trace ThreadWalker::walk_in_place(Process& process, const bpf::registers& registers) {
  process.publish(process.pid);
  while (true) {
    const WalkLimits limits{.is_native_only = lacks_heap(process, registers.thread_pointer)};
    Trace trace = unwinder_.walk(process.pid, Event::kOffCpu, registers, process.memory(), limits);
    if (!catch_up(process, trace)) return trace;
  }
}

Trace ThreadWalker::walk_blocked(Process& process, const SystemCall& call,
                                 std::uint64_t thread_pointer) {
  return walk_in_place(process, convert(call, thread_pointer));
}

std::optional<std::uint64_t> ThreadWalker::find_function_start(const Process& process,
                                                               std::uint64_t address) {
  constexpr std::size_t kFilesKept = 16;
  const Region* region = process.find_region(address);
  if (region == nullptr || !region->image) return std::nullopt;
  const std::shared_ptr<const Binary>& binary = region->image->binary;
  if (!functions_.contains(binary)) {
    tracer_.before_slow_work();
    if (functions_.size() == kFilesKept) functions_.clear();
    ignoring_damage([&, &all = functions_[binary]] { all = list_functions(binary->file); });
  }
  const AddressRange* function = find_range(functions_[binary], address - region->bias);
  return function == nullptr ? std::nullopt : std::optional(function->start + region->bias);
}

// The walk has ended in the first function that has a frame pointer. That points just below the
// return address of a call to this very function, which tells it from what else is in the stack.
void ThreadWalker::try_frame_pointers(Process& process, const SystemCall& call,
                                      std::uint64_t thread_pointer, Trace& trace) {
  const std::optional<std::uint64_t> function = find_function_start(process, last_address(trace));
  if (!function) return;
  const Bytes stack = process.memory().read_some(call.sp, kStackBytes);
  bpf::registers registers = convert(call, thread_pointer);
  const std::uint64_t mask = find_code_address_mask();
  for (std::size_t at = 8; at + 8 <= stack.size(); at += 8) {
    const auto word = read_unaligned<std::uint64_t>(&stack[at]) & mask;
    std::uint64_t callee = 0;
    if (process.find_region(word) != nullptr)
      ignoring_damage([&] { callee = find_callee(process.memory(), word); });
    if (callee != *function) continue;
    registers.general[bpf::FP] = call.sp + at - 8;
    Trace further = walk_in_place(process, registers);
    if (further.has_failed()) continue;
    trace = std::move(further);
    return;
  }
}

}  // namespace skep::profiler
