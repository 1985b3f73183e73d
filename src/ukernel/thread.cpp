#include "ukernel/thread.h"

#include <fmt/core.h>

#include <utility>

#include "base/host.h"
#include "ukernel/hooks/tracer.h"
#include "ukernel/maps/event_maps.h"
#include "ukernel/spin_lock.h"

namespace skep::ukernel {

Thread::Thread(const Shared& shared, ProgramType type, RunnerOptions options)
    : Machine(shared.registry, shared.options, shared.backend->executor(), type, options.cpu),
      read_user(std::move(options.read_user)),
      shared_(shared),
      world_(*shared.world),
      print_(std::move(options.print)) {
  random_state = clock_ns() ^ address_of(this);
}

Thread::~Thread() = default;

Tracer& Thread::tracer() {
  if (tracer_ == nullptr)
    tracer_ =
        std::make_unique<Tracer>(*this, RunnerOptions{static_cast<std::uint32_t>(cpu), print_});
  return *tracer_;
}

std::uint64_t Thread::call_on_element(const vm::Routine& callback, const vm::MapBase& map,
                                      ByteView key, std::uint64_t value,
                                      vm::Address data) noexcept {
  if (key.size() > kFrameBytes) {
    fault(fmt::format("a callback cannot be given a key of more than {} bytes", kFrameBytes));
    return 0;
  }
  // A frame is set aside for the key.
  const std::uint64_t caller_frame = frame;
  frame -= vm::kFrameStride;
  std::ranges::copy(key, pointer_to(frame - kFrameBytes));
  const std::uint64_t result =
      call(callback, {map.reference(), frame - kFrameBytes, value, data.value},
           {vm::kNoProvenance, frame, value, data.provenance});
  frame = caller_frame;
  return result;
}

void Thread::throw_exception(std::uint64_t cookie, const vm::Routine* callback) noexcept {
  exception_.emplace(cookie, callback);
  holds_resources = true;
  fault("an exception's callback throws");
}

void Thread::record(std::string_view name, std::int64_t number, std::string text) noexcept {
  has_acted = true;
  constexpr std::size_t kMostEffects = 1024;
  if (effects.size() < kMostEffects) effects.push_back({name, number, std::move(text)});
}

std::uint64_t Thread::release_resources(std::uint64_t result) noexcept {
  if (exception_) {
    take_fault();
    begin_run();
    const auto [cookie, callback] = *exception_;
    result = callback == nullptr ? cookie : call(*callback, {cookie}, {});
    exception_.reset();
  }
  holds_resources = false;
  stack_objects_.clear();
  if (held_lock != nullptr) {
    release_spin_lock(*std::exchange(held_lock, nullptr));
    fault("the program exited while it held a spin lock");
  }
  for (const auto& [ring, record] : reservations) {
    static_cast<RingBuffer*>(ring)->commit(pointer_to(record.begin), true);
    fault("the program exited without submitting or discarding a ring buffer record");
  }
  reservations.clear();
  return result;
}

void Thread::print(std::string_view line) const noexcept {
  if (print_) print_(line);
}

std::uint32_t Thread::random() noexcept {
  const bool is_shared = world().is_simulated;
  if (is_shared) random_state = world().random_state.load(std::memory_order_relaxed);
  random_state = random_state * vm::kRandomFactor + vm::kRandomIncrement;
  if (is_shared) world().random_state.store(random_state, std::memory_order_relaxed);
  return random_state >> 32;
}

}  // namespace skep::ukernel
