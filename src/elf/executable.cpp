#include "elf/executable.h"

#include <gelf.h>

#include <memory>

#include "base/error.h"

namespace skep::elf {
namespace {

using Handle = std::unique_ptr<Elf, decltype(&elf_end)>;

}  // namespace

ByteView find_section(ByteView image, std::string_view name) {
  elf_version(EV_CURRENT);
  const Handle elf(elf_memory(pointer_to<char>(address_of(image.data())), image.size()), elf_end);
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf.get(), &names) != 0) fail("the ELF file is broken: {}", elf_errmsg(-1));
  for (Elf_Scn* section = elf_nextscn(elf.get(), nullptr); section != nullptr;
       section = elf_nextscn(elf.get(), section)) {
    GElf_Shdr header{};
    const char* found = gelf_getshdr(section, &header) == nullptr
                            ? nullptr
                            : elf_strptr(elf.get(), names, header.sh_name);
    if (found != nullptr && found == name) return slice(image, header.sh_offset, header.sh_size);
  }
  fail("the ELF file has no section {}", name);
}

}  // namespace skep::elf
