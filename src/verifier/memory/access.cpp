// Loads, stores, and memory that is lent to a helper or a kfunc.
//
// The pointer's kind chooses the check. For plain bytes, the least and the greatest offset must
// both lie inside the object, which for a packet is its range. A context, a socket or a struct that
// BTF describes is checked by field, at a constant offset, and a load from one may give a pointer.
//
// Lent memory is checked as one access of the largest size that the size argument can have, and
// that argument becomes precise.

#include "base/text.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

constexpr std::uint64_t kFarthestOffset = 1 << 29;
constexpr std::uint32_t kFlowKeysBytes = 56;

std::string_view log_region(const Register& pointer) {
  switch (pointer.kind) {
    case Kind::kPtrToStack: return "stack ";
    case Kind::kPtrToCtx: return "context ";
    case Kind::kPtrToMapKey: return "key ";
    case Kind::kPtrToMapValue: return "value ";
    case Kind::kPtrToSocket: return "sock ";
    default: return pointer.is_in_packet() ? "packet " : "";
  }
}

Diagnostic diagnose_not_memory(const Register& pointer, const Access& access) {
  if (access.is_by_helper) return denied("R{} type={} expected=fp", access.base, log_type(pointer));
  return denied("R{} invalid mem access '{}'", access.base, log_type(pointer));
}

Diagnostic diagnose_moved(const Register& pointer, std::uint8_t r, bool allows_constant) {
  const std::string type = log_type(pointer);
  if (pointer.offset < 0)
    return denied("negative offset {} ptr R{} off={} disallowed", type, r, pointer.offset);
  if (pointer.offset != 0 && !allows_constant)
    return denied("dereference of modified {} ptr R{} off={} disallowed", type, r, pointer.offset);
  return denied("variable {} access var_off={} disallowed", type, log_bits(pointer));
}

Diagnostic diagnose_outside(const Register& pointer, const Access& access, std::uint32_t size) {
  const Scalar& index = pointer.value;
  if (pointer.is(Kind::kPtrToFlowKeys))
    return denied("invalid access to flow keys off={} size={}", access.offset, access.bytes);
  if (index.least() < 0 && index.least() < -access.offset)
    return denied(
        "R{} min value is negative, either use unsigned index or do a if (index >=0) check.",
        access.base);
  const std::int64_t first = access.offset + std::min<std::int64_t>(index.least(), kFarthestOffset);
  const bool is_first_outside = first < 0 || first + access.bytes > size;
  if (!is_first_outside && index.whole.plain.max >= kFarthestOffset)
    return denied("R{} unbounded memory access, make sure to bounds check any such access",
                  access.base);
  std::string_view region = "memory, mem";
  if (pointer.is(Kind::kPtrToMapKey)) region = "map key, key";
  if (pointer.is(Kind::kPtrToMapValue)) region = "map value, value";
  return denied(
      "invalid access to {}_size={} off={} size={}\nR{} {} value is outside of the allowed memory "
      "range",
      region, size, is_first_outside ? first : access.offset + index.greatest(), access.bytes,
      access.base, is_first_outside ? "min" : "max");
}

void check_alignment(const Register& pointer, const Access& access) {
  const Tnum address = pointer.value.var_off + Tnum::exactly(access.offset);
  if ((address.possible() & (access.bytes - 1)) != 0)
    blame(denied("misaligned {}access off {}+{}+{} size {}", log_region(pointer),
                 pointer.has_fixed_offset() ? std::to_string(pointer.value.least())
                                            : log_bits(pointer),
                 pointer.offset, access.offset - pointer.offset, access.bytes),
          access.base, advice::kNone, "this access of {} is not aligned to its size",
          count_of(access.bytes, "byte"));
}

// BPF_F_STRICT_ALIGNMENT, without BPF_F_ANY_ALIGNMENT.
bool is_strictly_aligned(const Subject& subject) { return (subject.program.kind.flags & 3) == 1; }

void check_buffer(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  if (access.offset < 0 || !pointer.value.is_zero())
    blame(denied("R{} invalid variable buffer offset: off={}, var_off={}", access.base,
                 access.offset, log_bits(pointer)),
          access.base, advice::kNone, "{} can only be accessed at constant offsets from its start",
          name_kind(pointer));
}

