#include <algorithm>

#include "base/files.h"
#include "base/limits.h"
#include "profile/cursor.h"
#include "profile/languages/dotnet/assembly.h"
#include "profile/languages/runtime_file.h"
#include "profile/process/proc_files.h"

namespace skep::profile {
namespace {

// The starts of the runtime's structs, which .NET 8 to 10 share.
struct CodeHeader {
  std::array<std::uint64_t, 3> tables;
  std::uint64_t method;
  std::uint32_t part_count;
  std::uint32_t
      first_part_start;  // From the base of its heap. Each part has an end and one more word.
};

struct MethodStart {
  std::uint16_t low_row;
  std::uint8_t place_in_chunk;
  std::uint8_t unused;
  std::uint16_t slot;
  std::uint16_t kind;
};

struct MethodChunk {
  std::uint64_t type;
  std::uint64_t next;
  std::uint16_t sizes;
  std::uint16_t high_row;
};

constexpr std::uint64_t kModuleInType = 24;

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

class DotnetRuntime final : public Runtime {
 public:
  explicit DotnetRuntime(RuntimeHome home) : home_(home), memory_(home.memory) {}

  void describe(bpf::process& /*process*/) override {}

  std::vector<Line> name(const TraceFrame& frame) override {
    return {lines_.get({frame.address, frame.words[0]}, [&] {
      if (memory_.word(frame.address) != frame.words[0]) fail("the code has been replaced");
      if (find_mapping(frame.address) == nullptr) read_mappings();
      const MappedFile* mapped = find_mapping(frame.address);
      if (mapped == nullptr || !mapped->path.ends_with(".dll")) return name_compiled(frame.address);
      const Assembly& assembly = open(mapped->path);
      const std::optional<std::uint32_t> row =
          assembly.method_at(frame.address - mapped->range.start + mapped->offset);
      return Line{row ? assembly.name_of(*row) : fmt::format("[{}]", file_name(mapped->path)),
                  file_name(mapped->path)};
    })};
  }

 private:
  void read_mappings() { mappings_ = parse_maps(read_proc(home_.task, "maps")); }

  const MappedFile* find_mapping(std::uint64_t address) const {
    const auto found = std::ranges::upper_bound(
        mappings_, address, {}, [](const MappedFile& each) { return each.range.end; });
    // What was only reserved may since have become anything.
    return found != mappings_.end() && found->range.holds(address) && found->inode != 0 ? &*found
                                                                                        : nullptr;
  }

  const Assembly& open(const std::string& path) {
    return assemblies_.get(path, [&] {
      return Assembly(
          read_file(fmt::format("/proc/{}/root{}", home_.task, path), limits::kObjectFileBytes));
    });
  }

  // A module's name, near its start, points into its file.
  const std::string& find_path(std::uint64_t module) {
    return paths_.get({module, memory_.word(module + 8)}, [&] {
      read_mappings();
      for (const std::uint64_t word : memory_.read<std::array<std::uint64_t, 128>>(module)) {
        if (const MappedFile* mapped = find_mapping(word);
            mapped != nullptr && mapped->path.ends_with(".dll"))
          return mapped->path;
      }
      return std::string();
    });
  }

  // The word before a method's code points to its header, whose parts must then hold the address.
  std::optional<std::uint64_t> find_method(std::uint64_t address) {
    constexpr std::uint64_t kLongest = 1 << 18;
    constexpr std::uint64_t kPartBytes = 12;
    pages_.start(memory_);
    for (std::uint64_t start = address / 4 * 4; address - start < kLongest; start -= 4) {
      std::uint64_t place = 0;
      CodeHeader header{};
      if (!pages_.try_read(start - 8, mutable_bytes_of(place))) break;
      if (place % 8 != 0 || place >> 40 == 0 || place >> bpf::USER_ADDRESS_BITS != 0 ||
          !memory_.try_read(place, mutable_bytes_of(header)))
        continue;
      const std::uint64_t base = start - header.first_part_start;
      if (base % 4096 != 0 || header.part_count == 0 || header.part_count > UINT16_MAX) continue;
      const auto end =
          memory_.read<std::uint32_t>(place + sizeof header + (header.part_count - 1) * kPartBytes);
      return address < base + end ? std::optional(header.method) : std::nullopt;
    }
    return std::nullopt;
  }

  Line name_compiled(std::uint64_t address) {
    constexpr unsigned kRowBits = 12;
    constexpr std::uint16_t kDynamic = 7;
    const std::optional<std::uint64_t> method = find_method(address);
    if (!method) return {"[stub]"};
    const auto start = memory_.read<MethodStart>(*method);
    if (start.kind % 8 == kDynamic) return {"[dynamic method]"};
    const auto chunk = memory_.read<MethodChunk>(*method - std::uint64_t{8} * start.place_in_chunk -
                                                 sizeof(MethodChunk));
    const std::string& path = find_path(memory_.word(chunk.type + kModuleInType));
    if (path.empty()) return {"[assembly without a file]"};
    return {open(path).name_of((chunk.high_row & low_bits(kRowBits)) << kRowBits |
                               (start.low_row & low_bits(kRowBits))),
            file_name(path)};
  }

  RuntimeHome home_;
  Memory& memory_;
  CachedMemory pages_;
  std::vector<MappedFile> mappings_;
  Cache<std::array<std::uint64_t, 2>, Line> lines_;
  Cache<std::array<std::uint64_t, 2>, std::string> paths_;
  Cache<std::string, Assembly> assemblies_;
};

RuntimeMaker recognise(const Binary& binary) {
  constexpr std::string_view kMark = "@(#)Version ";
  const elf::NativeSection* section = binary.file.find_section(".data");
  if (section == nullptr || !find_exported(binary, "coreclr_initialize")) return nullptr;
  const std::string data(as_text(binary.file.read(*section)));
  const std::size_t at = data.find(kMark);
  const long version =
      at == std::string::npos ? 0 : std::strtol(&data[at + kMark.size()], nullptr, 10);
  if (version < 8 || version > 10) fail(".NET {} is not a version that we know", version);
  return [](RuntimeHome home) { return std::make_unique<DotnetRuntime>(home); };
}

bool is_dispatch(std::string_view function) {
  return starts_with_any(function, {"CallDescrWorker", "MethodDescCallSite::"});
}

}  // namespace

extern const Language kDotnet{.name = "dotnet",
                              .recognise = recognise,
                              .stack_walker = "walk_dotnet",
                              .is_dispatch = is_dispatch};

}  // namespace skep::profile
