#include "elf/probe_sites.h"

#include <fnmatch.h>
#include <gelf.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "elf/zip.h"

namespace skep::elf {
namespace {

class ProbedFile {
 public:
  explicit ProbedFile(const std::string& path) {
    const std::string file = file_to_probe(path);
    elf_version(EV_CURRENT);
    if (file == path) {
      fd_ = open_for_reading(path);
      elf_.reset(elf_begin(fd_.get(), ELF_C_READ, nullptr));
    } else {
      const FileContents archive(file, std::size_t{4} << 30);
      const ByteView member = with_context(
          file, [&] { return find_in_zip(archive.bytes(), path.substr(file.size() + 2)); });
      start_ = member.data() - archive.bytes().data();
      member_ = to_bytes(member);
      elf_.reset(elf_memory(reinterpret_cast<char*>(member_.data()), member_.size()));
    }
    if (gelf_getehdr(get(), &header_) == nullptr) fail("{} is not an ELF program or library", path);
    for (GElf_Phdr each{};
         gelf_getphdr(get(), static_cast<int>(segments_.size()), &each) != nullptr;) {
      each.p_offset += start_;
      segments_.push_back(each);
    }
  }

  Elf* get() const { return elf_.get(); }
  const GElf_Ehdr& header() const { return header_; }

  // Absent unless a segment with that flag holds the address.
  std::optional<std::uint64_t> offset_of(std::uint64_t address, std::uint32_t flag) const {
    for (const GElf_Phdr& segment : segments_) {
      const std::uint64_t offset = address - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && (segment.p_flags & flag) != 0 && offset < segment.p_filesz)
        return segment.p_offset + offset;
    }
    return std::nullopt;
  }

  bool is_code(std::uint64_t offset) const {
    return std::ranges::any_of(segments_, [&](const GElf_Phdr& segment) {
      return (segment.p_flags & PF_X) != 0 && offset - segment.p_offset < segment.p_filesz;
    });
  }

  // The contents of the first section of this type and, if one is given, this name.
  Elf_Data* section(std::uint32_t type, GElf_Shdr& found, std::string_view name = "") const {
    std::size_t names = 0;
    elf_getshdrstrndx(get(), &names);
    for (Elf_Scn* each = elf_nextscn(get(), nullptr); each != nullptr;
         each = elf_nextscn(get(), each)) {
      if (gelf_getshdr(each, &found) != nullptr && found.sh_type == type &&
          (name.empty() || string(names, found.sh_name) == name))
        return elf_getdata(each, nullptr);
    }
    return nullptr;
  }

  std::string_view string(std::size_t table, std::size_t offset) const {
    const char* text = elf_strptr(get(), table, offset);
    return text == nullptr ? "" : text;
  }

