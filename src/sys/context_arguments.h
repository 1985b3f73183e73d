#pragma once

#include <map>
#include <string_view>

#include "btf/btf.h"
#include "linux/program_types.h"

// `__arg_ctx` for kernels before 6.8, which know that a global function takes the context only by
// the name of the struct that its parameter points to. That name depends on the program's type.
namespace skep::sys {

class ContextArguments {
 public:
  // Unless the kernel knows the tag, declares each function that has it again for every context.
  // They go into the object's one BTF, since a program's must be its maps' too.
  void add_declarations(btf::Btf& types);

  // What to tell the kernel in place of `declaration`, in a program of this type.
  TypeId choose(TypeId declaration, ProgramType type) const;

 private:
  std::map<std::pair<TypeId, std::string_view>, TypeId> declarations_;  // By the context's name.
};

}  // namespace skep::sys
