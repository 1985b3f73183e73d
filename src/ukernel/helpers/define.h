#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/thread.h"
#include "vm/helper.h"

// How a C++ function becomes a helper.
//
// It is an ordinary function of a Thread and up to five arguments, and the type of each parameter
// gives its Role: an Input is memory of the next parameter's size, a KeyIn is a key of the map, and
// so on. A checked run enforces the roles before the call, so the body can use its pointers as they
// are. An Address is the exception: the body must check that one itself.
//
// implement() joins the function to its row in linux/helper_rows.h. It does not compile unless the
// parameters fit the row's arguments, and it takes the result's kind, the effects and the types of
// map from the row. A kfunc has no row, so the type of its result gives the kind.
//
// A function that is kInWorld runs with the world's mutex held, and may throw an Error, which
// becomes a fault.
namespace skep::ukernel {

using vm::Access;
using vm::Address;
using vm::Helper;
using vm::HelperTraits;
using vm::PacketBuffer;
using vm::Returns;
using vm::Role;

struct Context {};

// A class other than UserMap lists the types of map that it serves, as `kTypes`.
template <typename Class>
struct MapArg {
  Class* map;
  Class* operator->() const { return map; }
};

using AnyMap = MapArg<UserMap>;

template <Role kRole>
struct Pointer {
  std::uint8_t* bytes;
};

using KeyIn = Pointer<Role::kKey>;
using ValueIn = Pointer<Role::kValue>;
using ValueOut = Pointer<Role::kValueOut>;
using Input = Pointer<Role::kInput>;    // The next parameter must be a 32-bit size.
using Output = Pointer<Role::kOutput>;  // Likewise.

struct Callback {
  const vm::Routine* routine;
};

// An address in the kernel's memory, or any number that a program passed for one.
struct KernelPointer {
  std::uint64_t address = 0;
};

enum class Runs : std::uint8_t { kAlone, kInWorld };
using enum Runs;

// As Machine::reach(), but an unchecked run's own pointers are trusted.
inline std::uint8_t* reach_if_needed(Thread& thread, Address address, std::uint32_t bytes,
                                     Access access) {
  const bool is_trusted = !thread.checked() && !vm::is_kernel_address(address.value);
  if (is_trusted || thread.value_in_last_map(address.provenance, access).admits(address, bytes))
    return pointer_to(address.value);
  return thread.reach(address, bytes, access);
}

// Stores a result through a pointer. False, after a fault, if the program may not write there.
template <Plain T>
bool write_result(Thread& thread, Address place, const T& value) {
  std::uint8_t* target = thread.reach(place, sizeof value, Access::kWrite);
  if (target != nullptr) write_unaligned(target, value);
  return target != nullptr;
}

template <typename T>
struct Parameter;

template <Role kGiven>
struct WithRole {
  static constexpr Role kRole = kGiven;

  // Whether it can stand for any of these types of map.
  static constexpr bool serves(MapTypeSet /*types*/) { return true; }
  static constexpr MapTypeSet kMaps{};
};

template <std::integral T>
struct Parameter<T> : WithRole<Role::kNumber> {
  static T from(Address argument, Thread& /*thread*/) { return static_cast<T>(argument.value); }
};

template <>
struct Parameter<KernelPointer> : WithRole<Role::kNumber> {
  static KernelPointer from(Address argument, Thread& /*thread*/) { return {argument.value}; }
};

template <>
struct Parameter<Context> : WithRole<Role::kContext> {
  static Context from(Address /*argument*/, Thread& /*thread*/) { return {}; }
};

template <typename Class>
struct Parameter<MapArg<Class>> : WithRole<Role::kMap> {
  static constexpr MapTypeSet kMaps = [] {
    if constexpr (std::same_as<Class, UserMap>) {
      return MapTypeSet::all();
    } else {
      return Class::kTypes;
    }
  }();

  static constexpr bool serves(MapTypeSet types) { return kMaps.includes(types); }

