// Spin locks, and the sections in which a program cannot sleep.
//
// A lock is known by the value or object that it is in, through that pointer's id. A plain lock
// allows almost no call, so only resilient locks come to nest, and they are released in order.

#include <algorithm>

#include "verifier/calls/kfunc_call.h"
#include "verifier/describe.h"

namespace skep::verifier {
namespace {

Lock lock_in(const Path& path, const Register& holder, LockKind kind) {
  if (holder.is(Kind::kPtrToBtfId)) return {holder.btf, 0, holder.id, true, kind};
  // An older kernel gives a new id to each load of a global variable's address.
  const bool is_new = holder.id == 0 && !path.has(Feature::kGlobalSpinLocks);
  return {nullptr, holder.subject, is_new ? ~holder.origin : holder.id, true, kind};
}

Special field_for(LockKind kind) {
  return kind == LockKind::kPlain ? Special::kSpinLock : Special::kResSpinLock;
}

}  // namespace

const SpecialField& find_field(Path& path, std::uint8_t r, std::initializer_list<Special> kinds) {
  const Register& pointer = path.at(r);
  const std::string_view name = name_of(*kinds.begin());
  const bool is_object = pointer.is(Kind::kPtrToBtfId) && pointer.has(flag::kAllocated);
  if (pointer.has(flag::kMaybeNull))
    blame(denied("R{} type={} expected=map_value", r, log_type(pointer)), r, advice::kTestForNull,
          "argument {} may be null", r);
  if (!is_object && !pointer.is(Kind::kPtrToMapValue))
    blame(denied("R{} type={} expected=map_value", r, log_type(pointer)), r, advice::kNone,
          "argument {} must point to a {} in a map's value or an allocated object", r, name);
  if (!pointer.has_fixed_offset())
    blame(invalid("R{} doesn't have constant offset. {} has to be at the constant offset", r, name),
          r, advice::kNone, "a {} must be at a constant offset", name);
  const SpecialField* field =
      (is_object ? path.subject.fields_of(pointer.type()) : path.map_of(pointer).fields)
          .at(pointer.fixed_offset());
  if (field == nullptr || std::ranges::find(kinds, field->kind) == kinds.end())
    blame(name == "kptr"
              ? denied("off={} kptr isn't referenced kptr", pointer.fixed_offset())
              : invalid("off {} doesn't point to 'struct {}'", pointer.fixed_offset(), name),
          r, "declare the map's value with __type(), and compile with -g",
          "there is no {} at offset {}", name, pointer.fixed_offset());
  return *field;
}

bool holds_lock_in(const Path& path, const Register& holder) {
  const auto is_there = [&](const Lock& lock) { return lock == lock_in(path, holder, lock.kind); };
  return is_there(path.now.lock) || std::ranges::any_of(path.now.outer_locks, is_there);
}

void take_lock(Path& path, std::uint8_t r, LockKind kind) {
  find_field(path, r, {field_for(kind)});
  if (holds_lock_in(path, path.at(r)))
    blame(invalid("Locking two bpf_spin_locks are not allowed"), r, advice::kNone,
          "this spin lock is held already");
  if (path.now.lock.is_held) path.now.outer_locks.push_back(path.now.lock);
  path.now.lock = lock_in(path, path.at(r), kind);
}

void drop_lock(Path& path, std::uint8_t r, LockKind kind) {
  State& now = path.now;
  find_field(path, r, {field_for(kind)});
  if (!now.lock.is_held)
    reject(invalid("bpf_spin_unlock without taking a lock"),
           "this unlocks a spin lock, but none is held");
  if (now.lock != lock_in(path, path.at(r), kind))
    blame(invalid("bpf_spin_unlock of different lock"), r,
          "unlock through the same pointer that was locked",
          "this may not be the spin lock that was taken last, or not in the same way");
  now.lock = now.outer_locks.empty() ? Lock{} : now.outer_locks.back();
  if (!now.outer_locks.empty()) now.outer_locks.pop_back();
  now.for_each_register([&](Register& each) {
    if (each.has(flag::kNonOwning)) each = path.make_scalar();
  });
  end_rcu_protection(path, false);
}

void check_call_under_lock(const Path& path, Instruction call) {
  bool is_allowed = path.has(Feature::kSubprogCallsUnderLock);
  if (call.is_call(CallKind::kKfunc))
    is_allowed = is_safe_under_lock(path.subject.kfunc_name(call), path.subject.kernel);
  if (call.is_call(CallKind::kHelper)) {
    const auto id = static_cast<HelperId>(call.imm);
    is_allowed = (id == helper_id("spin_unlock") && !is_in_rbtree_callback(path)) ||
                 (id == helper_id("kptr_xchg") && path.has(Feature::kKptrXchgUnderLock));
  }
  if (!is_allowed) {
    throw Rejection{.cause = "this call comes while a spin lock is held",
                    .advice = "move it before the lock is taken, or after it is released",
                    .diagnostic = invalid("function calls are not allowed while holding a lock")};
  }
}

bool is_in_rcu_section(const Path& path) {
  const State& now = path.now;
  return now.rcu_sections != 0 || now.lock.is_held || !now.may_sleep ||
         (!may_sleep_here(path) && path.has(Feature::kPreemptionGuardsRcu));
}

bool may_sleep_here(const Path& path) {
  const State& now = path.now;
  return now.may_sleep && !now.lock.is_held && now.rcu_sections == 0 &&
         now.preemption_guards == 0 && now.irq_sections == 0;
}

void end_rcu_protection(Path& path, bool was_rcu_section) {
  const bool goes_by_count = was_rcu_section && !path.has(Feature::kRcuOutlastsSections);
  if (goes_by_count ? path.now.rcu_sections != 0 : is_in_rcu_section(path)) return;
  if (!was_rcu_section && !path.has(Feature::kUnlockEndsRcu)) return;
  const auto distrust = [](Register& each) {
    if (each.has(flag::kRcu))
      each.flags =
          (each.flags & ~(flag::kRcu | flag::kMaybeNull | flag::kNonOwning)) | flag::kUntrusted;
  };
  path.now.for_each_register(distrust);
  for (Frame& frame : path.now.frames) {
    for (Slot& slot : frame.stack) distrust(slot.held);
  }
}

}  // namespace skep::verifier
