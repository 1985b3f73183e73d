#include "elf/write_elf.h"

#include <elf.h>

#include <algorithm>

#include "base/error.h"
#include "elf/swap_records.h"

namespace skep::elf {
namespace {

class Writer {
 public:
  explicit Writer(const File& file) : file_(file) {}

  Bytes write() {
    image_.reserve(estimate_bytes());
    for (const Section& section : std::span(file_.sections).subspan(1)) {
      add(section.name,
          {.sh_type = section.type,
           .sh_flags = section.flags,
           .sh_size = section.size,
           .sh_addralign = section.alignment},
          section.bytes);
    }
    const std::uint32_t symbols = headers_.size();
    const std::uint32_t strings =
        symbols + 1 + std::ranges::count_if(file_.sections, [](const Section& section) {
          return !section.relocations.empty();
        });
    if (strings >= SHN_LORESERVE)
      fail("the output would have more than the limit of {} sections", SHN_LORESERVE);
    add_symbols(strings);
    for (std::uint32_t index = 1; index < file_.sections.size(); ++index)
      add_relocations(index, symbols);
    const std::uint32_t own_name = add_string(".strtab");
    add("", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, bytes_in(strings_));
    headers_.back().sh_name = own_name;

    image_.resize(round_up(image_.size(), 8));
    const std::uint8_t byte_order = file_.is_big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    write_unaligned(image_.data(),
                    Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                           byte_order, EV_CURRENT},
                               .e_type = ET_REL,
                               .e_machine = EM_BPF,
                               .e_version = EV_CURRENT,
                               .e_shoff = image_.size(),
                               .e_ehsize = sizeof(Elf64_Ehdr),
                               .e_shentsize = sizeof(Elf64_Shdr),
                               .e_shnum = static_cast<std::uint16_t>(headers_.size()),
                               .e_shstrndx = static_cast<std::uint16_t>(strings)});
    append(image_, in_file_order(headers_, ELF_T_SHDR));
    if (file_.is_big_endian) swap_records(std::span(image_).first(sizeof(Elf64_Ehdr)), ELF_T_EHDR);
    return std::move(image_);
  }

 private:
  std::size_t estimate_bytes() const {
    constexpr std::size_t kNameBytes = 64;
    std::size_t bytes = file_.symbols.size() * (sizeof(Elf64_Sym) + kNameBytes);
    for (const Section& section : file_.sections) {
      bytes += (2 * (sizeof(Elf64_Shdr) + kNameBytes)) + section.bytes.size() +
               (section.relocations.size() * sizeof(Elf64_Rel));
    }
    return bytes;
  }

  template <typename Record>
  ByteView in_file_order(std::vector<Record>& records, Elf_Type type) const {
    const MutableByteView bytes(reinterpret_cast<std::uint8_t*>(records.data()),
                                records.size() * sizeof(Record));
    if (file_.is_big_endian) swap_records(bytes, type);
    return bytes;
  }

  std::uint32_t add_string(std::string_view text) {
    if (text.empty()) return 0;
    strings_.append(text).push_back('\0');
    return strings_.size() - text.size() - 1;
  }

  void add(std::string_view name, Elf64_Shdr header, ByteView bytes) {
    image_.resize(round_up(image_.size(), 8));
    header.sh_name = add_string(name);
    header.sh_offset = image_.size();
    if (header.sh_type != SHT_NOBITS) header.sh_size = bytes.size();
    append(image_, bytes);
    headers_.push_back(header);
  }

  void add_symbols(std::uint32_t strings) {
    std::vector<Elf64_Sym> table;
    table.reserve(file_.symbols.size());
    for (const Symbol& symbol : file_.symbols) {
      table.push_back(
          {.st_name = add_string(symbol.name),
           .st_info = static_cast<std::uint8_t>(ELF64_ST_INFO(symbol.binding, symbol.type)),
           .st_other = symbol.visibility,
           .st_shndx = static_cast<std::uint16_t>(symbol.section),
           .st_value = symbol.value,
           .st_size = symbol.size});
    }
    const std::uint32_t locals = std::ranges::count(file_.symbols, STB_LOCAL, &Symbol::binding);
    add(".symtab",
        {.sh_type = SHT_SYMTAB,
         .sh_link = strings,
         .sh_info = locals,
         .sh_addralign = 8,
         .sh_entsize = sizeof(Elf64_Sym)},
        in_file_order(table, ELF_T_SYM));
  }

  void add_relocations(std::uint32_t index, std::uint32_t symbols) {
    const Section& section = file_.sections[index];
    if (section.relocations.empty()) return;
    std::vector<Elf64_Rel> table;
    table.reserve(section.relocations.size());
    for (const Relocation& relocation : section.relocations)
      table.push_back({relocation.offset, ELF64_R_INFO(relocation.symbol, relocation.type)});
    add(".rel" + section.name,
        {.sh_type = SHT_REL,
         .sh_flags = SHF_INFO_LINK,
         .sh_link = symbols,
         .sh_info = index,
         .sh_addralign = 8,
         .sh_entsize = sizeof(Elf64_Rel)},
        in_file_order(table, ELF_T_REL));
  }

  const File& file_;
  Bytes image_ = Bytes(sizeof(Elf64_Ehdr));
  std::vector<Elf64_Shdr> headers_{Elf64_Shdr{}};
  std::string strings_{'\0'};
};

}  // namespace

Bytes write_bpf_object(const File& file) { return Writer(file).write(); }

}  // namespace skep::elf
