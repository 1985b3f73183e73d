#pragma once

#include <string>

#include "verifier/subject.h"
#include "verifier/walk/state.h"

// The verifier's knowledge in words.
namespace skep::verifier {

// "a pointer to the packet"
std::string name_kind(const Register& value);

// "a pointer to a value of 16 bytes in table, at an offset from 0 to 255"
std::string describe(const Subject& subject, const Register& value);

// The kernel's name for what a register holds: "map_value_or_null", "trusted_ptr_".
std::string log_type(const Register& value);

// As above, followed by the name of its struct, if it points to one.
std::string log_full_type(const Register& value);

// "(0x0; 0x7)"
std::string log_bits(const Register& value);

// In the manner of the kernel's log: "R1=ctx() R2=scalar(umax=255) fp-8=0".
std::string log_frame(const Subject& subject, const Frame& frame);

// "; return 0; @ filter.c:12"
std::string log_source_line(const SourceLine& source);

// "r6" or "the stack at r10-16"
std::string name_place(Place place);

}  // namespace skep::verifier
