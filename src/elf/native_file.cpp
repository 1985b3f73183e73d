#include "elf/native_file.h"

#include <gelf.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace skep::elf {
namespace {

#ifdef __aarch64__
constexpr std::uint16_t kMachine = EM_AARCH64;
constexpr std::string_view kMachineName = "arm64";
constexpr std::uint32_t kRelativeRelocation = R_AARCH64_RELATIVE;
#else
constexpr std::uint16_t kMachine = EM_X86_64;
constexpr std::string_view kMachineName = "x86-64";
constexpr std::uint32_t kRelativeRelocation = R_X86_64_RELATIVE;
#endif

constexpr std::uint64_t kLargestSection = std::uint64_t{4} << 30;

std::string_view name_at(ByteView strings, std::uint64_t offset) {
  return offset < strings.size() ? as_c_string(strings.subspan(offset)) : "";
}

template <typename Entry>
void for_each_entry(ByteView table, const auto& visit) {
  for (ByteReader reader(table); reader.remaining() >= sizeof(Entry);) visit(reader.read<Entry>());
}

void add_notes(ByteView all, std::uint64_t unit, std::vector<Note>& notes) {
  for (std::uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= all.size();) {
    const auto header = read_unaligned<Elf64_Nhdr>(&all[at]);
    const std::uint64_t start = round_up(at + sizeof header + header.n_namesz, unit);
    if (start + header.n_descsz > all.size()) break;
    notes.push_back({std::string(as_c_string(slice(all, at + sizeof header, header.n_namesz))),
                     header.n_type, to_bytes(slice(all, start, header.n_descsz))});
    at = round_up(start + header.n_descsz, unit);
  }
}

Elf64_Chdr read_header(ByteReader& reader, bool is_32_bit) {
  if (!is_32_bit) return reader.read<Elf64_Chdr>();
  const auto header = reader.read<Elf32_Chdr>();
  return {header.ch_type, 0, header.ch_size, header.ch_addralign};
}

// What older tools put before the data of a .zdebug section: "ZLIB", and a big-endian size.
Elf64_Chdr read_gnu_header(ByteReader& reader) {
  reader.take(4);
  return {ELFCOMPRESS_ZLIB, 0, __builtin_bswap64(reader.read<std::uint64_t>()), 1};
}

}  // namespace

bool NativeSection::is_compressed() const {
  return (flags & SHF_COMPRESSED) != 0 || name.starts_with(".zdebug");
}

NativeFile::NativeFile(UniqueFd fd) : fd_(std::move(fd)) {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0 || !S_ISREG(status.st_mode)) fail("it is not a regular file");
  size_ = status.st_size;
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd_.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  GElf_Ehdr header{};
  if (gelf_getehdr(elf.get(), &header) == nullptr) fail("it is not an ELF file");
  is_32_bit_ = kMachine == EM_X86_64 && header.e_machine == EM_386 &&
               header.e_ident[EI_CLASS] == ELFCLASS32 && header.e_type != ET_CORE;
  if (!is_32_bit_ && (header.e_machine != kMachine || header.e_ident[EI_CLASS] != ELFCLASS64))
    fail("it is for machine {}, not {}", header.e_machine, kMachineName);
  type_ = header.e_type;
  entry_ = header.e_entry;
  for (GElf_Phdr each{};
       gelf_getphdr(elf.get(), static_cast<int>(segments_.size()), &each) != nullptr;) {
    segments_.push_back({each.p_type, each.p_flags, each.p_offset, each.p_vaddr, each.p_filesz,
                         each.p_memsz, each.p_align});
  }
  std::size_t names = 0;
  elf_getshdrstrndx(elf.get(), &names);
  for (GElf_Shdr each{}; gelf_getshdr(elf_getscn(elf.get(), sections_.size()), &each) != nullptr;) {
    const char* name = elf_strptr(elf.get(), names, each.sh_name);
    sections_.push_back({name == nullptr ? "" : name, each.sh_type, each.sh_link, each.sh_flags,
                         each.sh_addr, each.sh_offset, each.sh_size, each.sh_addralign});
  }
  if (type_ == ET_CORE) return;
  for (const Note& note : notes()) {
    if (note.owner == "GNU" && note.type == NT_GNU_BUILD_ID) build_id_ = to_hex(note.contents);
  }
}

const NativeSection* NativeFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &NativeSection::name);
  return found == sections_.end() || found->type == SHT_NOBITS || found->bytes == 0 ? nullptr
                                                                                    : &*found;
}

const Segment* NativeFile::find_segment(std::uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Segment::type);
  return found == segments_.end() ? nullptr : &*found;
}

const Segment* NativeFile::segment_at(std::uint64_t address) const {
  const auto found = std::ranges::find_if(segments_, [&](const Segment& each) {
    return each.type == PT_LOAD && address - each.address < each.file_bytes;
  });
  return found == segments_.end() ? nullptr : &*found;
}

Bytes NativeFile::read(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset > size_ || bytes > size_ - offset || bytes > kLargestSection)
    fail("it is cut short: {} bytes at offset {} are not all there", bytes, offset);
  Bytes contents(bytes);
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(fd(), &contents[done], bytes - done, static_cast<off_t>(offset + done));
    if (got <= 0) fail("it cannot be read at offset {}", offset + done);
    done += got;
  }
  return contents;
}