 private:
  UniqueFd fd_;
  Bytes member_;  // Of an archive, in which it lies at `start_`.
  std::uint64_t start_ = 0;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
};

struct VersionedName {
  std::string_view name;
  std::string_view version;
};

VersionedName split_version(std::string_view text) {
  const std::size_t at = text.find('@');
  if (at == std::string_view::npos) return {text};
  return {text.substr(0, at), text.substr(text.rfind('@') + 1)};
}

// Of the symbols that share a name, the earliest here is the one that a caller would reach.
enum class Standing : std::uint8_t { kExported, kGlobal, kOldVersion, kLocal };

struct Definition {
  std::string_view version;
  Standing standing{};
  std::uint8_t type = 0;
  std::optional<std::uint64_t> offset;  // Absent unless it is code.
};

using Definitions = std::multimap<std::string_view, Definition>;

std::map<GElf_Versym, std::string_view> name_versions(const ProbedFile& file) {
  GElf_Shdr header{};
  Elf_Data* data = file.section(SHT_GNU_verdef, header);
  std::map<GElf_Versym, std::string_view> names;
  GElf_Verdef version{};
  for (std::uint64_t at = 0;
       at < header.sh_size && gelf_getverdef(data, static_cast<int>(at), &version) != nullptr;
       at += version.vd_next) {
    GElf_Verdaux first{};
    if ((version.vd_flags & VER_FLG_BASE) == 0 &&
        gelf_getverdaux(data, static_cast<int>(at + version.vd_aux), &first) != nullptr)
      names[version.vd_ndx] = file.string(header.sh_link, first.vda_name);
    if (version.vd_next == 0) break;
  }
  return names;
}

// The dynamic table keeps versions in a table beside it, and the full one in its names.
Definitions read_definitions(const ProbedFile& file) {
  constexpr GElf_Versym kHidden = 0x8000;
  std::map<GElf_Versym, std::string_view> version_names = name_versions(file);
  Definitions definitions;
  for (const std::uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    GElf_Shdr header{};
    Elf_Data* versions = table == SHT_DYNSYM ? file.section(SHT_GNU_versym, header) : nullptr;
    Elf_Data* symbols = file.section(table, header);
    GElf_Sym symbol{};
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      const std::string_view text = file.string(header.sh_link, symbol.st_name);
      if (symbol.st_shndx == SHN_UNDEF || text.empty()) continue;
      auto [name, version] = split_version(text);
      bool is_old = !version.empty() && text.find("@@") == std::string_view::npos;
      if (GElf_Versym index = 0; gelf_getversym(versions, i, &index) != nullptr) {
        version = version_names[index & ~kHidden];
        is_old = (index & kHidden) != 0;
      }
      const Standing standing = is_old                                      ? Standing::kOldVersion
                                : GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? Standing::kLocal
                                : table == SHT_DYNSYM                       ? Standing::kExported
                                                                            : Standing::kGlobal;
      definitions.emplace(name, Definition{version, standing,
                                           static_cast<std::uint8_t>(GELF_ST_TYPE(symbol.st_info)),
                                           file.offset_of(symbol.st_value, PF_X)});
    }
  }
  return definitions;
}

std::uint64_t choose_definition(const Definitions& all, const std::string& path,
                                std::string_view text) {
  const auto [name, version] = split_version(text);
  std::vector<Definition> fitting;
  std::set<std::string> others;
  for (auto [each, end] = all.equal_range(name); each != end; ++each) {
    if (version.empty() || each->second.version == version) fitting.push_back(each->second);
    if (!each->second.version.empty()) others.emplace(each->second.version);
  }
  if (fitting.empty() && !others.empty()) {
    fail("{} has no version {} of {}, but only: {}", path, version, name,
         list_some(std::vector(others.begin(), others.end())));
  }
  if (fitting.empty()) fail("{} has no function {}", path, text);

  const Definition best = std::ranges::min(fitting, {}, &Definition::standing);
  if (best.type == STT_GNU_IFUNC) {
    fail("{} in {} only chooses another function when the program starts; probe that one", text,
         path);
  }
  if (!best.offset) fail("{} in {} is not code", text, path);
  std::map<std::uint64_t, std::string> rivals;
  for (const Definition& each : fitting) {
    if (each.standing != best.standing || !each.offset) continue;
    rivals.try_emplace(*each.offset, each.version.empty()
                                         ? fmt::format("{:#x}", *each.offset)
                                         : fmt::format("{}@{}", name, each.version));
  }
  if (rivals.size() == 1) return *best.offset;
  std::vector<std::string> spellings;
  spellings.reserve(rivals.size());
  for (const auto& [offset, spelling] : rivals) spellings.push_back(spelling);
  fail("{} has several functions named {}; name one as: {}", path, text, list_some(spellings));
}

struct UsdtNote {
  std::uint64_t address = 0;
  std::uint64_t base = 0;  // Of .stapsdt.base, when the note was written.
  std::uint64_t semaphore = 0;
  std::vector<std::string_view> texts;  // The provider, the name and the arguments.
};

std::vector<UsdtNote> read_usdt_notes(const ProbedFile& file) {
  constexpr std::uint32_t kProbeNote = 3;
  GElf_Shdr header{};
  Elf_Data* data = file.section(SHT_NOTE, header, ".note.stapsdt");
  std::vector<UsdtNote> notes;
  GElf_Nhdr note{};
  std::size_t owner = 0;
  std::size_t start = 0;
  for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &owner, &start)) != 0;) {
    if (note.n_type != kProbeNote) continue;
    const ByteView all(static_cast<const std::uint8_t*>(data->d_buf), data->d_size);
    ByteReader reader(slice(all, start, note.n_descsz));
    const auto [address, base, semaphore] = reader.read<std::array<std::uint64_t, 3>>();
    notes.push_back({address, base, semaphore, split(as_text(reader.take(reader.remaining())), 0)});
    if (notes.back().texts.size() < 3) fail("a note is cut short");
  }
  return notes;
}

}  // namespace

