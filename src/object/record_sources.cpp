// Finds what type each call of an output helper sends, by following pointers forward through each
// program and into the functions that it calls.
//
// A register or a spilled stack slot holds a few facts, of which any may be true: it is this
// constant, this map, or a pointer at some offset from an origin. An origin is a frame, a global,
// or the instruction that returned or loaded the pointer. Types are noted by origin and offset as
// they are met: a map's value type at a lookup, a global's type, and whatever DWARF says of a
// pointer variable that is in a register there. Only at the end are they looked up for each call,
// since a reserved record gets its variable after the call.
//
// This is no verifier. Facts beyond a limit are dropped, and a wrong answer costs only a record
// that is shown with the wrong members.

#include "object/record_sources.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "linux/helpers.h"
#include "object/dwarf/debug_info.h"

namespace skep {
namespace {

struct Fact {
  enum class Kind : std::uint8_t { kUnknown, kNumber, kMap, kFrame, kGlobal, kResult };

  Kind kind{};
  std::uint32_t index = 0;  // Of the map, the section, or else the function.
  std::uint32_t slot = 0;   // Of a result; or for a frame, the call that it was passed to.
  std::int64_t offset = 0;  // Or the number.

  bool is_pointer() const { return kind >= Kind::kFrame; }
  auto operator<=>(const Fact&) const = default;
};

using Facts = std::vector<Fact>;  // None is the same as one kUnknown.

// Returns whether `into` grew.
bool merge_facts(Facts& into, const Facts& more) {
  constexpr std::size_t kMostFacts = 8;
  if (into == more) return false;
  if (into.empty()) into.emplace_back();
  const std::size_t before = into.size();
  for (const Fact& fact : more.empty() ? Facts(1) : more) {
    if (into.size() < kMostFacts && std::ranges::count(into, fact) == 0) into.push_back(fact);
  }
  return into.size() != before;
}

struct FlowState {
  std::array<Facts, 16> registers;  // As many as an instruction can name.
  std::map<std::int64_t, Facts> spills;

  bool merge(const FlowState& other) {
    bool has_grown = false;
    for (std::size_t r = 0; r < kFrameRegister; ++r)
      has_grown |= merge_facts(registers.at(r), other.registers.at(r));
    for (const auto& [offset, facts] : other.spills) {
      const auto [known, is_new] = spills.try_emplace(offset, facts);
      has_grown |= is_new || merge_facts(known->second, facts);
    }
    return has_grown;
  }
};

// Which registers an output helper takes its arguments in; 0 for the record that it returns.
struct OutputHelper {
  HelperId id;
  std::uint8_t map, data, size;
  std::optional<std::uint8_t> packet_bytes;  // In its upper half.
};

constexpr auto kOutputHelpers = std::to_array<OutputHelper>({
    {helper_id("perf_event_output"), 2, 4, 5, 3},
    {helper_id("skb_output"), 2, 4, 5, 3},
    {helper_id("xdp_output"), 2, 4, 5, 3},
    {helper_id("ringbuf_output"), 1, 2, 3},
    {helper_id("ringbuf_reserve"), 1, 0, 2},
});

// The types of all that starts at an offset in a value, outermost first.
void add_types_at(btf::Type type, std::uint64_t offset, std::vector<btf::Type>& types) {
  constexpr std::size_t kMostParts = 64;
  std::vector<std::pair<btf::Type, std::uint64_t>> parts{{type, offset}};
  for (std::size_t next = 0; next < parts.size(); ++next) {
    const auto [part, rest] = parts[next];
    if (rest == 0) types.push_back(part);
    const btf::Type whole = part.resolved();
    for (std::uint32_t i = 0; whole.is_composite() && i < whole.count(); ++i) {
      const btf::Type inner = whole.btf().type(whole.member(i).type);
      const std::uint64_t inside = rest - (whole.member(i).offset_bits / 8);
      if (parts.size() < kMostParts && inside < inner.size_bytes())
        parts.emplace_back(inner, inside);
    }
  }
}

class PointerFlow {
 public:
  explicit PointerFlow(const Object& object) : object_(object) {}

