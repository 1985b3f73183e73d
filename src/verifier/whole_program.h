#pragma once

#include <cstdint>

#include "verifier/subject.h"

// The rules that hold for every instruction and map of a program, whether a path reaches it or not.
namespace skep::verifier {

void check_before_walk(const Subject& subject);

[[noreturn]] void reject_as_too_new(std::uint32_t slot, Feature needed);

}  // namespace skep::verifier