  static MapArg<Class> from(Address argument, Thread& thread) {
    return {static_cast<Class*>(find_map_by_id(thread.registry(), vm::id_in(argument.value)))};
  }
};

template <Role kPointerRole>
struct Parameter<Pointer<kPointerRole>> : WithRole<kPointerRole> {
  static Pointer<kPointerRole> from(Address argument, Thread& /*thread*/) {
    return {pointer_to(argument.value)};
  }
};

template <>
struct Parameter<Address> : WithRole<Role::kAddress> {
  static Address from(Address argument, Thread& /*thread*/) { return argument; }
};

template <>
struct Parameter<Callback> : WithRole<Role::kCallback> {
  static Callback from(Address argument, Thread& thread) {
    return {thread.registry().routines.find(vm::id_in(argument.value))};
  }
};

// Whether a parameter with this role may take an argument of this type.
constexpr bool can_take(Role role, HelperArg arg, bool is_variadic) {
  using enum ArgType;
  const ArgType type = arg.type;
  const bool is_size = arg.is_size() || type == kConstAllocSizeOrZero;
  const bool is_kernel_object =
      type == kKptrXchgValue || (type >= kPtrToSockCommon && type <= kPtrToPercpuBtfId);
  switch (role) {
    case Role::kUnused: return type == kNone || type == kAnything;
    case Role::kNumber: return is_size || type == kAnything || is_kernel_object;
    case Role::kContext: return type == kPtrToCtx;
    case Role::kMap: return type == kConstMapPtr;
    case Role::kKey: return type == kPtrToMapKey;
    case Role::kValue: return type == kPtrToMapValue && !arg.may_be_null;
    case Role::kValueOut: return type == kPtrToUninitMapValue;
    case Role::kInput: return type == kPtrToRdonlyMem && arg.bytes == 0;
    case Role::kOutput: return (type == kPtrToUninitMem || type == kPtrToMem) && arg.bytes == 0;
    case Role::kCallback: return type == kPtrToFunc;
    case Role::kAddress:
      if (type == kNone) return is_variadic;
      return !is_size && type != kPtrToCtx && type != kConstMapPtr && type != kPtrToFunc;
  }
  return false;
}

constexpr Returns returns_for(RetType type) {
  if (type == RetType::kInteger || type == RetType::kVoid) return Returns::kNumber;
  if (type == RetType::kPtrToMapValue || type == RetType::kPtrToRingbufMem) return Returns::kObject;
  return type == RetType::kPtrToDynptrMem ? Returns::kAnything : Returns::kKernel;
}

std::uint64_t call_in_world(Thread& thread, const vm::Arguments& arguments,
                            std::uint64_t (*body)(Thread&, const vm::Arguments&)) noexcept;

template <auto kFunction>
struct Definition;

template <typename Result, typename... Parameters, Result (*kFunction)(Thread&, Parameters...)>
struct Definition<kFunction> {
  static constexpr std::array<Role, kArgumentCount> kRoles{Parameter<Parameters>::kRole...};
  static constexpr MapTypeSet kMaps = (MapTypeSet() | ... | Parameter<Parameters>::kMaps);
  static constexpr Returns kReturns = std::same_as<Result, Address>         ? Returns::kAnything
                                      : std::same_as<Result, KernelPointer> ? Returns::kKernel
                                                                            : Returns::kNumber;

  // By value, since g++ 12 cannot read the unlisted arguments of a constant in place.
  static constexpr bool fits(HelperProto proto) {
    // The checks look at only the low half of a size, so the body must not see more.
    constexpr std::array<bool, kArgumentCount> kIs32Bits{
        std::same_as<Parameters, std::uint32_t>...};
    for (std::size_t i = 0; i < kRoles.size(); ++i) {
      if (!can_take(kRoles[i], proto.args[i], proto.has(helper_flag::kVariadic))) return false;
      if (proto.args[i].is_size() && !kIs32Bits[i]) return false;
    }
    return (returns_for(proto.result.type) == Returns::kAnything) ==
               (kReturns == Returns::kAnything) &&
           (Parameter<Parameters>::serves(proto.maps) && ...);
  }

  template <Runs kRuns>
  static std::uint64_t call(std::uint64_t r1, std::uint64_t r2, std::uint64_t r3, std::uint64_t r4,
                            std::uint64_t r5, vm::RunState& state) noexcept {
    auto& thread = static_cast<Thread&>(state);
    if constexpr (kRuns == kInWorld) {
      return call_in_world(thread, {r1, r2, r3, r4, r5}, apply);
    } else {
      return apply(thread, {r1, r2, r3, r4, r5});
    }
  }

