#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/mapping.h"
#include "engine/engine.h"
#include "linux/contexts.h"
#include "linux/helpers.h"
#include "vm/packet_buffer.h"
#include "vm/region.h"
#include "vm/registry.h"
#include "vm/run_state.h"

namespace skep::vm {

// A ring buffer's record that the program has reserved, and not yet given back.
struct Reservation {
  MapBase* ring;
  Window record;
};

// Everything that one thread's program can reach: its stack, context and packet, and the maps.
class Machine : public RunState, Pinned {
 public:
  Machine(const Registry& registry, const EngineOptions& engine, Executor executor,
          ProgramType type, std::uint32_t on_cpu);

  const Registry& registry() const { return registry_; }
  const EngineOptions& engine() const { return engine_; }
  ProgramType type() const { return type_; }
  ContextKind context_kind() const { return context_kind_; }
  bool checked() const { return checked_; }

  PacketBuffer& buffer() { return buffer_; }
  MutableByteView context_bytes() const { return {context_memory_.data(), context_size}; }
  void resize_context(std::size_t bytes) {
    if (bytes < context_size) recent = {};
    context_size = bytes;
  }
  SkbContext& skb() const { return *context_memory_.data<SkbContext>(); }
  XdpContext& xdp() const { return *context_memory_.data<XdpContext>(); }

  // Tells the context and the checks where the packet is now.
  void publish_packet() noexcept {
    buffer_.note_growth();
    if (context_kind_ == ContextKind::kXdp) {
      publish_packet_in(xdp());
    } else {
      publish_packet_in(skb());
    }
  }
  template <typename Context>
  void publish_packet_in(Context& fields) noexcept {
    const std::uint64_t meta = buffer_.meta;
    const std::uint64_t data = buffer_.data;
    const std::uint64_t end = buffer_.end;
    packet_size = buffer_.size();
    fields.data_meta = packet.begin = meta;
    fields.data = packet_data = data;
    fields.data_end = packet.end = end;
    if constexpr (std::is_same_v<Context, SkbContext>) fields.len = packet_size;
  }

  const Arguments& entry_arguments() const { return entry_arguments_; }
  void set_bare_context_bytes(std::uint64_t bytes) {
    entry_arguments_[1] = bare_context_bytes = bytes;
  }

  // One run of a program, from its start to its exit or fault. It must be in an Rcu::Section.
  void begin_run() noexcept {
    if (registry_.count_revocations() != known_revocations_) [[unlikely]]
      forget_revoked_memory();
    begin_next_run();
  }

  // The same, for one that follows another in that section.
  void begin_next_run() noexcept {
    frame = top_frame_;
    steps_left = max_steps_;
    tail_calls_left = kMaxTailCalls;
    loop_rounds_left = kMaxLoopRounds;
  }
  std::uint64_t enter(const Routine& entry) noexcept {
    return executor_(*this, entry.code.load(std::memory_order_acquire), entry_arguments());
  }

  // Runs a routine in the next frame, on behalf of a helper. Afterwards, check `faulted`.
  std::uint64_t call(const Routine& routine, const Arguments& arguments,
                     const Provenances& provenances) noexcept;

  // Runs a routine's code in the current frame, from code that is running there already.
  std::uint64_t go_on_in(const void* code, const Arguments& arguments) noexcept;

  // The part of a pointer's object that holds all of an access, if the access is allowed.
  std::optional<Window> find_own_window(Address address, std::uint32_t bytes,
                                        Access access) noexcept;

  // For probes, which take a plain number too, and then reach whichever object it lies in.
  std::optional<Window> find_window(Address address, std::uint32_t bytes, Access access) noexcept;
  std::optional<Window> find_window(std::uint64_t address, std::uint32_t bytes,
                                    Access access) noexcept {
    return find_window(Address{address}, bytes, access);
  }

  // As find_own_window(), but faults if there is none. `reusable` is then a window that stays
  // valid, and is left alone if there is no such window.
  bool check_access(Address address, std::uint32_t bytes, Access access,
                    Window* reusable = nullptr) noexcept;

  // Most often a pointer is to a value of the map that the last one was, and that takes little work
  // to find. The window is empty if it is not.
  Window value_in_last_map(Provenance provenance, Access access) const {
    const Region& map = last_region_;
    if (!map.spans(provenance) || !map.spans(provenance + map.piece_bytes - 1) ||
        !map.allows(access))
      return {};
    return {provenance, provenance + map.piece_bytes, provenance};
  }

