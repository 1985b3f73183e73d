// Dynptrs, iterators and IRQ flags: structs on the stack that only the kernel may touch.
//
// Their slots are marked, so that a plain load is rejected, and a store ends a dynptr along with
// the slices that were taken from it. One that holds a resource has a reference, which must be
// released before the exit.
//
// An iterator's next() forks the path: it is drained on one side, and gives an element on the
// other. Imprecise scalars that changed since the last round are widened to unknown, so that the
// loop converges.

#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

constexpr std::size_t kDynptrSlots = 2;

// An object's further slots lie above its first, and so have lower indices.
Slot& slot_of(Path& path, Place first, std::size_t part = 0) {
  return path.now.frames[first.frame].stack[first.index - kRegisterCount - part];
}

void fill(Path& path, Place first, std::size_t slots, Byte what, const Register& held) {
  for (std::size_t part = 0; part < slots; ++part) {
    Slot& slot = slot_of(path, first, part);
    slot.bytes.fill(what);
    slot.held = held;
    slot.held.range = part == 0 && what != Byte::kInvalid ? 1 : 0;
    if (part != 0 && what == Byte::kIterator) slot.held.ref_obj_id = 0;
    path.liveness.write_slot(path.now, first.frame, first.index - kRegisterCount - part);
  }
}

bool is_whole(Path& path, Place first, std::size_t slots, Byte what) {
  for (std::size_t part = 0; part < slots; ++part) {
    const Slot& slot = slot_of(path, first, part);
    if (!slot.is(what) || slot.bytes.back() != what || slot.held.range != (part == 0 ? 1 : 0))
      return false;
    path.liveness.read_slot(path.now, first.frame, first.index - kRegisterCount - part);
  }
  return true;
}

// An older kernel overlooks the variable part of the offset.
Place find_dynptr(Path& path, std::uint8_t r, std::string_view what) {
  Register& pointer = path.at(r);
  const Scalar variable = pointer.value;
  if (pointer.is(Kind::kPtrToStack) && !path.has(Feature::kDynptrSlotsGuarded))
    pointer.value = Scalar::exactly(0);
  const Place first = find_stack_object(path, r, kDynptrSlots, what);
  pointer.value = variable;
  return first;
}

// Calls `visit` with the first slot of each.
template <typename Visit>
void for_each_dynptr(Path& path, Visit visit) {
  for (std::size_t frame = 0; frame < path.now.frames.size(); ++frame) {
    for (std::size_t index = 0; index < path.now.frames[frame].stack.size(); ++index) {
      const Slot& slot = path.now.frames[frame].stack[index];
      if (slot.is(Byte::kDynptr) && slot.held.range == 1)
        visit(Place{static_cast<std::uint8_t>(frame),
                    static_cast<std::uint8_t>(kRegisterCount + index)},
              Register(slot.held));
    }
  }
}

void end_dynptr(Path& path, Place first, std::uint32_t id) {
  fill(path, first, kDynptrSlots, Byte::kInvalid, {});
  path.now.for_each_register([&](Register& each) {
    if (each.is(Kind::kPtrToMem) && each.owner == id) each = path.make_scalar();
  });
}

// An older kernel takes a callback's dynptr for room, and then leaves it as it is.
bool is_given_dynptr(Path& path, std::uint8_t r) {
  return path.at(r).is(Kind::kConstPtrToDynptr) && !path.has(Feature::kDynptrArgsReadOnly);
}

}  // namespace

Place find_stack_object(Path& path, std::uint8_t r, std::size_t slots, std::string_view what) {
  const Register& pointer = path.at(r);
  if (!pointer.is(Kind::kPtrToStack) || !pointer.has_fixed_offset() ||
      pointer.fixed_offset() % 8 != 0) {
    blame(r, advice::kNone,
          "argument {} must point to {} at a constant, aligned place on the stack", r, what);
  }
  check_stack_bounds(path, {.base = r,
                            .offset = pointer.offset,
                            .bytes = static_cast<std::uint32_t>(slots * 8),
                            .writes = true});
  return {static_cast<std::uint8_t>(pointer.subject),
          static_cast<std::uint8_t>(kRegisterCount + ((-pointer.fixed_offset() - 1) / 8))};
}

