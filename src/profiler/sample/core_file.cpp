#include "profiler/sample/core_file.h"

#include <elf.h>
#include <sys/procfs.h>

#include <algorithm>

#include "base/files.h"
#include "profiler/arch/thread_registers.h"
#include "profiler/cursor.h"
#include "profiler/symbols/debug_files.h"

namespace skep::profiler {
namespace {

// A core file leaves out what the mapped files hold.
class CoreMemory final : public Memory {
 public:
  explicit CoreMemory(const elf::NativeFile& core) : core_(core) {}

  void add(const MappedFile& mapped, std::shared_ptr<const Binary> binary) {
    files_.emplace_back(mapped, std::move(binary));
  }

  bool try_read(std::uint64_t address, MutableByteView bytes) noexcept override {
    Bytes found;
    ignoring_damage([&] {
      found = core_.read_at(address, bytes.size());
      for (const auto& [mapped, binary] : files_) {
        if (found.empty() && mapped.range.holds(address)) {
          const std::uint64_t offset = address - mapped.range.start + mapped.offset;
          found = binary->file.read(offset, std::min(bytes.size(), binary->file.size() - offset));
          found.resize(bytes.size());
        }
      }
    });
    std::ranges::copy(found, bytes.begin());
    return !found.empty() && (found.size() == bytes.size() ||
                              try_read(address + found.size(), bytes.subspan(found.size())));
  }

 private:
  const elf::NativeFile& core_;
  std::vector<std::pair<MappedFile, std::shared_ptr<const Binary>>> files_;
};

struct DumpedThread {
  elf_prstatus status;
  std::uint64_t thread_pointer = 0;  // Where it is no general register.
};

struct Dump {
  elf_prpsinfo process{};
  std::vector<DumpedThread> threads;
  std::vector<MappedFile> files;
  std::uint64_t vdso = 0;
};

std::vector<MappedFile> read_files(Cursor cursor) {
  const auto [count, page_bytes] = cursor.read<std::array<std::uint64_t, 2>>();
  std::vector<MappedFile> files;
  while (files.size() < count)
    files.push_back({cursor.read<AddressRange>(), cursor.read<std::uint64_t>() * page_bytes});
  for (MappedFile& file : files) file.path = cursor.c_string();
  return files;
}

Dump read_dump(const elf::NativeFile& core) {
  if (core.type() != ET_CORE) fail("it is an ELF file, but no core file");
  Dump dump;
  for (const elf::Note& note : core.notes()) {
    Cursor cursor(note.contents);
    if (note.owner == "LINUX" && note.type == NT_ARM_TLS && !dump.threads.empty())
      dump.threads.back().thread_pointer = cursor.read<std::uint64_t>();
    if (note.owner != "CORE") continue;
    if (note.type == NT_PRPSINFO) dump.process = cursor.read<elf_prpsinfo>();
    if (note.type == NT_PRSTATUS) dump.threads.push_back({cursor.read<elf_prstatus>()});
    if (note.type == NT_FILE) dump.files = read_files(cursor);
    while (note.type == NT_AUXV && !cursor.is_done()) {
      const auto [name, value] = cursor.read<std::array<std::uint64_t, 2>>();
      if (name == AT_SYSINFO_EHDR) dump.vdso = value;
    }
  }
  if (dump.threads.empty()) fail("it has no threads; it may have been cut short");
  return dump;
}

// A core file keeps each program's first page, which has its build id.
std::shared_ptr<Image> open_same(const elf::NativeFile& core, const MappedFile& first,
                                 Images& images) {
  constexpr std::uint64_t kCompared = 1024;
  Bytes start;
  if (first.offset == 0)
    ignoring_damage([&] { start = core.read_at(first.range.start, kCompared); });
  std::optional<elf::NativeFile> file = try_opening(first.path);
  if (file &&
      (start.empty() || (file->size() >= start.size() && file->read(0, start.size()) == start)))
    return images.adopt(first.path, std::move(*file));
  if (as_text(start).starts_with(ELFMAG))
    images.notify(fmt::format("{} {}, so stacks end there", first.path,
                              file ? "has changed since the dump" : "is missing"));
  return nullptr;
}

void map_code(const elf::NativeFile& core, const Dump& dump, Images& images, Process& process,
              CoreMemory& memory) {
  for (const elf::Segment& segment : core.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
    Region region{{{segment.address, segment.address + segment.memory_bytes}}, segment.address};
    if (segment.address == dump.vdso) region.image = images.copy_vdso(region.mapped.range, memory);
    process.map(std::move(region));
  }
  process.executable.clear();
  std::map<std::string, std::shared_ptr<Image>> opened;
  for (const MappedFile& mapped : dump.files) {
    if (!opened.contains(mapped.path)) opened[mapped.path] = open_same(core, mapped, images);
    const std::shared_ptr<Image>& image = opened[mapped.path];
    if (image) memory.add(mapped, image->binary);
    if (const auto bias = image ? image->find_bias(mapped) : std::nullopt)
      process.map({mapped, *bias, image});
  }
}

}  // namespace

void sample_core_file(const std::string& path, Unwinder& unwinder, Processes& processes,
                      Recorder& recorder) {
  UniqueFd fd = open_for_reading(path);
  with_context(path, [&] {
    const elf::NativeFile core(std::move(fd));
    const Dump dump = read_dump(core);
    const int pid = std::max(dump.process.pr_pid, 1);
    auto owned = std::make_unique<CoreMemory>(core);
    CoreMemory& memory = *owned;
    Process& process = processes.start(pid, std::move(owned));
    process.name = as_c_string(bytes_of(dump.process.pr_fname));
    map_code(core, dump, processes.images(), process, memory);
    process.prepare_all();
    process.publish(pid);
    for (const auto& [thread, thread_pointer] : dump.threads) {
      const bpf::registers registers =
          ThreadRegisters::convert(read_unaligned<user_regs_struct>(thread.pr_reg), thread_pointer);
      const Trace trace = unwinder.walk(pid, Event::kOnCpu, registers, memory);
      recorder.count(recorder.add_stack({process, thread.pr_pid, process.name, trace}), 1);
    }
  });
}

}  // namespace skep::profiler
