#pragma once

#include "btf/btf.h"

// Ways in which two types, from different sets, can be alike. All look through typedefs and
// qualifiers.
namespace skep::btf {

// Both of one kind, where the two sizes of enum count as one.
bool are_same_kind(Type a, Type b);

// Whether a field of the target's type can be read where the local one was expected.
bool are_compatible_fields(Type local, Type target);

// The same shape of pointers, arrays and prototypes, whatever the names and sizes.
bool are_compatible_types(Type local, Type target);

// What bpf_core_type_matches asks: the target has all that the local type has, by name.
bool matches(Type local, Type target);

// Whether two files' declarations of one symbol agree.
bool are_same_declaration(Type a, Type b);

}  // namespace skep::btf
