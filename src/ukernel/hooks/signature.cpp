#include "ukernel/hooks/signature.h"

#include <fmt/core.h>

#include "ukernel/hooks/registers.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

std::optional<btf::Type> find_prototype(World& world, const std::string& function) {
  const auto found = world.objects.find_in_kernel(btf::Kind::kFunction, function);
  return found ? std::optional(found->target()) : std::nullopt;
}

// Only the functions that the kernel makes for a tracepoint have names for its arguments.
std::optional<btf::Type> find_tracepoint_prototype(World& world, std::string_view name) {
  for (const char* prefix : {"__probestub_", "__traceiter_", "__bpf_trace_"}) {
    if (const auto found = find_prototype(world, fmt::format("{}{}", prefix, name))) return found;
  }
  const auto type =
      world.objects.find_in_kernel(btf::Kind::kTypedef, fmt::format("btf_trace_{}", name));
  return type ? std::optional(type->resolved().target()) : std::nullopt;
}

// Likewise an operation's are in its stub, where it has one.
std::optional<btf::Type> find_operation_prototype(World& world, std::string_view operation) {
  const std::string_view table = operation.substr(0, operation.find('.'));
  const std::string_view name = operation.substr(std::min(table.size() + 1, operation.size()));
  if (const auto stub = find_prototype(world, fmt::format("{}__{}", table, name))) return stub;
  const std::optional<btf::Type> type = world.objects.find_type(table);
  const auto member =
      type && type->is_composite() ? world.objects.find_member(*type, name) : std::nullopt;
  if (!member) return std::nullopt;
  const btf::Type pointer = type->btf().type(member->type).resolved();
  return pointer.is(btf::Kind::kPointer) ? std::optional(pointer.target().resolved())
                                         : std::nullopt;
}

}  // namespace

std::size_t Signature::words() const {
  std::size_t count = 0;
  for (const Parameter& parameter : parameters) count += parameter.words();
  return count;
}

bool is_in_user_space(const ProgramKind& kind) {
  const bool is_usdt =
      kind.hook == Hook::kUsdt || (kind.hook == Hook::kNone && kind.attach_type == AttachType{});
  return kind.type == ProgramType::kKprobe &&
         (kind.hook == Hook::kUprobe || kind.hook == Hook::kUretprobe || is_usdt ||
          kind.attach_type == AttachType::kTraceUprobeMulti ||
          kind.attach_type == AttachType::kTraceUprobeSession);
}

Signature find_signature(World& world, const ProgramKind& kind) {
  // Without a module before it, or an offset after it.
  std::string name = kind.target.substr(kind.target.find(':') + 1);
  name = name.substr(0, name.find('+'));
  Signature signature;
  if (name.empty() || is_in_user_space(kind) || kind.type == ProgramType::kTracepoint)
    return signature;
  const bool is_tracepoint =
      kind.hook == Hook::kRawTracepoint || kind.attach_type == AttachType::kTraceRawTp;
  std::optional<btf::Type> prototype;
  if (kind.type == ProgramType::kStructOps) {
    prototype = find_operation_prototype(world, name);
  } else if (is_tracepoint) {
    prototype = find_tracepoint_prototype(world, name);
  } else {
    if (kind.type == ProgramType::kLsm) name.insert(0, "bpf_lsm_");
    if (kind.attach_type == AttachType::kTraceIter) name.insert(0, "bpf_iter_");
    if (kind.hook == Hook::kKsyscall || kind.hook == Hook::kKretsyscall)
      name.insert(0, registers_of(world).syscall_prefix);
    prototype = find_prototype(world, signature.function = name);
  }
  if (!prototype || !prototype->is(btf::Kind::kPrototype)) return signature;
  signature.is_known = true;
  for (std::uint32_t i = is_tracepoint ? 1 : 0; i < prototype->count(); ++i) {
    const btf::Parameter parameter = prototype->parameter(i);
    // A suffix such as "__nullable" is for the verifier.
    const std::string_view bare = parameter.name.substr(0, parameter.name.find("__", 1));
    if (parameter.type != TypeId::kVoid)
      signature.parameters.push_back({std::string(bare), prototype->btf().type(parameter.type)});
  }
  if (!prototype->target().resolved().is(btf::Kind::kVoid)) signature.result = prototype->target();
  return signature;
}

}  // namespace skep::ukernel