  std::vector<RecordSource> find() {
    for (std::uint32_t index = 0; index < object_.functions.size(); ++index) {
      if (object_.functions[index].is_program()) walk(index, {}, 0);
    }
    // Callbacks, and functions that nothing calls.
    for (std::uint32_t index = 0; index < object_.functions.size(); ++index) {
      if (!locals_.contains(index)) walk(index, {}, 0);
    }
    std::vector<RecordSource> sources;
    for (const auto& [call, data] : calls_) {
      const auto& [function, slot, map, bytes, appends] = call;
      RecordSource& source =
          sources.emplace_back(RecordSource{map, function, slot, bytes, appends});
      for (const Fact& fact : data) {
        for (const btf::Type type : pointees_[key_of(fact)]) source.types.push_back(type);
      }
      for (const Fact& fact : data) add_declared_types(fact, source.types);
    }
    return sources;
  }

 private:
  using Kind = Fact::Kind;
  using Call =
      std::tuple<std::uint32_t, std::uint32_t, std::uint32_t, std::optional<std::uint64_t>, bool>;

  // Variables share places in a frame, so there a pointer says nothing that lasts.
  static Fact key_of(const Fact& fact) { return fact.kind == Kind::kFrame ? Fact{} : fact; }

  void add_declared_types(const Fact& fact, std::vector<btf::Type>& types) {
    if (fact.kind == Kind::kFrame) {
      const auto held = dwarf::find_in_frame(locals_[fact.index], fact.slot, fact.offset);
      if (held && held->local->is_in_scope(fact.slot))
        add_types_at(held->local->type, held->offset, types);
    }
    for (const Variable& variable : object_.variables) {
      if (fact.kind != Kind::kGlobal || variable.section != fact.index) continue;
      const std::uint64_t offset = fact.offset - variable.offset;
      if (const auto type = offset < variable.size_bytes ? object_.type_of(variable) : std::nullopt)
        add_types_at(*type, offset, types);
    }
    for (const std::uint32_t map : looked_up_[{fact.kind, fact.index, fact.slot}]) {
      if (const auto type = object_.maps[map].spec.value()) add_types_at(*type, fact.offset, types);
    }
  }

  void note_pointer(const Facts& facts, btf::Type declared) {
    const btf::Type type = declared.resolved();
    if (!type.is(btf::Kind::kPointer) || !type.target().resolved().is_composite()) return;
    for (const Fact& fact : facts) {
      if (!key_of(fact).is_pointer()) continue;
      std::vector<btf::Type>& known = pointees_[fact];
      if (std::ranges::none_of(known, [&](btf::Type each) {
            return &each.btf() == &type.btf() && each.id() == type.target().id();
          }))
        known.push_back(type.target());
    }
  }

  // An argument of which the caller knows nothing is an origin of its own.
  void note_parameters(std::uint32_t index, FlowState& entry) {
    const std::optional<btf::Type> prototype = object_.type_of(object_.functions[index]);
    if (!prototype || !prototype->is(btf::Kind::kPrototype)) return;
    for (std::uint32_t i = 0; i < prototype->count() && i < kArgumentCount; ++i) {
      Facts& argument = entry.registers.at(i + 1);
      if (argument.empty()) argument = {{Kind::kResult, index, UINT32_MAX - i}};
      note_pointer(argument, object_.btf->type(prototype->parameter(i).type));
    }
  }

