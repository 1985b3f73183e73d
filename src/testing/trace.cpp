// The interpreter shows each instruction before it runs, so its effects are looked for at the same
// function's next step: after a call, that is once the callee has returned.
//
// A variable that lives in the frame is shown when it is written. The others move between registers
// as the optimiser likes, so DWARF is asked for each at every step, and it is shown when its value
// is new. That belongs to the line before if its instruction made the value. If not, as with a
// constant or an inlined function's parameter, it belongs to the line that begins.
//
// A stub's instructions stand for one call, and are shown as that call.

#include "testing/trace.h"

#include <dwarf.h>

#include "base/error.h"
#include "base/text.h"
#include "isa/print.h"
#include "object/dwarf/debug_info.h"

namespace skep::testing {
namespace {

bool writes_memory(Instruction instruction) {
  return instruction.is_store() || (instruction.is_atomic() && !instruction.is_load());
}

bool has_made(Instruction instruction, const dwarf::Location& location) {
  const bool is_call = instruction.opcode == kCallOpcode;
  if (instruction.is_control() && !is_call) return false;
  const int target = is_call ? 0 : writes_memory(instruction) ? kFrameRegister : instruction.dst;
  return std::ranges::any_of(location.expression, [&](const dwarf::Operation& each) {
    return each.code == DW_OP_reg0 + target || each.code == DW_OP_breg0 + target ||
           (is_call && each.code == DW_OP_breg10);
  });
}

// Where the slot was before any stub was spliced in.
std::size_t linked_slot(const Program& program, std::size_t slot) {
  const std::vector<std::uint32_t>& moved = program.spliced_slots;
  return moved.empty() ? slot : std::ranges::upper_bound(moved, slot) - moved.begin() - 1;
}

std::string name_callee(const Program& program, std::size_t slot, Instruction call) {
  if (call.is_call(CallKind::kHelper)) return name_of(static_cast<HelperId>(call.imm));
  const Ksym* kfunc = call.is_call(CallKind::kKfunc) ? program.ksym_at(slot) : nullptr;
  return kfunc == nullptr ? "" : kfunc->name;
}

bool returns_nothing(const Program& program, std::size_t slot, Instruction call) {
  if (call.is_call(CallKind::kHelper)) {
    const HelperProto* proto = find_proto(static_cast<HelperId>(call.imm));
    return proto != nullptr && proto->result.type == RetType::kVoid;
  }
  const Ksym* kfunc = call.is_call(CallKind::kKfunc) ? program.ksym_at(slot) : nullptr;
  return kfunc != nullptr && kfunc->type &&
         program.btf->type(*kfunc->type).target().is(btf::Kind::kVoid);
}

}  // namespace

const Function* Trace::find_original(const Program& program, const Subprogram& function,
                                     std::span<const dwarf::Local>& locals) const {
  if (workspace_ == nullptr) return nullptr;
  const std::size_t slots = linked_slot(program, function.first_slot + function.slot_count) -
                            linked_slot(program, function.first_slot);
  for (const LoadedObject& loaded : workspace_->objects()) {
    const Object& object = loaded.object();
    for (const Function& each : object.functions) {
      if (object.btf != program.btf || each.name != function.name ||
          each.declaration != function.declaration || each.code.size() != slots)
        continue;
      locals = dwarf::find_locals(object, each);
      return &each;
    }
  }
  return nullptr;
}

// A tail call, or a new run after a fault, replaces a frame without an exit.
void Trace::enter(const StepSight& step) {
  const Subprogram& function = step.program.functions[step.program.function_at(step.slot)];
  const std::uint64_t base = step.registers[kFrameRegister];
  std::size_t depth = std::ranges::find(frames_, base, &TraceFrame::base) - frames_.begin();
  const bool goes_on =
      depth < frames_.size() && progress_[depth].function == &function &&
      (step.slot != function.first_slot || progress_[depth].last.value_or(Instruction{}).is_jump());
  if (goes_on) ++depth;
  frames_.resize(depth);
  progress_.resize(depth);
  if (goes_on) return;
  end_line();
  TraceFrame& frame = frames_.emplace_back(TraceFrame{base});
  progress_.push_back({&function, find_original(step.program, function, frame.locals)});
  frame.known.resize(frame.locals.size());
}

void Trace::note(std::vector<TraceChange> changes) {
  for (TraceChange& change : changes) {
    show_heading(progress_.back().heading);
    hides_raw_changes_ |= !change.is_raw && !frames_.back().locals.empty();
    const auto known = std::ranges::find(changes_, change.name, &TraceChange::name);
    if (known == changes_.end() || change.name.ends_with(')')) {
      changes_.push_back(std::move(change));
    } else {
      *known = std::move(change);
    }
  }
}

// A helper's row says which arguments it fills. Anything else shows as a change in the frame.
void Trace::note_call(const StepSight& step, const TraceValues& values, Instruction call) {
  const Progress& progress = progress_.back();
  const HelperProto* proto =
      call.is_call(CallKind::kHelper) ? find_proto(static_cast<HelperId>(call.imm)) : nullptr;
  if (!progress.callee.empty())
    note({{progress.callee + "()", progress.is_void ? "" : values.show(step.registers[0])}});
  bool has_filled = false;
  for (std::size_t i = 0; proto != nullptr && i + 1 < proto->arg_count(); ++i) {
    if (proto->args.at(i).type != ArgType::kPtrToUninitMem || !proto->args.at(i + 1).is_size())
      continue;
    note(values.describe_write(progress.before.at(i + 1),
                               static_cast<std::uint32_t>(progress.before.at(i + 2))));
    has_filled = true;
  }
  Bytes stack(progress.stack_before.size());
  const std::uint64_t bottom = frames_.back().base - stack.size();
  if (has_filled || !values.read(bottom, stack)) return;
  for (std::size_t at = 0; at < stack.size(); ++at) {
    const std::size_t first = at;
    while (at < stack.size() && stack[at] != progress.stack_before[at]) ++at;
    if (at != first) note(values.describe_write(bottom + first, at - first));
  }
}

void Trace::note_effects(const StepSight& step, const TraceValues& values) {
  const Progress& progress = progress_.back();
  if (!progress.last) return;
  const Instruction last = *progress.last;
  if (last.opcode == kCallOpcode) return note_call(step, values, last);
  if (writes_memory(last))
    note(values.describe_write(progress.before.at(last.dst) + last.offset, last.access_bytes()));
  for (std::size_t r = 0; r < kFrameRegister; ++r) {
    if (step.registers.at(r) != progress.before.at(r))
      note({{fmt::format("r{}", r), values.show(step.registers.at(r)), true}});
  }
}

// Returns the changes that the last instruction did not make.
std::vector<TraceChange> Trace::note_locals(const TraceValues& values, std::size_t slot) {
  TraceFrame& frame = frames_.back();
  const std::optional<Instruction> last = progress_.back().last;
  const bool has_looped = slot < std::exchange(frame.slot, slot);
  std::vector<TraceChange> others;
  for (std::size_t index = 0; index < frame.locals.size(); ++index) {
    const dwarf::Local& local = frame.locals[index];
    if (has_looped && !local.is_in_scope(slot)) frame.known[index].clear();
    const dwarf::Location* location = local.frame_offset ? nullptr : local.location_at(slot);
    if (location == nullptr) continue;
    std::vector<TraceChange> changes = values.update_local(index, *location);
    if (last && has_made(*last, *location)) {
      note(std::move(changes));
    } else {
      std::ranges::move(changes, std::back_inserter(others));
    }
  }
  return others;
}

void Trace::begin(const StepSight& step, const TraceValues& values, std::size_t slot) {
  Progress& progress = progress_.back();
  const std::optional<SourceLine> source = step.program.source_of(step.slot);
  progress.heading =
      source ? fmt::format("{}:{}: {}", file_name(source->file), source->line, source->text)
             : fmt::format("{}: {}", step.slot, print_instruction(step.program.code, step.slot));
  show_heading(progress.heading);
  const bool is_stub =
      linked_slot(step.program, step.slot + 1) == linked_slot(step.program, step.slot);
  const Instruction next = is_stub && progress.original != nullptr ? progress.original->code[slot]
                                                                   : step.program.code[step.slot];
  progress.last = next;
  progress.callee = name_callee(step.program, step.slot, next);
  progress.is_void = returns_nothing(step.program, step.slot, next);
  progress.before = step.registers;
  // A subprogram's own steps show what it writes.
  progress.stack_before.resize(progress.callee.empty() ? 0 : kFrameBytes);
  if (!values.read(frames_.back().base - progress.stack_before.size(), progress.stack_before))
    progress.stack_before.clear();
}

void Trace::show_heading(const std::string& heading) {
  if (heading == heading_) return;
  end_line();
  print_(printable(heading));
  heading_ = heading;
}

void Trace::end_line() {
  constexpr std::size_t kMostChanges = 32;
  std::vector<std::string> parts;
  for (const auto& [name, value, is_raw] : std::exchange(changes_, {})) {
    if (!is_raw || !hides_raw_changes_)
      parts.push_back(value.empty() ? name : fmt::format("{} = {}", name, value));
  }
  if (parts.size() > kMostChanges) {
    const std::size_t more = parts.size() - kMostChanges;
    parts.resize(kMostChanges);
    parts.push_back(fmt::format("and {} more", more));
  }
  if (!parts.empty()) print_("    " + printable(join(parts, ", ")));
  heading_.clear();
  hides_raw_changes_ = false;
}

void Trace::see(const StepSight& step) noexcept {
  if (failure_) return;
  try {
    const std::size_t linked = linked_slot(step.program, step.slot);
    if (step.slot != 0 && linked_slot(step.program, step.slot - 1) == linked) return;
    enter(step);
    const std::size_t slot =
        linked - linked_slot(step.program, progress_.back().function->first_slot);
    const TraceValues values(step, workspace_, frames_);
    note_effects(step, values);
    std::vector<TraceChange> others = note_locals(values, slot);
    begin(step, values, slot);
    note(std::move(others));
    if (!step.program.code[step.slot].is_exit()) return;
    note({{"return", values.show(step.registers[0])}});
    end_line();
    frames_.pop_back();
    progress_.pop_back();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Trace::finish() {
  workspace_ = nullptr;
  frames_.clear();
  progress_.clear();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  end_line();
}

}  // namespace skep::testing
