#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace skep::profile {

// The names of a .NET assembly's methods, by ECMA-335, and where their ready-to-run code is.
class Assembly {
 public:
  explicit Assembly(ByteView image);

  // "Namespace.Type.Method", for a row of the table of methods, from 1.
  const std::string& name_of(std::uint32_t row) const;

  // The row of the method whose code is at an offset of the file. Absent for a generic one's
  // instance, and for a handler of exceptions.
  std::optional<std::uint32_t> method_at(std::uint64_t offset) const;

 private:
  struct Code {
    std::uint64_t end;
    std::uint32_t row;
  };

  std::vector<std::string> names_;
  std::map<std::uint64_t, Code> code_;  // By start.
};

}  // namespace skep::profile