Bytes NativeFile::read(const NativeSection& section) const {
  constexpr std::uint32_t kZstd = 2;
  Bytes stored = read(section.offset, section.bytes);
  if (!section.is_compressed()) return stored;
  ByteReader reader(stored);
  const Elf64_Chdr header = (section.flags & SHF_COMPRESSED) != 0 ? read_header(reader, is_32_bit_)
                                                                  : read_gnu_header(reader);
  const ByteView packed = reader.take(reader.remaining());
  // Deflate can do no better, and no real section does with zstd.
  constexpr std::uint64_t kBestRatio = 1032;
  if (header.ch_size > std::min(kLargestSection, kBestRatio * stored.size()))
    fail("section {} is too large", section.name);
  Bytes plain(header.ch_size);
  uLongf length = plain.size();
  const bool is_whole =
      header.ch_type == kZstd
          ? ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == length
          : uncompress(plain.data(), &length, packed.data(), packed.size()) == Z_OK;
  if (!is_whole) fail("section {} cannot be uncompressed", section.name);
  return plain;
}

Bytes NativeFile::read_at(std::uint64_t address, std::uint64_t bytes) const {
  const Segment* segment = segment_at(address);
  if (segment == nullptr) return {};
  const std::uint64_t skipped = address - segment->address;
  return read(segment->offset + skipped, std::min(bytes, segment->file_bytes - skipped));
}

// A debug file may keep its program's segments, whose offsets are then no longer its own.
std::vector<Note> NativeFile::notes() const {
  std::vector<Note> found;
  const auto add = [&](std::uint64_t offset, std::uint64_t bytes, std::uint64_t alignment) {
    if (offset <= size_ && bytes <= size_ - offset)
      add_notes(read(offset, bytes), alignment == 8 ? 8 : 4, found);
  };
  for (const NativeSection& section : sections_) {
    if (section.type == SHT_NOTE && type_ != ET_CORE)
      add(section.offset, section.bytes, section.alignment);
  }
  if (!found.empty()) return found;
  for (const Segment& segment : segments_) {
    if (segment.type == PT_NOTE) add(segment.offset, segment.file_bytes, segment.alignment);
  }
  return found;
}

void NativeFile::for_each_symbol(std::uint32_t table,
                                 const std::function<void(const NativeSymbol&)>& visit) const {
  for (const NativeSection& section : sections_) {
    if (section.type != table || section.link >= sections_.size()) continue;
    const Bytes strings = read(sections_[section.link]);
    const auto visit_entry = [&](const auto& symbol) {
      if (symbol.st_shndx == SHN_UNDEF) return;
      visit({name_at(strings, symbol.st_name), symbol.st_value, symbol.st_size,
             static_cast<std::uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
             static_cast<std::uint8_t>(ELF64_ST_BIND(symbol.st_info))});
    };
    if (is_32_bit_) {
      for_each_entry<Elf32_Sym>(read(section), visit_entry);
    } else {
      for_each_entry<Elf64_Sym>(read(section), visit_entry);
    }
  }
}

void NativeFile::for_each_relocation(
    const std::function<void(std::string_view, std::uint32_t, std::uint64_t)>& visit) const {
  for (const NativeSection& section : sections_) {
    if (section.type != SHT_RELA || section.link >= sections_.size()) continue;
    const NativeSection& table = sections_[section.link];
    if (table.type != SHT_DYNSYM || table.link >= sections_.size()) continue;
    const Bytes symbols = read(table);
    const Bytes strings = read(sections_[table.link]);
    for_each_entry<Elf64_Rela>(read(section), [&](const Elf64_Rela& each) {
      if (ELF64_R_TYPE(each.r_info) == kRelativeRelocation) return;
      const ByteView symbol =
          slice(symbols, ELF64_R_SYM(each.r_info) * sizeof(Elf64_Sym), sizeof(Elf64_Sym));
      visit(name_at(strings, read_unaligned<Elf64_Sym>(symbol.data()).st_name),
            ELF64_R_TYPE(each.r_info), each.r_offset);
    });
  }
}

UniqueFd make_memory_file(ByteView contents) {
  UniqueFd fd(memfd_create("skep", MFD_CLOEXEC));
  while (fd && !contents.empty()) {
    const ssize_t written = write(fd.get(), contents.data(), contents.size());
    if (written < 0) break;
    contents = contents.subspan(written);
  }
  if (!fd || !contents.empty()) fail_with_errno("cannot make a file in memory");
  return fd;
}

Bytes decompress_xz(ByteView xz) {
  constexpr std::uint64_t kLargest = std::uint64_t{1} << 30;
  for (std::uint64_t room = 16 * xz.size() + 1; room < kLargest; room *= 4) {
    Bytes plain(room);
    std::uint64_t memory = kLargest;
    std::size_t taken = 0;
    std::size_t given = 0;
    const lzma_ret status = lzma_stream_buffer_decode(&memory, 0, nullptr, xz.data(), &taken,
                                                      xz.size(), plain.data(), &given, room);
    plain.resize(given);
    if (status != LZMA_BUF_ERROR) return plain;
  }
  return {};
}

}  // namespace skep::elf
