#pragma once

#include <span>
#include <string_view>

#include "isa/instruction.h"

namespace skep::test {

// A family of programs that grow in one way, so as to be hard on some part of a compiler. Each is
// `before`, `rising` for i from 0 up, `middle`, `falling` for i down to 0, an exit, and then
// `callees` for each i. The parts are assembly, with ";" between lines and these in braces:
//
//   i, next   i and i + 1         n      how many there are
//   any       some other i        r      one of eight registers, in turn
//   word      a stack word's distance from r10, in turn; also `next_word` and `byte`
//
// At first r6 is the context, r7 points to 512 bytes, and the other registers are unknown.
struct Shape {
  std::string_view name;
  std::string_view before;
  std::string_view rising;
  std::string_view middle;
  std::string_view falling;
  std::string_view callees;
};

std::span<const Shape> program_shapes();

// An XDP program of about so many slots, which uses generated_maps() and ends without a fault.
Code make_shaped_program(const Shape& shape, std::size_t slots);

}  // namespace skep::test