// For every kind of memory that is just bytes. False for any other.
bool check_plain(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  if (pointer.has(flag::kMaybeNull))
    blame(diagnose_not_memory(pointer, access), access.base, advice::kTestForNull,
          "this {} through a pointer that may be null", access.verb());
  if (access.writes && (pointer.has(flag::kReadOnly) || pointer.is(Kind::kPtrToMapKey)))
    blame(denied("R{} cannot write into {}", access.base, log_type(pointer)), access.base,
          advice::kNone, "this writes to memory that is read-only");
  switch (pointer.kind) {
    case Kind::kPtrToMapKey:
      check_inside(path, access, path.map_of(pointer).spec.key_bytes, "a key");
      return true;
    case Kind::kPtrToMem:
      if (!pointer.has(flag::kUntrusted)) check_inside(path, access, pointer.subject, "a block");
      return true;
    case Kind::kPtrToPacket:
    case Kind::kPtrToPacketMeta: check_packet_access(path, access); return true;
    case Kind::kPtrToBuf:
    case Kind::kPtrToTpBuffer: check_buffer(path, access); return true;
    default: return false;
  }
}

// The kernel rewrites an access of a context, a socket or a struct, so every path must bring the
// same kind of pointer. Loads through pointers of different trust can all be guarded alike.
void check_same_usage(Path& path, const Register& pointer, bool writes) {
  Usage& first = path.usages[path.slot];
  const Usage now{pointer.kind, pointer.flags};
  if (first.kind == Kind::kNotInit) first = now;
  if (first.kind == now.kind && (first.flags == now.flags || !writes)) return;
  const auto is_rewritten = [](Kind kind) {
    return kind == Kind::kPtrToCtx || kind == Kind::kPtrToBtfId || kind == Kind::kPtrToArena ||
           Register{.kind = kind}.is_socket();
  };
  const auto can_be_guarded = [&](Kind kind) {
    return !writes && path.has(Feature::kUntrustedMemLoads) &&
           (kind == Kind::kPtrToBtfId || kind == Kind::kPtrToMem);
  };
  if ((is_rewritten(first.kind) || is_rewritten(now.kind)) &&
      !(can_be_guarded(first.kind) && can_be_guarded(now.kind)))
    reject(invalid("same insn cannot be used with different pointers"),
           "this is reached with {}, and on another path with another kind of pointer",
           name_kind(pointer));
}

void load(Path& path, Instruction instruction, std::uint8_t base,
          std::optional<std::uint8_t> target) {
  const Access access{base, std::int64_t{path.read(base).offset} + instruction.offset,
                      instruction.access_bytes(), false, target};
  Register value = access_memory(path, access);
  const bool is_atomic = instruction.mode() == MemoryMode::kAtomic;
  if (!is_atomic || path.has(Feature::kAtomicsKeepPointerKind))
    check_same_usage(path, path.at(base),
                     is_atomic && instruction.atomic_op() != AtomicOp::kLoadAcquire);
  if (!target) return;
  const bool extends = instruction.mode() == MemoryMode::kSignExtend;
  if (value.is_scalar() && extends) {
    if (value.value.width() >= access.bytes * 8) value.id = 0;
    path.math.extend_sign(value.value, access.bytes);
  } else if (value.is_scalar()) {
    path.math.truncate(value.value, access.bytes);
  } else if (extends) {
    reject("a pointer cannot be loaded with its sign extended");
  }
  path.write(*target, value);
}

void store(Path& path, Instruction instruction, std::optional<std::uint8_t> source) {
  if (source) path.read(*source);
  access_memory(
      path, {instruction.dst, std::int64_t{path.read(instruction.dst).offset} + instruction.offset,
             instruction.access_bytes(), true, source});
  check_same_usage(path, path.at(instruction.dst), true);
}

void step_atomic(Path& path, Instruction instruction) {
  const AtomicOp op = instruction.atomic_op();
  const std::uint8_t base = op == AtomicOp::kLoadAcquire ? instruction.src : instruction.dst;
  path.read(instruction.src);
  const Register& pointer = path.read(base);
  if (op == AtomicOp::kCompareExchange) path.read(0);
  if (pointer.is(Kind::kPtrToCtx) || pointer.is_in_packet() || pointer.is(Kind::kPtrToFlowKeys) ||
      pointer.is_socket()) {
    blame(denied("BPF_ATOMIC stores into R{} {} is not allowed", base, log_type(pointer)), base,
          advice::kNone, "an atomic operation cannot be used on {}", name_kind(pointer));
  }
  if (pointer.is_pointer() && !pointer.is(Kind::kPtrToArena))
    check_alignment(pointer, {base, std::int64_t{pointer.offset} + instruction.offset,
                              instruction.access_bytes()});
  if (op == AtomicOp::kLoadAcquire) {
    load(path, instruction, base, +instruction.dst);
  } else if (op == AtomicOp::kStoreRelease) {
    store(path, instruction, +instruction.src);
  } else {
    const std::uint8_t fetched = op == AtomicOp::kCompareExchange ? 0 : instruction.src;
    const Access write{base, std::int64_t{pointer.offset} + instruction.offset,
                       instruction.access_bytes(), true};
    load(path, instruction, base, fetches(op) ? std::optional(fetched) : std::nullopt);
    access_memory(path, write);
  }
}

}  // namespace

