#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "link/program.h"
#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

// The addresses of the kernel's functions and variables. They outlast a reset, since loaded
// programs hold them.
class Symbols : Pinned {
 public:
  explicit Symbols(World& world) : world_(world) {}

  std::uint64_t place(const Program& program, const Ksym& ksym);

  // It depends only on the name. No memory is there.
  std::uint64_t function(std::string_view name);

  // Every variable has a copy for each CPU, this far apart. Absent if no program names it.
  struct Variable {
    std::uint64_t address = 0;
    std::uint64_t cpu_stride = 0;
    std::shared_ptr<const btf::Btf> own_types;
    std::optional<btf::Type> type;
  };
  const Variable* find_variable(std::string_view name) const;
  const Variable* variable_at(std::uint64_t address) const;

  // The function that an address lies in, and how far in.
  std::optional<std::pair<std::string, std::uint64_t>> name_address(std::uint64_t address) const;

  static constexpr std::uint64_t kFunctionBytes = 256;

 private:
  World& world_;
  std::map<std::uint64_t, std::string> functions_;
  std::map<std::string, Variable, std::less<>> variables_;
};

}  // namespace skep::ukernel