  // Returns what the function may return.
  Facts walk(std::uint32_t index, FlowState entry, int depth) {
    const Function& function = object_.functions[index];
    const auto [known, is_new] = locals_.try_emplace(index);
    if (is_new) known->second = dwarf::find_locals(object_, function);
    std::multimap<std::size_t, std::pair<std::uint8_t, btf::Type>> variables;  // By first slot.
    for (const dwarf::Local& local : known->second) {
      for (const dwarf::Location& location : local.locations) {
        if (const auto r = location.whole_register())
          variables.emplace(location.slots.first, std::pair(*r, local.type));
      }
    }
    note_parameters(index, entry);
    entry.registers[kFrameRegister] = {{Kind::kFrame, index}};

    Facts results;
    std::set<std::size_t> targets;
    for (std::size_t slot = 0; slot < function.code.size(); ++slot) {
      if (function.code[slot].is_jump()) targets.insert(function.code[slot].target(slot));
    }
    std::map<std::size_t, FlowState> states{{0, std::move(entry)}};
    std::set<std::size_t> pending{0};
    const auto reach = [&](std::size_t slot, const FlowState& state) {
      const auto [old, is_first] = states.try_emplace(slot, state);
      if (is_first || old->second.merge(state)) pending.insert(slot);
    };
    while (!pending.empty()) {
      std::size_t slot = pending.extract(pending.begin()).value();
      for (FlowState state = states[slot]; slot < function.code.size() && budget_ != 0; --budget_) {
        for (auto [each, end] = variables.equal_range(slot); each != end; ++each)
          note_pointer(state.registers.at(each->second.first), each->second.second);
        const Instruction instruction = function.code[slot];
        if (instruction.is_jump()) reach(instruction.target(slot), state);
        if (instruction.is_exit()) merge_facts(results, state.registers[0]);
        if (instruction.is_exit() || instruction.is_goto()) break;
        step(index, slot, state, depth);
        slot += instruction.slots();
        if (!targets.contains(slot)) continue;
        reach(slot, state);
        break;
      }
    }
    return results;
  }

  const Reference* find_reference(std::uint32_t index, std::size_t slot) const {
    const std::vector<Reference>& references = object_.functions[index].references;
    const auto found = std::ranges::lower_bound(references, slot, {}, &Reference::position);
    return found != references.end() && found->position == slot ? &*found : nullptr;
  }

  Fact load_wide(std::uint32_t index, std::size_t slot) const {
    const Code& code = object_.functions[index].code;
    const Reference* reference = find_reference(index, slot);
    if (reference == nullptr) {
      if (slot + 1 == code.size()) return {};
      return {Kind::kNumber, 0, 0, static_cast<std::int64_t>(wide_immediate(code, slot))};
    }
    const auto [table, which] = reference->to;
    if (table == Table::kMaps) return {Kind::kMap, which};
    if (table == Table::kSections) return {Kind::kGlobal, which, 0, reference->addend};
    if (table != Table::kVariables) return {};
    const Variable& variable = object_.variables[which];
    return {Kind::kGlobal, variable.section, 0, variable.offset + reference->addend};
  }

  static Facts compute(Instruction instruction, const FlowState& state) {
    const bool is_immediate = !instruction.has_register_source();
    const bool is_move = instruction.alu_op() == AluOp::kMov;
    if (is_move && is_immediate) {
      const bool is_wide = instruction.type() == InstructionClass::kAlu64;
      return {{Kind::kNumber, 0, 0, is_wide ? instruction.imm : instruction.imm & 0xffffffffLL}};
    }
    if (!is_move && (instruction.alu_op() != AluOp::kAdd || !is_immediate)) return {};
    Facts facts = state.registers.at(is_move ? instruction.src : instruction.dst);
    for (Fact& fact : facts) {
      if (!is_move && fact.is_pointer()) fact.offset += instruction.imm;
      if (!is_move && !fact.is_pointer()) fact = {};
    }
    return facts;
  }