void check_unmoved(Path& path, std::uint8_t r, bool allows_constant) {
  const Register& pointer = path.at(r);
  if (pointer.offset < 0 || (pointer.offset != 0 && !allows_constant) || !pointer.value.is_zero()) {
    blame(diagnose_moved(pointer, r, allows_constant), r, advice::kKeepPointer,
          "{} cannot be used once it has been moved", name_kind(pointer));
  }
}

void check_inside(Path& path, const Access& access, std::uint32_t size, std::string_view what) {
  const Scalar& index = path.at(access.base).value;
  const bool is_bounded = index.whole.plain.max < kFarthestOffset;
  const std::int64_t end =
      access.offset + static_cast<std::int64_t>(std::min(index.whole.plain.max, kFarthestOffset)) +
      access.bytes;
  const bool starts_before = index.least() < -access.offset;
  if (!starts_before && is_bounded && end <= size &&
      (access.bytes > 0 || (access.may_be_empty && end < size + 1)))
    return;
  std::string where = fmt::format("up to offset {}", end);
  if (!is_bounded) where = "at an offset that has no bound";
  if (starts_before) where = "before the start";
  blame(diagnose_outside(path.at(access.base), access, size), access.base,
        index.is_constant() && !access.is_by_helper ? advice::kNone : advice::kBound,
        "this {} {} {}, in {} of {}", access.verb(), count_of(access.bytes, "byte"), where, what,
        count_of(size, "byte"));
}

void check_packet_access(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  if (access.writes && !access.is_by_helper && !info(path.subject.type()).writes_packet)
    reject(denied("cannot write into packet"), "a program of type {} cannot write to the packet",
           info(path.subject.type()).name);
  if (pointer.value.least() < 0)
    blame(
        denied("R{} min value is negative, either use unsigned index or do a if (index >=0) check.",
               access.base),
        access.base, advice::kBound, "this {} the packet at an offset that may be negative",
        access.verb());
  const bool counts_from_start = path.has(Feature::kPtrOffsetInVarOff);
  const std::int64_t first = access.offset + (counts_from_start ? pointer.value.least() : 0);
  const std::int64_t last =
      access.offset +
      (counts_from_start ? std::min<std::int64_t>(pointer.value.greatest(), INT32_MAX) : 0);
  if (first < 0 || pointer.range < 0 || last + access.bytes > pointer.range) {
    blame(denied("invalid access to packet, off={0} size={1}, R{2}(id={3},off={0},r={4})\nR{2} "
                 "offset is outside of the packet",
                 access.offset, access.bytes, access.base, pointer.id, pointer.range),
          access.base, advice::kTestPacketEnd,
          "this {} {} at offset {} of the packet, which may not be that long", access.verb(),
          count_of(access.bytes, "byte"), access.offset);
  }
}

Register access_memory(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  if (is_strictly_aligned(path.subject) && pointer.is_pointer() && !pointer.is(Kind::kPtrToArena)) {
    Access shifted = access;
    if (pointer.is_in_packet()) shifted.offset += 2;  // So that the IP header is aligned.
    check_alignment(pointer, shifted);
  }
  if (check_plain(path, access) || pointer.is(Kind::kPtrToArena)) return path.make_scalar();
  switch (pointer.kind) {
    case Kind::kPtrToStack:
      check_alignment(pointer, access);
      check_stack_bounds(path, access);
      if (!access.writes) return read_stack(path, access);
      write_stack(path, access);
      return {};
    case Kind::kPtrToMapValue: return access_map_value(path, access);
    case Kind::kPtrToCtx: return access_context(path, access);
    case Kind::kPtrToBtfId: return access_btf_id(path, access);
    case Kind::kConstPtrToMap: return access_map_struct(path, access);
    case Kind::kPtrToFlowKeys:
      check_inside(path, access, kFlowKeysBytes, "flow keys");
      return path.make_scalar();
    default: break;
  }
  if (!pointer.is_socket())
    blame(diagnose_not_memory(pointer, access), access.base,
          pointer.is_scalar() ? advice::kProbeRead : advice::kNone,
          "this {} through {}, which is not a pointer to memory", access.verb(),
          name_kind(pointer));
  check_socket_access(path, access);
  return path.make_scalar();
}

