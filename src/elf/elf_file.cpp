#include "elf/elf_file.h"

#include <gelf.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "elf/identify.h"
#include "elf/swap_records.h"

namespace skep::elf {
namespace {

[[noreturn]] void fail_in_libelf(std::string_view what) {
  fail("broken {}: {}", what, elf_errmsg(-1));
}

class Reader {
 public:
  Reader(ByteView image, DebugRelocations debug) : image_(image), debug_(debug) {
    elf_version(EV_CURRENT);
    // libelf only reads through this pointer, as long as nothing is updated.
    char* memory = const_cast<char*>(as_text(image).data());
    elf_.reset(elf_memory(memory, image.size()));
    if (!elf_) fail_in_libelf("ELF header");
  }

  File read() {
    file_.is_big_endian = image_[EI_DATA] == ELFDATA2MSB;
    read_sections();
    const auto table = std::ranges::find(headers_, SHT_SYMTAB, &GElf_Shdr::sh_type);
    if (table == headers_.end()) fail("no symbol table; strip BPF objects with llvm-strip -g only");
    with_context("symbol table", [&] { read_symbols(table - headers_.begin()); });
    for (std::size_t index = 0; index < headers_.size(); ++index) {
      if (headers_[index].sh_type != SHT_REL && headers_[index].sh_type != SHT_RELA) continue;
      with_context("section", file_.sections[index].name, [&] { read_relocations(index); });
    }
    return std::move(file_);
  }

 private:
  std::string_view string_at(std::size_t table, std::size_t offset) {
    const char* text = elf_strptr(elf_.get(), table, offset);
    if (text == nullptr) fail_in_libelf("name");
    return text;
  }

  Elf_Data* data_of(std::size_t index) {
    Elf_Data* data = elf_getdata(elf_getscn(elf_.get(), index), nullptr);
    if (data == nullptr) fail_in_libelf("section data");
    return data;
  }

  void read_sections() {
    std::size_t count = 0;
    std::size_t names = 0;
    if (elf_getshdrnum(elf_.get(), &count) != 0 || elf_getshdrstrndx(elf_.get(), &names) != 0) {
      fail_in_libelf("section headers");
    }
    headers_.resize(count);
    file_.sections.resize(count);
    for (std::size_t index = 1; index < count; ++index) {
      with_context("section", index, [&] { read_section(index, names); });
    }
  }

  void read_section(std::size_t index, std::size_t names) {
    GElf_Shdr& header = headers_[index];
    if (gelf_getshdr(elf_getscn(elf_.get(), index), &header) == nullptr) fail_in_libelf("header");
    file_.sections[index] = {
        .name = std::string(string_at(names, header.sh_name)),
        .type = header.sh_type,
        .flags = header.sh_flags,
        .alignment = std::max<std::uint64_t>(header.sh_addralign, 1),
        .size = header.sh_size,
        .bytes = header.sh_type == SHT_NOBITS ? ByteView{}
                                              : slice(image_, header.sh_offset, header.sh_size),
    };
  }

  void read_symbols(std::size_t table) {
    Elf_Data* data = data_of(table);
    const auto wide = std::ranges::find(headers_, SHT_SYMTAB_SHNDX, &GElf_Shdr::sh_type);
    Elf_Data* wide_indices = wide == headers_.end() ? nullptr : data_of(wide - headers_.begin());
    const int count = static_cast<int>(data->d_size / sizeof(Elf64_Sym));
    file_.symbols.reserve(count);
    for (int index = 0; index < count; ++index) {
      GElf_Sym entry;
      Elf32_Word section = 0;
      if (gelf_getsymshndx(data, wide_indices, index, &entry, &section) == nullptr) {
        fail_in_libelf("symbol");
      }
      if (entry.st_shndx != SHN_XINDEX) {
        section = entry.st_shndx < SHN_LORESERVE ? entry.st_shndx : 0;
      }
      if (section >= headers_.size()) fail("symbol {} is in unknown section {}", index, section);
      file_.symbols.push_back({
          .name = string_at(headers_[table].sh_link, entry.st_name),
          .value = entry.st_value,
          .size = entry.st_size,
          .section = section,
          .type = static_cast<std::uint8_t>(GELF_ST_TYPE(entry.st_info)),
          .binding = static_cast<std::uint8_t>(GELF_ST_BIND(entry.st_info)),
          .visibility = static_cast<std::uint8_t>(GELF_ST_VISIBILITY(entry.st_other)),
          .is_common = entry.st_shndx == SHN_COMMON,
      });
    }
  }

  void read_relocations(std::size_t table) {
    const GElf_Shdr& header = headers_[table];
    if (header.sh_info >= headers_.size()) fail("applies to unknown section {}", header.sh_info);
    Section& target = file_.sections[header.sh_info];
    if (target.name.starts_with(".debug") && debug_ == DebugRelocations::kSkipped) return;
    if (target.name.starts_with(".BTF")) return;  // Its records name their sections themselves.
    Bytes swapped;
    if (file_.is_big_endian) {
      swapped = to_bytes(file_.sections[table].bytes);
      swap_records(swapped, header.sh_type == SHT_RELA ? ELF_T_RELA : ELF_T_REL);
    }
    ByteReader reader(file_.is_big_endian ? swapped : file_.sections[table].bytes);
    target.relocations.reserve(reader.remaining() / sizeof(Elf64_Rel));
    while (reader.remaining() > 0) {
      const auto entry = reader.read<Elf64_Rel>();
      const Relocation relocation{
          .offset = entry.r_offset,
          .type = static_cast<std::uint32_t>(ELF64_R_TYPE(entry.r_info)),
          .symbol = static_cast<std::uint32_t>(ELF64_R_SYM(entry.r_info)),
          .addend = header.sh_type == SHT_RELA ? reader.read<std::int64_t>() : 0,
      };
      if (relocation.symbol >= file_.symbols.size()) {
        fail("the relocation at offset {} names unknown symbol {}", entry.r_offset,
             relocation.symbol);
      }
      target.relocations.push_back(relocation);
    }
  }

  ByteView image_;
  DebugRelocations debug_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, &elf_end};
  std::vector<GElf_Shdr> headers_;
  File file_;
};

}  // namespace

const Section* File::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &Section::name);
  return found == sections.end() ? nullptr : &*found;
}

File read_bpf_object(ByteView image, DebugRelocations debug) {
  expect_bpf_header(image);
  return Reader(image, debug).read();
}

}  // namespace skep::elf