void overwrite_dynptr(Path& path, std::size_t frame, std::size_t slot) {
  const Slot& hit = path.now.frames[frame].stack[slot];
  if (!hit.is(Byte::kDynptr) || !path.has(Feature::kDynptrSlotsGuarded)) return;
  std::size_t holders = 0;
  for_each_dynptr(path, [&](Place /*first*/, const Register& each) {
    holders += each.ref_obj_id == hit.held.ref_obj_id ? 1 : 0;
  });
  if (hit.held.ref_obj_id != 0 && (holders == 1 || !path.has(Feature::kClonesKeepRecords)))
    throw Rejection{.cause = "this overwrites a dynptr that holds a ring buffer record or a file",
                    .advice = "submit or discard it first",
                    .diagnostic = invalid("cannot overwrite referenced dynptr")};
  end_dynptr(path,
             {static_cast<std::uint8_t>(frame),
              static_cast<std::uint8_t>(kRegisterCount + slot + (hit.held.range == 1 ? 0 : 1))},
             hit.held.id);
}

void check_room_for_dynptr(Path& path, std::uint8_t r) {
  if (is_given_dynptr(path, r)) return;
  const Place first = find_dynptr(path, r, "room for a dynptr");
  for (std::size_t part = 0; part < kDynptrSlots; ++part) {
    overwrite_dynptr(path, first.frame, first.index - kRegisterCount - part);
    if (slot_of(path, first, part).is(Byte::kDynptr))
      blame(invalid("Dynptr has to be an uninitialized dynptr"), r, advice::kNone,
            "on this kernel, a dynptr cannot be made over another");
  }
}

void make_dynptr(Path& path, std::uint8_t r, DynptrKind kind, const Register& source) {
  if (is_given_dynptr(path, r)) return;
  check_room_for_dynptr(path, r);
  const bool is_clone =
      !source.is(Kind::kPtrToBtfId) && !source.is(Kind::kPtrToCtx) && source.id != 0;
  Register dynptr{.subject = static_cast<std::uint32_t>(kind),
                  .id = path.make_id(),
                  .ref_obj_id = is_clone ? source.ref_obj_id : 0,
                  .owner = is_clone ? source.owner : lifetime_of(source)};
  if (!is_clone && (kind == DynptrKind::kRing || kind == DynptrKind::kFile))
    dynptr.ref_obj_id = acquire_reference(path);
  fill(path, find_dynptr(path, r, "a dynptr"), kDynptrSlots, Byte::kDynptr, dynptr);
}

Register use_dynptr(Path& path, std::uint8_t r, bool changes_it) {
  if (path.at(r).is(Kind::kConstPtrToDynptr)) {
    check_unmoved(path, r);
    if (changes_it)
      blame(invalid("cannot pass pointer to const bpf_dynptr, the helper mutates it"), r,
            advice::kNone, "a dynptr that was passed in cannot be changed");
    return path.at(r);
  }
  const Place first = find_dynptr(path, r, "a dynptr");
  if (!is_whole(path, first, kDynptrSlots, Byte::kDynptr))
    blame(invalid("Expected an initialized dynptr as arg #{}", r), r,
          "use it only after it is made, and before it is released or overwritten",
          "argument {} is not an initialised dynptr", r);
  return slot_of(path, first).held;
}

// Its clones go with it.
void release_dynptr(Path& path, std::uint8_t r, DynptrKind kind) {
  const Register dynptr = use_dynptr(path, r, true);
  if (dynptr.subject != static_cast<std::uint32_t>(kind) ||
      !release_reference(path, dynptr.ref_obj_id))
    blame(invalid("arg {} is an unacquired reference", r), r, advice::kNone,
          "this dynptr holds nothing to release in this way");
  for_each_dynptr(path, [&](Place first, const Register& each) {
    if (each.ref_obj_id == dynptr.ref_obj_id) end_dynptr(path, first, each.id);
  });
}

