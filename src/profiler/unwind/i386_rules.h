#pragma once

#include "profiler/unwind/cfi_row.h"
#include "profiler/unwind/rows.h"

// Rules for 32-bit x86 code, whose CFI numbers the registers in its own way.
namespace skep::profiler {

// As CfiRow::find. Only the return address and the stack and frame pointers are followed.
RegisterRule* find_32_bit_column(CfiRow& row, std::uint64_t column);

bpf::rule make_32_bit_rule(CfiRow row);

// From .eh_frame, and else by the frame pointer.
Rows read_32_bit_rows(const elf::NativeFile& file);

}  // namespace skep::profiler
