#pragma once

#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "base/message.h"
#include "profiler/languages/language.h"
#include "profiler/process/proc_files.h"
#include "profiler/symbols/root.h"
#include "profiler/unwind/tables.h"

namespace skep::profiler {

class ThreadLocal;

// A file of code, with what all processes that map it share.
struct Image {
  std::shared_ptr<const Binary> binary;
  bool is_prepared = false;  // The rest waits until one of those processes is sampled.
  std::shared_ptr<const Table> rules;
  const Language* language = nullptr;
  RuntimeMaker make_runtime;
  bool is_unreadable_runtime = false;  // One that we know of, in a build that we cannot read.
  bool was_searched_for_spans = false;
  std::shared_ptr<const ThreadLocal> spans;

  // The variable by which its threads publish their OpenTelemetry spans; null if it has none.
  const ThreadLocal* find_spans();

  // Absent unless that part of the file is code.
  std::optional<std::uint64_t> find_bias(const MappedFile& mapped) const;
};

// Finds images, and keeps none alive.
class Images : Pinned {
 public:
  Images(Tables& tables, Notify notify) : tables_(tables), notify_(std::move(notify)) {}

  // What a living process has mapped, wherever its root is and whatever has become of the path.
  // Null if that is no ELF file, or is out of reach. A descriptor of the file serves in its place
  // if the process has ended.
  std::shared_ptr<Image> open(int task, const MappedFile& mapped, Memory& memory, int held_fd = -1);

  std::shared_ptr<Image> adopt(std::string path, elf::NativeFile file,
                               std::shared_ptr<const Root> root = nullptr);

  // Null unless the memory holds an ELF file.
  std::shared_ptr<Image> copy_vdso(AddressRange range, Memory& memory);

  void prepare(Image& image);
  void forget_unused();

  // Says each thing once.
  void notify(const Message& notice);

 private:
  struct Known {
    std::weak_ptr<Image> image;
    std::weak_ptr<const Binary> binary;                          // A profile may keep this longer.
    std::tuple<std::int64_t, std::int64_t, std::int64_t> stamp;  // Its size and time.
  };

  static std::shared_ptr<Image> revive(Known& known);
  std::shared_ptr<Image> open_file(int task, const MappedFile& mapped, int held_fd, Known& known);
  std::shared_ptr<Image> remember(int task, Known& known, const MappedFile& mapped,
                                  elf::NativeFile file);
  std::optional<elf::NativeFile> copy_if_volatile(const std::string& path,
                                                  const elf::NativeFile& file);

  Tables& tables_;
  Notify notify_;
  std::set<std::string> notices_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Known> by_inode_;
  std::map<std::string, std::weak_ptr<const Table>> by_build_id_;
  std::shared_ptr<Image> vdso_;
  Roots roots_;
  std::vector<std::weak_ptr<const Binary>> copies_;
};

}  // namespace skep::profiler
