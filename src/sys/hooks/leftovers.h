#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/unique_fd.h"
#include "sys/hooks/hooks.h"

namespace skep::sys {

// An attachment that no descriptor holds, with all that it takes to find and end it.
struct Residue {
  // In the order in which they are removed.
  enum class Way : std::uint8_t {
    kOnPath,       // BPF_PROG_ATTACH, to the cgroup or the device at `path`.
    kOnMap,        // Likewise, to the map whose id is `place`.
    kOnNamespace,  // Likewise, to the network namespace.
    kOnSocket,     // The socket's inode is `place`, and `detail` the option that detaches.
    kInMap,        // An entry, whose key is `detail`, of the map whose id is `place`.
    kXdp,          // On the interface `place`.
    kFilter,       // On the interface `place`. Its handle is `detail`.
    kClsact,       // The queueing discipline that holds the filters of the interface `place`.
    kProbe,        // An event named `path` in kprobe_events, or if `detail` is 1 uprobe_events.
    kStructOps,    // The map whose id is `place`.
  };

  Way way{};
  std::uint32_t program = 0;  // Its id.
  std::uint64_t place = 0;
  std::uint32_t detail = 0;  // Unless it is said above, the attach type.
  std::string path;
  std::string label;  // For the user: "program filter on eth0".
};

// It is noted on disk for as long as it lasts, so that the next process can end it if this one is
// killed. Make it before attaching, and call took_hold() if that works.
class RecordedLink final : public Link {
 public:
  // The descriptors, which are copied, spare it the privilege that opening by id takes.
  explicit RecordedLink(Residue residue, int program = -1, int place = -1);
  ~RecordedLink() override;

  void took_hold() { is_attached_ = true; }

 private:
  Residue residue_;
  UniqueFd program_;
  UniqueFd place_;
  std::string path_;
  UniqueFd record_;
  bool is_attached_ = false;
};

// A residue of this program's, at the place that the user knows as `where`.
Residue describe_residue(const Attaching& job, Residue::Way way, std::string_view where);

// BPF_PROG_ATTACH. `link` is set if it returns 0, and not a negative error number.
int attach_without_link(const Attaching& job, Residue residue, int place, std::uint32_t flags,
                        std::unique_ptr<Link>& link);

}  // namespace skep::sys