  // As above, but first tries the packet, and where this site's last access went.
  bool check_at_site(Address address, std::uint32_t bytes, Access access) noexcept {
    Window& last = recent[static_cast<std::size_t>(access)][site % kRecentWindows];
    return last.admits(address, bytes) || packet.admits(address, bytes) ||
           check_access(address, bytes, access, &last);
  }

  // These two also know the kernel's memory. The first gives the rest of the object that an address
  // lies in, if there is one. The second gives null, after a fault, unless it holds these bytes.
  MutableByteView probe(Address address, Access access = Access::kRead) noexcept;
  std::uint8_t* reach(Address address, std::uint32_t bytes, Access access) noexcept;

  // Notes a pointer that is stored at `place`; and finds the provenance of what is loaded there.
  void remember(std::uint64_t place, Address pointer) noexcept;
  Provenance recall(std::uint64_t place, std::uint64_t value) const noexcept;

  // The same, where `place` is known to be in the stack.
  bool is_in_stack(std::uint64_t place) const { return place - stack_begin < kStackBytes; }
  static void remember_in_stack(std::uint64_t place, Address pointer) {
    shadow_of(place, kShadowValue) = pointer.value;
    shadow_of(place, kShadowProvenance) = pointer.provenance;
  }
  static Provenance recall_in_stack(std::uint64_t place, std::uint64_t value) {
    return shadow_of(place, kShadowValue) == value ? shadow_of(place, kShadowProvenance)
                                                   : kNoProvenance;
  }

  // Absent for a number that points to nothing of the program's.
  std::optional<Place> locate(std::uint64_t address);

  // False, after a fault, once the run has done too much.
  bool charge(std::int64_t steps) noexcept {
    if (checked_) steps_left -= steps;
    if (steps_left < 0) fault_endless();
    return !faulted;
  }

  // Each ends the run, at `site`. Only the first fault is kept.
  void fault(std::string_view cause) noexcept;
  void fault_with_remedy(const Message& cause) noexcept;
  void fault_endless() noexcept;
  void fault_too_deep() noexcept;
  void fault_misaligned(std::uint32_t bytes) noexcept;
  void adopt(Fault fault) noexcept;
  std::optional<Fault> take_fault();

  // For a tracing program: lets it read `shown`, and all that the traced program can.
  void share_memory_of(Machine& traced, Window shown) {
    traced_ = &traced;
    shown_ = shown;
  }

  // The machine that a runner entered. It is this one, unless this is a tracer's.
  Machine& outermost() { return traced_ == nullptr ? *this : traced_->outermost(); }

  // Of that machine: whether a program is compiled as soon as a run enters it, and how long its
  // runs have waited for the compiler in all.
  bool wants_compiled_code = false;
  std::uint64_t compiling_ns = 0;

  std::vector<Reservation> reservations;

 private:
  static std::uint64_t& shadow_of(std::uint64_t place, std::int32_t part) {
    return *pointer_to<std::uint64_t>((place & ~std::uint64_t{7}) + part);
  }

  void forget_revoked_memory() noexcept;
  const Region* find_region(std::uint64_t address);
  const Reservation* find_reservation(Provenance provenance) const;
  Provenance provenance_at(std::uint64_t address);
  std::optional<Window> find_context_window(std::uint64_t address, Access access) const;
  std::string explain_bad_access(Address address, std::uint32_t bytes, Access access);

  const Registry& registry_;
  const EngineOptions& engine_;
  Executor executor_;
  ProgramType type_;
  ContextKind context_kind_;
  bool checked_;
  std::int64_t max_steps_;

  Mapping stack_memory_;
  Region stack_;
  std::uint64_t top_frame_;
  Mapping context_memory_;
  Arguments entry_arguments_{};
  PacketBuffer buffer_;

  std::uint64_t known_revocations_ = registry_.count_revocations();
  std::uint64_t known_changes_ = 0;
  std::vector<Region> regions_;  // A copy of the registry's, by address.
  Region last_region_;
  std::unordered_map<std::uint64_t, Address> stored_pointers_;  // By place, outside the stack.
  Message fault_message_;
  Machine* traced_ = nullptr;
  Window shown_;
};

}  // namespace skep::vm
