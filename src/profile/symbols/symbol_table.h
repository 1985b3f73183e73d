#pragma once

#include <string>
#include <vector>

#include "profile/binary.h"

namespace skep::profile {

// Functions by address.
class SymbolTable {
 public:
  void add(const elf::NativeFile& file);
  void add_kernel();

  // Empty unless a function holds the address.
  std::string_view find(std::uint64_t address);

 private:
  struct Symbol {
    std::uint64_t start;
    std::uint32_t bytes;
    std::uint32_t name_at;
    std::uint32_t rank;  // Of several names for one function, the lowest is shown.
  };

  void add(std::string_view name, std::uint64_t start, std::uint64_t bytes, bool is_local);

  std::vector<Symbol> symbols_;
  std::string names_;
  bool is_sorted_ = true;
};

// As people write it: demangled, and without parameters or what a compiler adds for its copies.
std::string readable_name(std::string_view symbol);

}  // namespace skep::profile