 private:
  static std::uint64_t apply(Thread& thread, const vm::Arguments& arguments) {
    const Result result = [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return kFunction(thread,
                       Parameter<Parameters>::from(
                           {arguments[kIndex], thread.argument_provenances[kIndex]}, thread)...);
    }(std::index_sequence_for<Parameters...>());
    if constexpr (std::same_as<Result, Address>) {
      thread.result_provenance = result.provenance;
      return result.value;
    } else {
      return std::bit_cast<std::uint64_t>(result);
    }
  }
};

template <auto kFunction, Runs kRuns>
Helper define(HelperTraits traits) {
  // The most that the JIT can be sure of, and about what a lock and a search cost.
  if (kRuns == kInWorld) traits.may_fault = true;
  if (kRuns == kInWorld) traits.steps = std::max(traits.steps, 200U);
  return {.function = &Definition<kFunction>::template call<kRuns>,
          .roles = Definition<kFunction>::kRoles,
          .traits = traits,
          .returns = Definition<kFunction>::kReturns,
          .maps = Definition<kFunction>::kMaps};
}

// For a helper of our own, which Linux has no row for.
template <auto kFunction>
Helper define_private(HelperId id, HelperTraits traits = {}) {
  Helper helper = define<kFunction, kAlone>(traits);
  helper.id = id;
  return helper;
}

template <HelperId kId, auto kFunction, Runs kRuns = kAlone>
Helper implement(HelperTraits traits = {}) {
  constexpr HelperProto kProto = kHelpers.at(static_cast<std::size_t>(kId));
  static_assert(Definition<kFunction>::fits(kProto),
                "these parameters do not fit the helper's row in linux/helper_rows.h");
  Helper helper = define<kFunction, kRuns>(traits);
  helper.id = kId;
  helper.returns = returns_for(kProto.result.type);
  helper.flags = kProto.flags;
  if (kProto.maps != MapTypeSet()) helper.maps = kProto.maps;
  return helper;
}

// A size that follows an Input or an Output must be a std::uint32_t.
template <auto kFunction, Runs kRuns = kAlone>
Helper kfunc(std::string_view name, HelperTraits traits = {}) {
  traits.may_fault = true;
  Helper helper = define<kFunction, kRuns>(traits);
  helper.name = name;
  return helper;
}

// As bpf_ringbuf_reserve, and bpf_ringbuf_submit or _discard.
class PerfEventArray;
class RingBuffer;
std::uint64_t reserve_record(Thread& thread, RingBuffer& ring, std::uint64_t bytes);

// `given` is an index, or all ones for this CPU's.
std::int64_t output_to_perf(Thread& thread, PerfEventArray& events, std::uint32_t given,
                            ByteView data, ByteView packet);
void commit_record(Thread& thread, Address record, bool discard, std::uint64_t flags);

// One for each file of helpers and kfuncs.
std::vector<Helper> map_helpers();
std::vector<Helper> event_helpers();
std::vector<Helper> bpf_command_helpers();
std::vector<Helper> control_helpers();
std::vector<Helper> system_helpers();
std::vector<Helper> text_helpers();
std::vector<Helper> checksum_helpers();
std::vector<Helper> xdp_helpers();
std::vector<Helper> socket_buffer_helpers();
std::vector<Helper> resize_helpers();
std::vector<Helper> tracing_helpers();
std::vector<Helper> probe_helpers();
std::vector<Helper> task_helpers();
std::vector<Helper> storage_helpers();
std::vector<Helper> stack_helpers();
std::vector<Helper> hook_helpers();
std::vector<Helper> file_helpers();
std::vector<Helper> timer_helpers();
std::vector<Helper> dynptr_kfuncs();
std::vector<Helper> iterator_kfuncs();
std::vector<Helper> string_kfuncs();
std::vector<Helper> cpumask_kfuncs();
std::vector<Helper> object_kfuncs();
std::vector<Helper> graph_kfuncs();
std::vector<Helper> control_kfuncs();

inline constexpr HelperTraits kForXdp{.only_for = ContextKind::kXdp};
inline constexpr HelperTraits kForSocketBuffers{.only_for = ContextKind::kSocketBuffer};

}  // namespace skep::ukernel
