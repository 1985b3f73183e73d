#include "vm/machine.h"

#include <fmt/core.h>

#include <utility>

namespace skep::vm {
namespace {

constexpr std::uint64_t kStackFrames = kStackBytes / kFrameStride;

}  // namespace

Machine::Machine(const Registry& registry, const EngineOptions& engine, Executor executor,
                 ProgramType type, std::uint32_t on_cpu)
    : registry_(registry),
      engine_(engine),
      executor_(executor),
      type_(type),
      context_kind_(info(type).context),
      checked_(engine.checked),
      max_steps_(engine.max_steps),
      stack_memory_(Mapping::zeroed(2 * kStackBytes + kFrameStride)),
      stack_{.begin = address_of(stack_memory_.data()),
             .stride = kFrameStride,
             .piece_bytes = kFrameBytes,
             .count = kStackFrames},
      top_frame_(stack_.begin + (kStackFrames - 1) * kFrameStride + kFrameBytes),
      context_memory_(Mapping::zeroed(limits::kContextBytes)) {
  stack_begin = stack_.begin;
  lowest_frame = top_frame_ - std::uint64_t{kMaxFrames - 1} * kFrameStride;
  context = entry_arguments_[0] = address_of(context_memory_.data());
  cpu = on_cpu;
  if (has_packet(context_kind_)) packet.provenance = kFromPacket;
}

std::uint64_t Machine::call(const Routine& routine, const Arguments& arguments,
                            const Provenances& provenances) noexcept {
  const std::uint64_t caller_frame = frame;
  const Site caller_site = site;
  if (frame - kFrameStride < lowest_frame) {
    fault_too_deep();
    return 0;
  }
  frame -= kFrameStride;
  argument_provenances = provenances;
  const std::uint64_t result = go_on_in(routine.code.load(std::memory_order_acquire), arguments);
  frame = caller_frame;
  site = caller_site;
  return result;
}

std::uint64_t Machine::go_on_in(const void* code, const Arguments& arguments) noexcept {
  const std::uint64_t caller_unwind_stack = unwind_stack;
  const std::uint64_t result = executor_(*this, code, arguments);
  unwind_stack = caller_unwind_stack;
  return result;
}

void Machine::fault(std::string_view cause) noexcept { fault_with_remedy(cause); }

void Machine::fault_with_remedy(const Message& cause) noexcept {
  if (!std::exchange(faulted, true)) fault_message_ = registry_.annotate(site, cause);
}

void Machine::adopt(Fault fault) noexcept {
  if (!std::exchange(faulted, true)) fault_message_ = std::move(fault.message);
}

void Machine::fault_endless() noexcept {
  fault_with_remedy(
      fmt::format("still running after {} steps; is this an endless loop?", max_steps_) +
      Message(Remedy::kRaiseMaxSteps));
}

void Machine::fault_too_deep() noexcept {
  fault(fmt::format("calls nest more than {} deep; is this an endless recursion?", kMaxFrames));
}

void Machine::fault_misaligned(std::uint32_t bytes) noexcept {
  fault(fmt::format("an atomic access of {0} bytes must be aligned to {0} bytes", bytes));
}

std::optional<Fault> Machine::take_fault() {
  if (!std::exchange(faulted, false)) return std::nullopt;
  return Fault{std::move(fault_message_)};
}

}  // namespace skep::vm
