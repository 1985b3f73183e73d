#include "elf/executable.h"

#include <gelf.h>

#include <memory>
#include <optional>

#include "base/error.h"
#include "base/files.h"

namespace skep::elf {
namespace {

using Handle = std::unique_ptr<Elf, decltype(&elf_end)>;

// A library keeps its old versions of a function under the same name.
bool is_old_version(Elf_Data* versions, int index) {
  constexpr GElf_Versym kHidden = 0x8000;
  GElf_Versym version = 0;
  return gelf_getversym(versions, index, &version) != nullptr && (version & kHidden) != 0;
}

Elf_Scn* find_section(Elf* elf, std::uint32_t type, GElf_Shdr& header) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    if (gelf_getshdr(section, &header) != nullptr && header.sh_type == type) return section;
  }
  return nullptr;
}

std::optional<GElf_Sym> find_symbol(Elf* elf, std::uint32_t table, std::string_view name) {
  GElf_Shdr header{};
  Elf_Data* versions = table == SHT_DYNSYM
                           ? elf_getdata(find_section(elf, SHT_GNU_versym, header), nullptr)
                           : nullptr;
  Elf_Data* symbols = elf_getdata(find_section(elf, table, header), nullptr);
  std::optional<GElf_Sym> found;
  GElf_Sym symbol{};
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    const char* text = elf_strptr(elf, header.sh_link, symbol.st_name);
    if (text == nullptr || text != name || symbol.st_shndx == SHN_UNDEF) continue;
    if (!found || !is_old_version(versions, i)) found = symbol;
  }
  return found;
}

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

std::uint64_t find_function_offset(const std::string& path, std::string_view name) {
  const UniqueFd fd = open_for_reading(path);
  elf_version(EV_CURRENT);
  const Handle elf(elf_begin(fd.get(), ELF_C_READ, nullptr), elf_end);
  if (elf_kind(elf.get()) != ELF_K_ELF) fail("{} is not an ELF program or library", path);
  std::optional<GElf_Sym> symbol = find_symbol(elf.get(), SHT_DYNSYM, name);
  if (!symbol) symbol = find_symbol(elf.get(), SHT_SYMTAB, name);
  if (!symbol) fail("{} has no function {}", path, name);
  if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) {
    fail("{} in {} only chooses another function when the program starts; probe that one", name,
         path);
  }
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    const std::uint64_t offset = symbol->st_value - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 && offset < segment.p_filesz)
      return segment.p_offset + offset;
  }
  fail("{} in {} is not code", name, path);
}

}  // namespace skep::elf
