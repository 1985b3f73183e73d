#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "object/dwarf/locals.h"
#include "object/object.h"

namespace skep::dwarf {

// What one file's DWARF adds to its BTF. It is read when it is first asked for, and DWARF that is
// broken counts as none.
class DebugInfo {
 public:
  explicit DebugInfo(ByteView image) : image_(to_bytes(image)) {}

  struct DescribedFunction {
    std::string name;
    Code code;
    std::uint32_t line = 0;
    std::vector<Local> locals;
  };

  const std::vector<DescribedFunction>& functions() const;

  // Those of every variable, and all that have a name.
  const btf::Btf& types() const;

 private:
  void read() const;

  mutable std::once_flag is_read_;
  mutable Bytes image_;
  mutable btf::Btf types_;
  mutable std::vector<DescribedFunction> functions_;
};

// Empty if the function came from a file without DWARF.
std::span<const Local> find_locals(const Object& object, const Function& function);

}  // namespace skep::dwarf
