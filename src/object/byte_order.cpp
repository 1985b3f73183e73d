#include "object/byte_order.h"

#include <elf.h>

#include <algorithm>

#include "base/error.h"
#include "isa/instruction.h"

namespace skep {
namespace {

void swap_instructions(MutableByteView code) {
  for (; code.size() >= kSlotBytes; code = code.subspan(kSlotBytes)) {
    code[1] = std::rotl(code[1], 4);  // The two registers.
    std::ranges::reverse(code.subspan(2, 2));
    std::ranges::reverse(code.subspan(4, 4));
  }
}

// .BTF and .BTF.ext start with a 16-bit magic number and two bytes. All after that is 32-bit words,
// but for the strings of .BTF.
void swap_types(MutableByteView bytes, bool has_strings, bool is_in_host_order) {
  constexpr std::size_t kFirstWord = 4;
  const auto part = [&](std::uint64_t offset, std::uint64_t length) {
    slice(bytes, offset, length);  // Fails unless it is all there.
    return bytes.subspan(offset, length);
  };
  const auto header_word = [&](std::size_t index) -> std::uint64_t {
    const auto word = read_unaligned<std::uint32_t>(part(kFirstWord + (index * 4), 4).data());
    return is_in_host_order ? word : __builtin_bswap32(word);
  };
  const std::uint64_t header_bytes = header_word(0);
  if (has_strings) swap_words(part(header_bytes + header_word(1), header_word(2)));
  swap_words(part(kFirstWord, (has_strings ? header_bytes : bytes.size()) - kFirstWord));
  std::swap(bytes[0], bytes[1]);
}

std::vector<Bytes> swap_sections(elf::File& file, bool is_in_host_order) {
  std::vector<Bytes> swapped;
  if (!file.is_big_endian) return swapped;
  for (elf::Section& section : file.sections) {
    const bool is_code = (section.flags & SHF_EXECINSTR) != 0;
    if (!is_code && section.name != ".BTF" && section.name != ".BTF.ext") continue;
    Bytes& bytes = swapped.emplace_back(to_bytes(section.bytes));
    section.bytes = bytes;
    with_context("section", section.name, [&] {
      is_code ? swap_instructions(bytes)
              : swap_types(bytes, section.name == ".BTF", is_in_host_order);
    });
  }
  return swapped;
}

}  // namespace

std::vector<Bytes> convert_to_host_order(elf::File& file) { return swap_sections(file, false); }

std::vector<Bytes> convert_to_file_order(elf::File& file) { return swap_sections(file, true); }

void swap_words(MutableByteView bytes) {
  for (; bytes.size() >= 4; bytes = bytes.subspan(4)) std::ranges::reverse(bytes.first(4));
}

}  // namespace skep
