#pragma once

#include <libelf.h>

#include "base/bytes.h"
#include "base/error.h"

namespace skep::elf {

// Turns 64-bit ELF records of one type round, to big-endian or back.
inline void swap_records(MutableByteView records, Elf_Type type) {
  elf_version(EV_CURRENT);
  Elf_Data data{
      .d_buf = records.data(), .d_type = type, .d_version = EV_CURRENT, .d_size = records.size()};
  if (!records.empty() && elf64_xlatetof(&data, &data, ELFDATA2MSB) == nullptr)
    fail("broken table: {}", elf_errmsg(-1));
}

}  // namespace skep::elf