void lend_memory(Path& path, Access access, bool may_be_in_packet, bool may_be_unwritten) {
  const Register& pointer = path.at(access.base);
  access.offset = pointer.offset;
  access.is_by_helper = true;
  if (pointer.is_null() && access.bytes == 0 && access.may_be_empty) return;
  if (pointer.is_in_packet() && !may_be_in_packet)
    blame(denied("helper access to the packet is not allowed"), access.base,
          "copy it to the stack first", "this helper cannot be given a pointer to the packet");
  if (check_plain(path, access)) return;
  if (pointer.is(Kind::kPtrToStack)) {
    lend_stack(path, access, may_be_unwritten);
  } else if (pointer.is(Kind::kPtrToMapValue)) {
    // An older kernel takes it for a write only if the helper fills a known number of bytes.
    access.writes = access.writes && (may_be_unwritten || path.has(Feature::kHelperWritesChecked));
    check_map_access(path, access);
  } else if (pointer.is(Kind::kPtrToBtfId) && !access.writes &&
             path.has(Feature::kBtfIdAsHelperMem)) {
    access_btf_id(path, access);
  } else if (!pointer.is(Kind::kPtrToCtx) || path.subject.type() != ProgramType::kSyscall) {
    blame(diagnose_not_memory(pointer, access), access.base, advice::kNone,
          "argument {} must point to memory that can be {}", access.base,
          access.writes ? "written" : "read");
  }
}

std::uint32_t lend_sized_memory(Path& path, Access access, bool may_be_in_packet,
                                bool may_be_unwritten) {
  const std::uint8_t r = access.base + 1;
  const Register& size = path.at(r);
  if (!size.is_scalar())
    blame(denied("R{} type={} expected=scalar", r, log_type(size)), r, advice::kNone,
          "argument {} must be a size", r);
  if (size.value.least() < 0)
    blame(denied("R{} min value is negative, either use unsigned or 'var &= const'", r), r,
          advice::kBound, "the size may be negative");
  if (size.value.whole.plain.min == 0 && !access.may_be_empty)
    blame(denied("R{} invalid zero-sized read: u64=[0,{}]", r, size.value.whole.plain.max), r,
          "test that it is not zero first", "the size may be zero");
  if (size.value.whole.plain.max >= kFarthestOffset)
    blame(denied("R{} unbounded memory access, use 'var &= const' or 'if (var < const)'", r), r,
          advice::kBound, "the size has no bound");
  access.bytes = size.value.whole.plain.max;
  lend_memory(path, access, may_be_in_packet, may_be_unwritten && size.value.is_constant());
  path.mark_precise(r);
  return access.bytes;
}

void step_memory(Path& path, Instruction instruction) {
  if (instruction.mode() == MemoryMode::kAtomic) {
    step_atomic(path, instruction);
  } else if (instruction.type() == InstructionClass::kLdx) {
    load(path, instruction, instruction.src, +instruction.dst);
  } else {
    store(path, instruction,
          instruction.type() == InstructionClass::kStx
              ? std::optional<std::uint8_t>(+instruction.src)
              : std::nullopt);
  }
}

// If the bytes are not there, this returns from the function.
void step_ld_abs(Path& path, Instruction instruction) {
  constexpr std::uint8_t kContextRegister = 6;
  const ProgramType type = path.subject.type();
  if (type != ProgramType::kSocketFilter && type != ProgramType::kSchedCls &&
      type != ProgramType::kSchedAct)
    reject(invalid("BPF_LD_[ABS|IND] instructions not allowed for this program type"),
           "a program of type {} cannot load from the packet this way", info(type).name);
  const Register& context = path.read(kContextRegister);
  check_nothing_held(path, "a load that may end the program");
  if (!context.is(Kind::kPtrToCtx))
    blame(invalid("at the time of BPF_LD_ABS|IND R6 != pointer to skb"), kContextRegister,
          advice::kNone, "this load needs the context in r6");
  if (instruction.mode() == MemoryMode::kIndirect) path.read(instruction.src);
  check_unmoved(path, kContextRegister);
  path.forget_caller_saved();
  path.write(0, path.make_scalar());
  if (path.now.top().role != Role::kSubprogram || path.now.frames.size() == 1 ||
      !path.has(Feature::kLdAbsFailurePath))
    return;
  path.fork(path.next);
  path.write(0, path.make_constant(0));
  path.next = return_to_caller(path.now);
}

}  // namespace skep::verifier
