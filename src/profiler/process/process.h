#pragma once

#include <map>
#include <memory>
#include <optional>

#include "profiler/process/images.h"
#include "profiler/unwind/unwinder.h"

namespace skep::profiler {

struct Region {
  MappedFile mapped;
  std::uint64_t bias = 0;
  std::shared_ptr<Image> image;  // Null for generated code.
  bool was_published_whole = false;

  // Before this generation the unwinder had other code here. 0 until it is published.
  std::uint32_t since_generation = 0;
};

// Whether its frames can be found only while their thread stands still.
inline bool has_frames_in_heap(const Language& language) {
  return language.needs_thread_pointer || !language.heap_walker.empty() ||
         language.stack_walker_reads_heap;
}

// One program that a process runs, from an exec to the next or to its end.
class Process : Pinned {
 public:
  // Without `memory`, it is a living one.
  Process(int id, Images& images, Unwinder& unwinder, std::unique_ptr<Memory> memory = nullptr);

  Memory& memory() { return *memory_; }

  // It replaces what it overlaps.
  void map(Region region);
  void map(const MappedFile& mapped, int held_fd = -1);

  void read_names();
  void read_maps();

  // Adds what its maps have and we lack, unless that has lately taken much of the time. A mapping's
  // record may have been lost, or made by a thread that has no event.
  void look_for_missed_code();
  bool has_changed() const { return has_changed_; }  // Since it was published.
  void inherit(const Process& parent);
  void hand_over_images(std::vector<std::shared_ptr<Image>>& keeper) const;

  const std::map<std::uint64_t, Region>& regions() const { return regions_; }
  const Region* find_region(std::uint64_t address) const;

  // Makes the rules for all its files, or for the one at an address.
  void prepare_all();
  void prepare(std::uint64_t address);

  // Leaves large libraries, which are often mapped and not used, until a stack is in them.
  void prepare_most();

  // Brings the unwinder up to date, if it is not. It knows the process as `global_pid`.
  void publish(std::uint32_t global_pid);
  std::uint32_t generation() const { return entry_ ? entry_->generation() : 0; }

  // Or a span, which likewise cannot be read from a copy of a stack.
  bool has_frames_in_heap() const;

  // Ends a trace at the first frame that was walked by the rules of code that has been replaced.
  void cut_at_stale_rules(Trace& trace) const;

  // Null unless one has been found.
  Runtime* runtime() const { return runtime_.get(); }
  bool has_unsupported_runtime() const { return has_unsupported_runtime_; }
  const Image* runtime_image() const { return runtime_image_.get(); }

  const int pid;
  int task;  // A thread of it that was alive last.
  std::string name;
  std::string executable;
  std::string container;
  bool was_missed = false;  // By the last sweep.
  bool has_doubtful_maps = false;

 private:
  void map(const MappedFile& mapped, const MappedFile* file_around, int held_fd = -1);
  void find_moved_code(Region& region, const MappedFile* file_around);
  bool is_new_code(const MappedFile& mapped) const;
  void prepare(const Region& region);
  void find_runtime(const Region& region);
  bpf::process describe();
  void locate_spans(bpf::process& described);

  Images& images_;
  Unwinder& unwinder_;
  std::unique_ptr<Memory> memory_;
  std::map<std::uint64_t, Region> regions_;  // By end.
  std::string code_lines_;                   // Of its maps, when they were last read.
  std::shared_ptr<const Image> runtime_image_;
  std::uint64_t runtime_bias_ = 0;
  std::unique_ptr<Runtime> runtime_;
  bool has_changed_ = true;
  bool is_runtime_starting_ = false;
  bool has_unsupported_runtime_ = false;
  bool has_spans_ = false;
  std::uint32_t first_generation_ = 0;
  std::uint64_t next_reading_ns_ = 0;
  std::optional<ProcessEntry> entry_;
};

// The processes that are being sampled.
class Processes : Pinned {
 public:
  Processes(Unwinder& unwinder, Notify notify)
      : unwinder_(unwinder), images_(unwinder.tables(), std::move(notify)) {}

  Images& images() { return images_; }

  // Null if it is not known.
  Process* find(int pid);

  // Reads /proc if it is not known.
  Process& get(int pid);

  // With nothing mapped yet.
  Process& start(int pid, std::unique_ptr<Memory> memory = nullptr);

  // Makes get() read each one's maps again.
  void doubt_maps();

  // Frees those that had gone at the last sweep too, so that late samples still find them, and
  // the next run of a short command finds its tables.
  void sweep();

 private:
  Unwinder& unwinder_;
  Images images_;
  std::map<int, std::unique_ptr<Process>> by_pid_;
  std::vector<std::shared_ptr<Image>> resting_;  // Of programs that an exec has replaced.
};

}  // namespace skep::profiler
