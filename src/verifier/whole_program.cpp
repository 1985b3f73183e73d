#include "verifier/whole_program.h"

#include <algorithm>

#include "link/instruction_features.h"
#include "verifier/calls/attachment.h"
#include "verifier/helper_calls.h"
#include "verifier/rejection.h"

namespace skep::verifier {
namespace {

constexpr std::size_t kMostMaps = 64;
constexpr std::size_t kMostSubprograms = 256;

void check_map(const Subject& subject, const KnownMap& map) {
  const MapTypeInfo& type = info(map.spec.type);
  if (!subject.kernel.has(map.spec.type))
    reject("{} is a map of type {}, which came in Linux {}", map.spec.name, type.name,
           type.since.text());
  check_map_suits_program(subject, map);
}

// Both of these may return from the function that they are in.
void check_early_return(const Subject& subject, std::uint32_t slot) {
  const std::size_t function = subject.program.function_at(slot);
  if (function == 0) return;
  const std::optional<TypeId> declaration = subject.program.functions[function].declaration;
  const std::optional<btf::Type> result =
      declaration
          ? std::optional(subject.program.btf->type(*declaration).target().target().resolved())
          : std::nullopt;
  if (subject.has(Feature::kLdAbsInSubprogs) &&
      (!result || (!result->is(btf::Kind::kInt) && !result->is_enum()))) {
    reject_at(invalid("{} is not allowed in subprogs without BTF",
                      subject.program.code[slot].is_packet_load() ? "LD_ABS" : "tail_call"),
              slot,
              "this may return from its function, which therefore needs BTF and an integer result");
  }
}

// A new opcode is, and so is a new field of a load or a store. Other fields wait for the walk.
bool is_noticed_in_dead_code(const Subject& subject, Instruction instruction, Feature needed) {
  if (needed == Feature::kLoadAcquire) return !subject.has(Feature::kAtomics);
  return !instruction.is_alu() || instruction.alu_op() == AluOp::kEnd;
}

// Only an array with one element has a value at a fixed address.
void check_direct_value(const MapSpec& spec, std::uint32_t slot, std::uint32_t offset) {
  constexpr int kUnsupportedInKernel = 524;
  if (spec.type == MapType::kArena || spec.type == MapType::kInsnArray) return;
  if (offset >= 1U << 29)
    reject_at(invalid("direct value offset of {} is not allowed", offset), slot,
              "offset {} is too far into {}", offset, spec.name);
  if (spec.type != MapType::kArray && spec.type != MapType::kPercpuArray)
    reject_at(invalid("no direct value access support for this map type"), slot,
              "a value of {} has no fixed address", spec.name);
  if (spec.max_entries > 1 || offset >= spec.value_bytes)
    reject_at(with_error(spec.max_entries > 1 ? kUnsupportedInKernel : EINVAL,
                         "invalid access to map value pointer, value_size={} off={}",
                         spec.value_bytes, offset),
              slot, "offset {} is not in the only value of {}", offset, spec.name);
}

void check_instruction(const Subject& subject, std::uint32_t slot,
                       std::optional<std::size_t> exception_callback) {
  const Program& program = subject.program;
  const Instruction instruction = program.code[slot];
  if (instruction.is_packet_load() && program.functions.size() > 1 &&
      !subject.has(Feature::kLdAbsInSubprogs))
    reject_at(invalid("BPF_LD_[ABS|IND] instructions cannot be mixed with bpf-to-bpf calls"), slot,
              "this kernel allows no such load in a program that has functions");
  if (instruction.is_wide() && instruction.wide_kind() == WideKind::kKsym &&
      !subject.has(Feature::kKfuncKsyms) &&
      subject
          .kernel_type({static_cast<TypeId>(instruction.imm),
                        static_cast<std::uint32_t>(program.code.at(slot + 1).imm)})
          .is(btf::Kind::kFunction)) {
    reject_at(slot, "this kernel does not give a kernel function's address");
  }
  const std::optional<Feature> needed = feature_needed_by(instruction);
  if (needed && !subject.has(*needed) && is_noticed_in_dead_code(subject, instruction, *needed))
    reject_as_too_new(slot, *needed);
  if (instruction.is_packet_load() || is_tail_call(instruction)) check_early_return(subject, slot);
  if (subject.kfunc_name(instruction).starts_with("bpf_xdp_metadata_"))
    reject_at(invalid("metadata kfuncs require device-bound program"), slot,
              "this works only in a program that is bound to a device");
  if (instruction.is_call(CallKind::kSubprogram) &&
      program.function_at(instruction.target(slot)) == exception_callback)
    reject_at(invalid("insn {} cannot call exception cb directly", slot), slot,
              "the exception callback cannot be called directly");
  if (!instruction.is_wide() || instruction.wide_kind() == WideKind::kNumber ||
      instruction.names_function() || instruction.wide_kind() == WideKind::kKsym)
    return;
  const bool is_by_index = instruction.wide_kind() == WideKind::kMapByIndex ||
                           instruction.wide_kind() == WideKind::kMapValueByIndex;
  if (!is_by_index || static_cast<std::uint32_t>(instruction.imm) >= program.maps.size())
    reject_at(slot, "there is no such map");
  if (instruction.wide_kind() == WideKind::kMapValueByIndex && slot + 1 < program.code.size())
    check_direct_value(subject.maps[instruction.imm].spec, slot, program.code[slot + 1].imm);
}

}  // namespace

void reject_as_too_new(std::uint32_t slot, Feature needed) {
  throw Rejection{
      .cause = fmt::format("this instruction came in Linux {}", info(needed).since.text()),
      .slot = slot,
      .advice = "compile with a lower -mcpu, or do without what needs it",
      .diagnostic = {.error = EINVAL}};
}

void check_before_walk(const Subject& subject) {
  const Program& program = subject.program;
  const ProgramTypeInfo& type = info(subject.type());
  if (subject.type() == ProgramType::kExt || subject.type() == ProgramType::kUnspec)
    give_up(
        Remedy::kGiveProgramType,
        "a program that replaces a function is verified as its target's type, which is not known");
  if (subject.is_replacement && !subject.kernel.has(ProgramType::kExt))
    reject("freplace came in Linux {}", info(ProgramType::kExt).since.text());
  if (!subject.kernel.has(subject.type()))
    reject("programs of type {} came in Linux {}", type.name, type.since.text());
  check_attachment(subject);
  if (program.maps.size() > kMostMaps)
    reject(with_error(E2BIG, "The total number of maps per program has reached the limit of {}",
                      kMostMaps),
           "it uses {} maps, and the limit is {}", program.maps.size(), kMostMaps);
  if (program.functions.size() > kMostSubprograms)
    reject(with_error(E2BIG, "too many subprograms"), "it has {} functions, and the limit is {}",
           program.functions.size(), kMostSubprograms);
  const std::optional<std::size_t> exception_callback = subject.find_exception_callback();
  for (std::uint32_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots())
    check_instruction(subject, slot, exception_callback);
  for (const KnownMap& map : std::span(subject.maps).first(program.maps.size()))
    check_map(subject, map);
}

}  // namespace skep::verifier
