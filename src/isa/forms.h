#pragma once

#include <span>
#include <string>

#include "isa/instruction.h"

namespace skep {

// One way to write an instruction. The table of forms is the only description of the syntax and
// of what is valid: the printer fills a form in, and the assembler matches text against it.
struct Form {
  // Fields that no placeholder covers must have exactly these values.
  Instruction fixed;

  // LLVM's syntax, with placeholders:
  //   $d $s  a register number           $i  the immediate     $w  a 64-bit immediate
  //   $o     "+ 8", the offset           $n  a wide load's second immediate
  //   $j     "+8", a jump in the offset  $J  a jump or call in the immediate
  //   $k     the offset as a plain number
  std::string pattern;

  bool has_dst = false;
  bool has_src = false;
  bool has_offset = false;
  bool has_imm = false;
};

std::span<const Form> all_forms();

// Null if the instruction is not valid.
const Form* find_form(Instruction instruction);

}  // namespace skep