  void step(std::uint32_t index, std::uint32_t slot, FlowState& state, int depth) {
    const Instruction instruction = object_.functions[index].code[slot];
    Facts& target = state.registers.at(instruction.dst);
    if (instruction.is_alu()) {
      target = compute(instruction, state);
    } else if (instruction.is_wide()) {
      target = {load_wide(index, slot)};
    } else if (instruction.is_load()) {
      const auto spill = state.spills.find(instruction.offset);
      if (instruction.src == kFrameRegister && spill != state.spills.end()) {
        target = spill->second;
      } else {
        target.assign(instruction.access_bytes() == kSlotBytes ? 1 : 0,
                      {Kind::kResult, index, slot});
      }
    } else if (instruction.is_store() && instruction.dst == kFrameRegister) {
      state.spills.erase(instruction.offset);
      if (instruction.type() == InstructionClass::kStx && instruction.access_bytes() == kSlotBytes)
        state.spills[instruction.offset] = state.registers.at(instruction.src);
    } else if (instruction.opcode == kCallOpcode) {
      state.registers[0] = call(index, slot, state, depth);
      std::fill_n(state.registers.begin() + 1, kArgumentCount, Facts());
    }
  }

  Facts call(std::uint32_t index, std::uint32_t slot, FlowState& state, int depth) {
    constexpr int kMostCalls = 8;
    const Fact result{Kind::kResult, index, slot};
    for (Facts& argument : std::span(state.registers).subspan(1, kArgumentCount)) {
      for (Fact& fact : argument) {
        if (fact.kind == Kind::kFrame && fact.index == index) fact.slot = slot;
      }
    }
    if (const Reference* callee = find_reference(index, slot)) {
      if (callee->to.table != Table::kFunctions || depth == kMostCalls) return {result};
      std::vector<Facts> arguments(&state.registers[1], &state.registers[kArgumentCount + 1]);
      const auto [known, is_new] = results_.try_emplace({callee->to.index, arguments});
      FlowState entry;
      std::ranges::move(arguments, entry.registers.begin() + 1);
      if (is_new) known->second = walk(callee->to.index, std::move(entry), depth + 1);
      return known->second;
    }
    const auto helper = static_cast<HelperId>(object_.functions[index].code[slot].imm);
    const HelperProto* proto = find_proto(helper);
    for (const Fact& map : state.registers[1]) {
      if (map.kind == Kind::kMap && proto != nullptr &&
          proto->result.type == RetType::kPtrToMapValue)
        looked_up_[result].insert(map.index);
    }
    state.registers[0] = {result};
    const auto* output = std::ranges::find(kOutputHelpers, helper, &OutputHelper::id);
    if (output != kOutputHelpers.end()) note_output(index, slot, *output, state);
    return {result};
  }

  void note_output(std::uint32_t index, std::uint32_t slot, const OutputHelper& helper,
                   const FlowState& state) {
    const auto facts_in = [&](std::uint8_t r) {
      return state.registers.at(r).empty() ? Facts(1) : state.registers.at(r);
    };
    const bool appends =
        helper.packet_bytes && std::ranges::any_of(facts_in(*helper.packet_bytes), [](Fact flags) {
          return flags.kind != Kind::kNumber || flags.offset >> 32 != 0;
        });
    for (const Fact& map : facts_in(helper.map)) {
      if (map.kind != Kind::kMap) continue;
      for (const Fact& size : facts_in(helper.size)) {
        const auto bytes =
            size.kind == Kind::kNumber ? std::optional<std::uint64_t>(size.offset) : std::nullopt;
        for (const Fact& data : facts_in(helper.data))
          calls_[{index, slot, map.index, bytes, appends}].insert(data);
      }
    }
  }

  const Object& object_;
  std::size_t budget_ = 10'000'000;                                // In instructions.
  std::map<std::uint32_t, std::span<const dwarf::Local>> locals_;  // Of each function walked.
  std::map<std::pair<std::uint32_t, std::vector<Facts>>, Facts>
      results_;  // By callee and arguments.
  std::map<Call, std::set<Fact>> calls_;
  std::map<Fact, std::vector<btf::Type>> pointees_;
  std::map<Fact, std::set<std::uint32_t>> looked_up_;
};

}  // namespace

std::vector<RecordSource> find_record_sources(const Object& object) {
  return PointerFlow(object).find();
}

}  // namespace skep
