#pragma once

#include <cstdint>
#include <vector>

#include "elf/elf_file.h"

// A big-endian object's code and types are turned round as it is read, and back as it is written.
// Its data is not: without types, nothing says where one number ends and the next begins.
namespace skep {

// These point the sections at the bytes that they return. A little-endian file is left alone.
[[nodiscard]] std::vector<Bytes> convert_to_host_order(elf::File& file);
[[nodiscard]] std::vector<Bytes> convert_to_file_order(elf::File& file);

// Either way between the host's order and a file's.
constexpr std::uint64_t reorder(std::uint64_t number, bool is_big_endian) {
  return is_big_endian ? __builtin_bswap64(number) : number;
}

void swap_words(MutableByteView bytes);

}  // namespace skep
