#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "link/map_plan.h"
#include "uapi/structs.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/perf_event.h"
#include "ukernel/shared.h"
#include "ukernel/user_program.h"
#include "verifier/verify.h"

// The objects that only bpf(2) makes, and the names that it knows all of them by.
namespace skep::ukernel {

struct Tables;

// Loaded BTF is a plain shared_ptr, so that maps and programs hold it as they hold any other. This
// is its deleter.
struct BtfRecord {
  Tables* tables;
  std::uint32_t id;
  Bytes encoded;

  // The same types, but no reference to the object. The world may keep those that a program has.
  std::shared_ptr<const btf::Btf> types;

  std::uint64_t budgeted_bytes() const { return 1024 + 4 * encoded.size(); }
  bool is_kernels() const { return encoded.empty(); }
  void operator()(const btf::Btf* /*types*/);
};

// 0 for types that did not come through BPF_BTF_LOAD.
std::uint32_t id_of(const std::shared_ptr<const btf::Btf>& types);

// One of the many functions of a kprobe_multi or uprobe_multi link.
struct ProbePoint {
  std::string symbol;         // Empty if it was given by its address.
  std::uint64_t address = 0;  // For a uprobe, the offset in its file.
  std::uint64_t semaphore_offset = 0;
  std::uint64_t cookie = 0;
};

// A program at a hook. One that BPF_PROG_ATTACH put there has no id.
struct UserLink {
  uapi::bpf_link_type type{};
  std::uint32_t attach_type = 0;
  std::uint64_t cookie = 0;
  std::string tracepoint;  // Or what an iterator walks, or a uprobe_multi link's file.
  std::uint32_t id = 0;

  // These three are under Tables::links_mutex.
  std::shared_ptr<UserProgram> program;
  std::uint32_t ifindex = 0;  // 0 once it is detached.
  bool is_detached = false;

  std::uint64_t target = 0;  // An ifindex, a map's id, or the inode of a cgroup or a namespace.
  std::uint32_t flags = 0;   // Of a probe: 1 if it is at the return.
  std::uint32_t pid = 0;
  std::vector<ProbePoint> probes;
  uapi::link_create_attr_netfilter netfilter{};

  std::shared_ptr<PerfEvent> event;  // If that is its hook.
  std::shared_ptr<UserMap> map;  // What it is attached to or walks; for struct_ops, its programs.
  std::unique_ptr<Link> trampoline;  // If it is to a function of another program.
};

// The programs of one attach type on one device, cgroup or map, in the order that they run in.
struct Chain {
  struct Entry {
    UserLink* link;
    std::shared_ptr<UserLink> held;  // If it has no id, and so no descriptor holds it.
  };

  std::vector<Entry> entries;
  std::uint32_t flags = 0;  // A cgroup's BPF_F_ALLOW_*.
  std::uint64_t revision = 1;
};

// While there is one of these, programs count their runs.
struct RunCounting {};

// User space's reference to an object, and what that lets it do with a map.
struct OpenFile {
  std::variant<std::shared_ptr<UserMap>, std::shared_ptr<UserProgram>,
               std::shared_ptr<const btf::Btf>, std::shared_ptr<UserLink>,
               std::shared_ptr<PerfEvent>, std::shared_ptr<RunCounting>>
      object;
  bool may_read = true;
  bool may_write = true;
};

// What it gives back is to be dropped only once it has returned, since that may free things.
class DescriptorTable {
 public:
  // The lowest free number, or -EMFILE.
  int add(const OpenFile& file);
  std::optional<OpenFile> find(std::uint32_t fd) const;
  std::optional<OpenFile> remove(std::uint32_t fd);
  std::map<std::uint32_t, OpenFile> remove_all();

 private:
  static constexpr std::uint32_t kFirst = 3;  // bpf(2) takes 0 for none.

  mutable std::mutex mutex_;
  std::map<std::uint32_t, OpenFile> files_;
  std::set<std::uint32_t> closed_;  // With those in `files_`, all up to some number.
};

struct Tables {
  explicit Tables(Shared& engine) : shared(engine) {}

  Shared& shared;
  ObjectTable<const btf::Btf> types;
  ObjectTable<UserLink> links;
  std::recursive_mutex links_mutex;                                 // A link takes it as it goes.
  std::map<std::pair<std::uint32_t, std::uint64_t>, Chain> chains;  // By attach type and target.

  const std::uint32_t kernel_types_id = types.reserve();
  std::once_flag kernel_types_once;
  std::shared_ptr<const btf::Btf> kernel_types;

  // Each descriptor from BPF_ENABLE_STATS has another reference.
  const std::shared_ptr<RunCounting> run_counting = std::make_shared<RunCounting>();

  // Adds to a program's statistics, if they are enabled.
  void count_runs(UserProgram& program, std::uint64_t runs, std::uint64_t total_ns) const {
    if (run_counting.use_count() == 1) return;
    program.run_count += runs;
    program.run_time_ns += total_ns;
  }

  // The start of the kernel's hash of some instructions. Without it, programs have no tags.
  std::function<std::array<std::uint8_t, 8>(ByteView)> make_tag;

  // The release whose bpf(2) this is.
  const KernelDescription* kernel = &newest_kernel();

  // Hears of each program that reaches the verifier, on the thread that loads it.
  std::function<void(const Program&, const std::vector<MapPlan>&, const verifier::Verdict&)>
      on_verdict;

  PrintSink print;  // Gets what a test run's bpf_printk writes.

  // Hears of whatever Linux has and our kernel lacks, such as "BPF_TOKEN_CREATE".
  std::function<void(const std::string&)> on_lack = [](const std::string& /*feature*/) {};
};

}  // namespace skep::ukernel
