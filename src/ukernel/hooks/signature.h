#pragma once

#include <optional>
#include <string>
#include <vector>

#include "link/program.h"

namespace skep::ukernel {

class World;

// What a hook passes to its programs, as the kernel's types say.
struct Signature {
  struct Parameter {
    std::string name;  // It may be empty.
    btf::Type type;

    // A struct is passed in as many registers as it needs.
    std::size_t words() const { return (type.size_bytes() + 7) / 8; }
  };

  std::string function;  // Where it is, if that is a function of the kernel's.
  bool is_known = false;
  std::vector<Parameter> parameters;
  std::optional<btf::Type> result;

  std::size_t words() const;
};

Signature find_signature(World& world, const ProgramKind& kind);

bool is_in_user_space(const ProgramKind& kind);

}  // namespace skep::ukernel
