#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "link/map_plan.h"
#include "link/program.h"
#include "linux/allowances.h"
#include "linux/features.h"
#include "verifier/memory/special_fields.h"

namespace skep::verifier {

// A program for many functions is verified as the same kind for one.
constexpr AttachType for_one_function(AttachType type) {
  using enum AttachType;
  return type == kTraceFentryMulti     ? kTraceFentry
         : type == kTraceFexitMulti    ? kTraceFexit
         : type == kTraceFsessionMulti ? kTraceFsession
                                       : type;
}

struct KnownMap {
  MapSpec spec;
  SpecialFields fields;
  const MapPlan* frozen = nullptr;  // Set if its contents can never change.
  std::optional<std::uint32_t> inner;
};

// What is being verified, and for which kernel. None of it changes during the walk.
class Subject {
 public:
  Subject(const Program& verified, std::span<const MapPlan> plans, Target& kernel_types,
          const KernelDescription& description);

  const Program& program;
  const KernelDescription& kernel;
  const Allowances allowances;
  std::vector<KnownMap> maps;   // The program's, and then their inner maps.
  bool is_replacement = false;  // Then its entry point takes what a global function does.

  bool has(Feature feature) const { return kernel.has(feature); }
  ProgramType type() const { return program.kind.type; }
  bool is(AttachType attach_type) const {
    return for_one_function(program.kind.attach_type) == attach_type &&
           type() != ProgramType::kStructOps;
  }
  bool is_gpl() const;
  bool is_sleepable() const { return (program.kind.flags & program_flag::kSleepable) != 0; }

  // The function, tracepoint, iterator or security hook that it is loaded for, without its module.
  std::string_view hook() const;

  // For a struct_ops program, whose hook is "STRUCT.MEMBER".
  std::string_view struct_ops() const { return hook().substr(0, hook().find('.')); }

  // Gives up unless it is loaded for something in the kernel's BTF.
  btf::Type traced_prototype() const;

  // The name that the kernel gives to an argument, whose ending may tell more than its type.
  std::string_view traced_argument_name(std::uint32_t index) const;

  bool is_configured(std::string_view option) const;

  // Whether it is verified once, alone, and not as part of each caller.
  bool is_global(std::size_t function) const;
  std::optional<std::size_t> find_exception_callback() const;

  // These give up without the kernel's BTF.
  btf::Type kernel_type(KernelType which) const;
  btf::Type kernel_struct(std::string_view name) const;
  std::optional<btf::Type> find_kernel_type(btf::Kind kind, std::string_view name) const;

  // The struct by which the kernel vouches for some of `holder`'s members.
  std::optional<btf::Type> find_promises(btf::Type holder, std::string_view ending) const;

  // Absent, or empty, for any other instruction than a call of one.
  std::optional<btf::Type> find_kfunc(Instruction call) const;
  std::string_view kfunc_name(Instruction call) const;

  const SpecialFields& fields_of(btf::Type own_type) const;

 private:
  Target& target_;
  mutable std::map<TypeId, SpecialFields> fields_;
  mutable std::map<std::pair<std::string_view, std::string_view>, std::optional<btf::Type>>
      promises_;
};

}  // namespace skep::verifier