std::vector<std::uint64_t> find_function_offsets(const std::string& path,
                                                 std::span<const std::string> names) {
  const ProbedFile file(path);
  const Definitions definitions = read_definitions(file);
  std::vector<std::uint64_t> offsets;
  for (const std::string& name : names) {
    const std::optional<std::uint64_t> given = parse_unsigned(name);
    if (given && !file.is_code(*given)) fail("{} has no code at offset {}", path, name);
    offsets.push_back(given ? *given : choose_definition(definitions, path, name));
  }
  return offsets;
}

std::uint64_t find_probe_offset(const std::string& path, const std::string& name,
                                std::uint64_t bytes) {
  const std::uint64_t offset = find_function_offsets(path, {&name, 1}).front() + bytes;
  if (bytes != 0 && !ProbedFile(path).is_code(offset))
    fail("{} has no code at {}+{}", path, name, bytes);
  return offset;
}

std::string name_function_at(const std::string& path, std::uint64_t offset) {
  const ProbedFile file(path);
  for (const auto& [name, each] : read_definitions(file)) {
    if (each.offset == offset) return std::string(name);
  }
  return fmt::format("{:#x}", offset);
}

std::vector<std::uint64_t> match_function_offsets(const std::string& path,
                                                  const std::string& pattern) {
  const ProbedFile file(path);
  const auto [wanted, version] = split_version(pattern);
  const std::string glob(wanted);
  std::set<std::uint64_t> offsets;
  for (const auto& [name, each] : read_definitions(file)) {
    if (each.type == STT_FUNC && each.offset && (version.empty() || each.version == version) &&
        fnmatch(glob.c_str(), std::string(name).c_str(), 0) == 0)
      offsets.insert(*each.offset);
  }
  if (offsets.empty()) fail("{} has no function that matches {}", path, pattern);
  return {offsets.begin(), offsets.end()};
}

std::vector<UsdtSite> find_usdt_sites(const std::string& path, std::string_view provider,
                                      std::string_view name) {
  const ProbedFile file(path);
  if (file.header().e_ident[EI_CLASS] != ELFCLASS64)
    fail("{} is a 32-bit file, whose USDT probes cannot be used", path);
  GElf_Shdr base{};
  const bool has_base = file.section(SHT_PROGBITS, base, ".stapsdt.base") != nullptr;
  std::vector<UsdtSite> sites;
  std::set<std::string> others;
  for (const UsdtNote& note :
       with_context(path + ": section .note.stapsdt", [&] { return read_usdt_notes(file); })) {
    others.insert(fmt::format("{}:{}", note.texts[0], note.texts[1]));
    if (note.texts[0] != provider || note.texts[1] != name) continue;
    // Prelinking moves the code, and leaves the notes as they were.
    const std::uint64_t moved = has_base && note.base != 0 ? base.sh_addr - note.base : 0;
    const std::optional<std::uint64_t> offset = file.offset_of(note.address + moved, PF_X);
    const std::optional<std::uint64_t> semaphore =
        note.semaphore == 0 ? 0 : file.offset_of(note.semaphore + moved, PF_W);
    if (!offset) fail("{}: the probe {}:{} is not in its code", path, provider, name);
    if (!semaphore) fail("{}: the semaphore of {}:{} is not in its data", path, provider, name);
    sites.push_back({*offset, file.header().e_type == ET_EXEC ? note.address + moved : 0,
                     *semaphore, std::string(note.texts[2])});
  }
  if (others.empty()) fail("{} has no USDT probes", path);
  if (sites.empty()) {
    fail("{} has no USDT probe {}:{}, but only: {}", path, provider, name,
         list_some(std::vector(others.begin(), others.end())));
  }
  return sites;
}

}  // namespace skep::elf