void end_dynptrs_made_from(Path& path, std::uint32_t ref_obj_id) {
  for_each_dynptr(path, [&](Place first, const Register& each) {
    if (each.owner != ref_obj_id) return;
    if (each.ref_obj_id != 0) reject("this releases a file before the dynptr that reads it");
    end_dynptr(path, first, each.id);
  });
}

// The flag's `offset` is how deep its section is, so that they end in order.
void save_irq_flag(Path& path, std::uint8_t r, bool is_for_lock) {
  const Place flag = find_stack_object(path, r, 1, "room for an IRQ flag");
  if (slot_of(path, flag).is(Byte::kIrqFlag))
    blame(r, advice::kNone, "there is a saved IRQ flag here already");
  overwrite_dynptr(path, flag.frame, flag.index - kRegisterCount);
  fill(path, flag, 1, Byte::kIrqFlag,
       {.offset = static_cast<std::int32_t>(++path.now.irq_sections),
        .subject = is_for_lock ? 1U : 0U});
}

void restore_irq_flag(Path& path, std::uint8_t r, bool is_for_lock) {
  const Place flag = find_stack_object(path, r, 1, "an IRQ flag");
  const Register& saved = slot_of(path, flag).held;
  if (!is_whole(path, flag, 1, Byte::kIrqFlag) || saved.subject != (is_for_lock ? 1U : 0U) ||
      saved.offset != static_cast<std::int32_t>(path.now.irq_sections))
    blame(r, advice::kNone,
          "argument {} is not the IRQ flag that was saved last, and in the same way", r);
  --path.now.irq_sections;
  fill(path, flag, 1, Byte::kInvalid, {});
  end_rcu_protection(path, false);
}

void start_iterator(Path& path, std::uint8_t r, btf::Type type, bool needs_rcu) {
  const std::size_t slots = type.size_bytes() / 8;
  const Place first = find_stack_object(path, r, slots, "room for an iterator");
  for (std::size_t part = 0; part < slots; ++part) {
    if (slot_of(path, first, part).is(Byte::kIterator))
      blame(invalid("expected uninitialized iter as arg #{}", r), r, "destroy it first",
            "there is an iterator here already");
    overwrite_dynptr(path, first.frame, first.index - kRegisterCount - part);
  }
  const Flags protection = is_in_rcu_section(path) ? flag::kRcu : flag::kUntrusted;
  fill(path, first, slots, Byte::kIterator,
       {.flags = needs_rcu ? protection : Flags{0},
        .subject = index_of(type.id()),
        .ref_obj_id = acquire_reference(path)});
}

Register& use_iterator(Path& path, std::uint8_t r, btf::Type type) {
  const Place first = find_stack_object(path, r, type.size_bytes() / 8, "an iterator");
  Register& iterator = slot_of(path, first).held;
  if (!is_whole(path, first, type.size_bytes() / 8, Byte::kIterator) ||
      iterator.subject != index_of(type.id()))
    blame(invalid("expected an initialized {} as arg #{}", type.name().substr(4), r), r,
          advice::kNone, "argument {} is not an initialised {}", r, type.name());
  if (iterator.has(flag::kUntrusted))
    blame(invalid("expected an RCU CS when using this iterator"), r,
          "call bpf_rcu_read_lock() first", "this iterator works only inside one RCU section");
  return iterator;
}

void end_iterator(Path& path, std::uint8_t r, btf::Type type) {
  release_reference(path, use_iterator(path, r, type).ref_obj_id);
  fill(path, find_stack_object(path, r, type.size_bytes() / 8, "an iterator"),
       type.size_bytes() / 8, Byte::kInvalid, {});
}

void advance_iterator(Path& path, Pruner& pruner, Place iterator) {
  if (register_at(path.now, iterator).offset == 0) {
    State& body = path.fork(path.next);
    ++register_at(body, iterator).owner;
    pruner.widen(body, path.slot, pruner.depth() - 1);
    assume_not_null(path, body.top().registers[0]);
  }
  register_at(path.now, iterator).offset = 1;
  path.write(0, path.make_constant(0));
}

}  // namespace skep::verifier
