#pragma once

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
  void operator()(const btf::Btf* /*types*/);
};

// 0 for types that did not come through BPF_BTF_LOAD.
std::uint32_t id_of(const std::shared_ptr<const btf::Btf>& types);

struct UserLink {
  uapi::bpf_link_type type{};
  std::uint32_t attach_type = 0;
  std::uint64_t cookie = 0;
  std::string tracepoint;
  std::uint32_t id = 0;

  // Both are under Tables::links_mutex.
  std::shared_ptr<UserProgram> program;
  std::uint32_t ifindex = 0;  // 0 once it is detached.

  std::shared_ptr<PerfEvent> event;  // If that is its hook.
  std::shared_ptr<UserMap> map;      // In place of a program, for struct_ops.
  std::unique_ptr<Link> trampoline;  // If it is to a function of another program.
};

// User space's reference to an object, and what that lets it do with a map.
struct OpenFile {
  std::variant<std::shared_ptr<UserMap>, std::shared_ptr<UserProgram>,
               std::shared_ptr<const btf::Btf>, std::shared_ptr<UserLink>,
               std::shared_ptr<PerfEvent>>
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
  std::mutex links_mutex;

  // The release whose bpf(2) this is.
  const KernelDescription* kernel = &newest_kernel();

  // Hears of each program that reaches the verifier, on the thread that loads it.
  std::function<void(const Program&, const std::vector<MapPlan>&, const verifier::Verdict&)>
      on_verdict;

  // Hears of whatever Linux has and our kernel lacks, such as "BPF_TOKEN_CREATE".
  std::function<void(const std::string&)> on_lack = [](const std::string& /*feature*/) {};
};

}  // namespace skep::ukernel
