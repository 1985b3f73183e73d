#include "api/admission.h"

#include <algorithm>

#include "base/text.h"
#include "link/entry_points.h"
#include "loader/verification.h"
#include "verifier/kernel_log.h"

namespace skep::api {
namespace {

const std::string& section_of(const skep_instance& instance, const std::string& program) {
  const Object& object = instance.object->object();
  return object.functions[find_program(object, program)].section;
}

[[noreturn]] void refuse_section(const Host& host, const std::string& section) {
  std::vector<std::string> names;
  names.reserve(host.types.size());
  for (const HostType& type : host.types) names.push_back(type.section);
  refuse("its section is {}, and this engine takes only {} (see `allow_other_sections`)", section,
         list_some(names));
}

// Our engines see one type in all of the host's, so a tail call could leave a list of helpers.
void check_tail_calls(const skep_instance& instance, const Program& program, const HostType& type) {
  const Object& object = instance.object->object();
  for (const std::uint32_t plan : program.maps) {
    if (plan >= object.maps.size()) continue;
    for (const Reference& slot : object.maps[plan].slots) {
      if (slot.to.table != Table::kFunctions) continue;
      const std::string& target = object.name_of(slot.to);
      if (find_host_type(instance, target) != &type)
        refuse("map {} holds {}, which is not of type {}", object.maps[plan].name, target,
               type.section);
    }
  }
}

// Returns whether it calls any helper of the host's.
bool check_helpers(const Host& host, const Program& program, const HostType* type) {
  if (type != nullptr && type->helpers && !program.ksyms.empty())
    refuse("programs of type {} may not use {}", type->section, program.ksyms.front().name);
  bool calls_host = false;
  for (std::size_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const bool is_indirect = program.code[slot].opcode == kCallRegisterOpcode;
    if (!is_indirect && !program.code[slot].is_call(CallKind::kHelper)) continue;
    const auto helper = static_cast<HelperId>(program.code[slot].imm);
    calls_host |= host.helpers.contains(helper);
    if (type != nullptr && type->helpers && (is_indirect || !type->helpers->contains(helper)))
      refuse(program.annotate(slot,
                              fmt::format("programs of type {} may not call {}", type->section,
                                          is_indirect ? "through a register" : name_of(helper))));
  }
  return calls_host;
}

// Refuses a program that would be rejected. False if the verifier cannot tell.
bool passes_verifier(const skep_instance& instance, const Program& program) {
  const verifier::Verdict verdict = verify_for_user_engine(
      instance.object->object(), program, instance.object->plans(), instance.host->target);
  if (verdict.answer == verifier::Answer::kReject)
    note_log(verifier::format_kernel_log(program, verdict, verifier::log_level::kRejectedPath, {}));
  return !insist_on(verdict, "verifier");
}

}  // namespace

const HostType* find_host_type(const skep_instance& instance, const std::string& program) {
  const std::vector<HostType>& types = instance.host->types;
  if (types.empty()) return nullptr;
  const std::string& section = section_of(instance, program);
  const auto found = std::ranges::find_if(
      types, [&](const HostType& type) { return section.starts_with(type.section); });
  return found == types.end() ? nullptr : &*found;
}

void admit(const skep_instance& instance, const Program& program) {
  Host& host = *instance.host;
  const HostType* type = find_host_type(instance, program.name);
  if (type == nullptr && !host.takes_other_sections)
    refuse_section(host, section_of(instance, program.name));
  if (type != nullptr && type->helpers) check_tail_calls(instance, program, *type);
  const bool calls_host = check_helpers(host, program, type);
  if (!host.verifies) return;
  const bool can_verify = type == nullptr && instance.traced.program == nullptr && !calls_host;
  const bool is_verified = can_verify && passes_verifier(instance, program);
  if (!is_verified && !host.checked)
    refuse("it cannot be verified, and so needs an engine that is not `unchecked`");
}

}  // namespace skep::api
