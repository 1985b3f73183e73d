#include "profiler/process/images.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <ctime>

#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"
#include "profiler/symbols/debug_files.h"

namespace skep::profiler {
namespace {

std::string path_of(const MappedFile& mapped) {
  constexpr std::string_view kMark = " (deleted)";
  return mapped.path.substr(0,
                            mapped.path.size() - (mapped.path.ends_with(kMark) ? kMark.size() : 0));
}

// Our own JIT maps a whole ELF file, with names and unwind tables.
bool is_compiled_bpf(const MappedFile& mapped) { return path_of(mapped) == "/memfd:skep-jit"; }

// Without privileges a deleted library can be had only from memory, and has no sections there.
elf::NativeFile copy_from_memory(int task, const MappedFile& code, Memory& memory) {
  constexpr std::uint64_t kLargest = std::uint64_t{1} << 30;
  Bytes image;
  for (const MappedFile& each : parse_maps(read_proc(task, "maps"))) {
    const std::uint64_t bytes = each.range.end - each.range.start;
    if (each.inode != code.inode || each.device != code.device || each.offset + bytes > kLargest)
      continue;
    // The last page of one segment is often the first of the next, where it has been relocated.
    const std::uint64_t start = std::max<std::uint64_t>(each.offset, image.size());
    if (start >= each.offset + bytes) continue;
    image.resize(each.offset + bytes);
    if (!memory.try_read(each.range.start + start - each.offset, std::span(image).subspan(start)))
      image.resize(start);
  }
  auto header = read_from<Elf64_Ehdr>(image, 0);
  if (!is_compiled_bpf(code)) header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  write_unaligned(image.data(), header);
  return elf::NativeFile(elf::make_memory_file(image));
}

}  // namespace

std::optional<std::uint64_t> Image::find_bias(const MappedFile& mapped) const {
  for (const elf::Segment& segment : binary->file.segments()) {
    const bool overlaps =
        segment.offset < mapped.offset + (mapped.range.end - mapped.range.start) &&
        mapped.offset < segment.offset + segment.file_bytes;
    if (segment.type == PT_LOAD && (segment.flags & PF_X) != 0 && overlaps)
      return mapped.range.start - mapped.offset + segment.offset - segment.address;
  }
  return std::nullopt;
}

const ThreadLocal* Image::find_spans() {
  constexpr std::string_view kName = "otel_thread_ctx_v1";
  if (!std::exchange(was_searched_for_spans, true) &&
      binary->file.find_segment(PT_TLS) != nullptr) {
    ignoring_damage([&] {
      if (find_exported(*binary, kName)) spans = std::make_shared<ThreadLocal>(*binary, kName);
    });
  }
  return spans.get();
}

std::shared_ptr<Image> Images::revive(Known& known) {
  std::shared_ptr<Image> image = known.image.lock();
  if (std::shared_ptr<const Binary> binary = known.binary.lock(); binary && !image)
    known.image = image = std::make_shared<Image>(Image{std::move(binary)});
  return image;
}

std::shared_ptr<Image> Images::adopt(std::string path, elf::NativeFile file,
                                     std::shared_ptr<const Root> root) {
  return std::make_shared<Image>(
      Image{std::make_shared<Binary>(Binary{std::move(path), std::move(file), std::move(root)})});
}

std::shared_ptr<Image> Images::remember(int task, Known& known, const MappedFile& mapped,
                                        elf::NativeFile file) {
  std::shared_ptr<Image> image = adopt(path_of(mapped), std::move(file), roots_.find(task));
  known.image = image;
  known.binary = image->binary;
  return image;
}

// A plugin that is being worked on is often overwritten before its samples are named. Packages
// replace their files instead, and a program cannot be written to while it runs.
std::optional<elf::NativeFile> Images::copy_if_volatile(const std::string& path,
                                                        const elf::NativeFile& file) {
  constexpr std::uint64_t kMostCopiedBytes = 4 << 20;
  constexpr std::time_t kRecentSeconds = 3600;
  struct stat status{};
  fstat(file.fd(), &status);
  if (std::time(nullptr) - status.st_ctime > kRecentSeconds || path.starts_with("/usr/lib") ||
      path.starts_with("/lib") || file.type() != ET_DYN || file.find_segment(PT_INTERP) != nullptr)
    return std::nullopt;
  std::erase_if(copies_, [](const auto& each) { return each.expired(); });
  std::uint64_t bytes = file.size();
  for (const std::weak_ptr<const Binary>& each : copies_) {
    if (const std::shared_ptr<const Binary> copy = each.lock()) bytes += copy->file.size();
  }
  std::optional<elf::NativeFile> copy;
  if (bytes <= kMostCopiedBytes)
    ignoring_damage([&] { copy.emplace(elf::make_memory_file(file.read(0, file.size()))); });
  return copy;
}

std::shared_ptr<Image> Images::open_file(int task, const MappedFile& mapped, int held_fd,
                                         Known& known) {
  for (const std::string& path :
       {fmt::format("/proc/{}/map_files/{:x}-{:x}", task, mapped.range.start, mapped.range.end),
        fmt::format("/proc/{}/root{}", task, mapped.path), fmt::format("/proc/{}/exe", task),
        mapped.path, fmt::format("/proc/self/fd/{}", held_fd)}) {
    struct stat status{};
    // Overlays and subvolumes give one file two devices, so only inodes are compared.
    if (stat(path.c_str(), &status) != 0 || status.st_ino != mapped.inode) continue;
    const std::tuple stamp(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (known.stamp != stamp) known = {.stamp = stamp};
    if (std::shared_ptr<Image> image = revive(known)) return image;
    std::optional<elf::NativeFile> file = try_opening(path);
    if (!file) continue;
    std::optional<elf::NativeFile> copy = copy_if_volatile(mapped.path, *file);
    std::shared_ptr<Image> image = remember(task, known, mapped, std::move(copy ? *copy : *file));
    if (copy) copies_.push_back(image->binary);
    return image;
  }
  return revive(known);
}

std::shared_ptr<Image> Images::open(int task, const MappedFile& mapped, Memory& memory,
                                    int held_fd) {
  if (mapped.path == "[vdso]" && mapped.range.end <= UINT32_MAX) {  // That of 32-bit processes.
    Known& known = by_inode_[{0, 0}];
    std::shared_ptr<Image> image = revive(known);
    if (!image) image = copy_vdso(mapped.range, memory);
    if (image) known = {.image = image, .binary = image->binary};
    return image;
  }
  if (mapped.path == "[vdso]") {
    // Every 64-bit process has the same one, and ours cannot go away.
    const int self = getpid();
    LiveMemory ours(self);
    const std::uint64_t start = getauxval(AT_SYSINFO_EHDR);
    if (!vdso_) vdso_ = copy_vdso({start, start + mapped.range.end - mapped.range.start}, ours);
    return vdso_;
  }
  if (mapped.inode == 0 || !mapped.path.starts_with('/')) return nullptr;
  Known& known = by_inode_[{mapped.device, mapped.inode}];
  std::shared_ptr<Image> image = open_file(task, mapped, held_fd, known);
  const bool was_reached = std::get<0>(known.stamp) != 0;
  if (!image && !was_reached && (mapped.has_file() || is_compiled_bpf(mapped)))
    ignoring_damage(
        [&] { image = remember(task, known, mapped, copy_from_memory(task, mapped, memory)); });
  return image;
}

std::shared_ptr<Image> Images::copy_vdso(AddressRange range, Memory& memory) {
  std::shared_ptr<Image> image;
  ignoring_damage([&] {
    image = adopt(
        "[vdso]",
        elf::NativeFile(elf::make_memory_file(memory.read(range.start, range.end - range.start))));
  });
  return image;
}

void Images::prepare(Image& image) {
  if (std::exchange(image.is_prepared, true)) return;
  const Binary& binary = *image.binary;
  if (binary.is_overwritten()) return;
  try {
    std::weak_ptr<const Table> own;
    std::weak_ptr<const Table>& shared =
        binary.file.build_id().empty() ? own : by_build_id_[binary.file.build_id()];
    image.rules = shared.lock();
    if (!image.rules) shared = image.rules = tables_.add(read_rows(binary));
  } catch (const Error& error) {
    notify(fmt::format("stacks end in {}: {}", binary.path, error.what()));
  }
  if (binary.file.is_32_bit()) return;  // Runtimes are known in their 64-bit layouts alone.
  for (const Language* language : all_languages()) {
    try {
      image.make_runtime = language->recognise(binary);
    } catch (const Error& error) {
      notify(fmt::format("{}: {}; it shows as native frames", binary.path, error.what()));
      image.is_unreadable_runtime = !language->is_compiled_ahead;
    }
    if (!image.make_runtime) continue;
    image.language = language;
    return;
  }
}

void Images::forget_unused() {
  std::erase_if(by_inode_, [](const auto& each) { return each.second.binary.expired(); });
  std::erase_if(by_build_id_, [](const auto& each) { return each.second.expired(); });
}

void Images::notify(const Message& notice) {
  // Many name a file, and an agent meets new files for ever.
  constexpr std::size_t kMostRemembered = 1024;
  if (notices_.size() == kMostRemembered) notices_.clear();
  if (notices_.insert(notice.text()).second) notify_(notice);
}

}  // namespace skep::profiler
