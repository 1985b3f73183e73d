#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "btf/core.h"
#include "link/program.h"

namespace skep {

// Applies the CO-RE relocations of one program.
class CoreRelocator {
 public:
  // The target's types with a name, in any flavour.
  using Finder = std::function<std::vector<btf::Type>(std::string_view name)>;

  using Records = std::span<const btf::CoreRelocation>;

  // Among the target's types of one name, `evidence` decides, in its order.
  CoreRelocator(Program& program, Finder find, std::vector<Records> evidence = {})
      : program_(program), find_(std::move(find)), evidence_(std::move(evidence)) {}

  // The record's position is a slot of the program.
  void apply(const btf::CoreRelocation& record);

 private:
  struct Candidates {
    std::vector<btf::Type> types;
    const btf::CoreRelocation* chosen_by = nullptr;  // The first that ruled some out.
  };

  const Candidates& candidates_for(btf::Type local);
  const btf::CoreAnswer& find_answer(const btf::CoreRelocation& record);
  std::string explain_absence(const btf::CoreRelocation& record);

  Program& program_;
  Finder find_;
  std::vector<Records> evidence_;
  std::map<TypeId, Candidates> candidates_;  // By local type.
  std::map<std::tuple<TypeId, std::uint32_t, btf::CoreKind>, btf::CoreAnswer> answers_;
};

}  // namespace skep
