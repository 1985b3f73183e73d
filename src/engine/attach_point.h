#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace skep {

enum class XdpMode : std::uint8_t { kBest, kGeneric, kNative };

// As enum bpf_cgroup_iter_order, less one.
enum class CgroupOrder : std::uint8_t { kSelf, kPreorder, kPostorder, kAncestors, kChildren };

// What a section's name cannot say about where a program goes. Each kind of hook reads its own.
struct AttachPoint {
  std::string target;     // In place of what follows the section's prefix.
  std::string interface;  // For XDP, tc, netkit, socket filters and a device map's programs.
  bool egress = false;    // For tc, unless the section says which way.
  std::string cgroup;     // A folder of the version 2 hierarchy.
  int socket = -1;        // For sk_reuseport; and for a socket filter, in place of an interface.
  int pid = -1;           // Limits uprobes, USDT, sampling and task iterators to one process.
  std::uint32_t samples_per_second = 99;

  int perf_event = -1;  // The caller's own event, in place of the CPU clock.
  int map = -1;         // The handle of a socket, device or CPU map, or of one to iterate over.

  std::uint64_t cookie = 0;  // What bpf_get_attach_cookie or bpf_usdt_cookie returns.

  // For a multi-probe or a session, in place of the target's pattern. `cookies` is empty, or has
  // one for each function.
  std::vector<std::string> functions;
  std::vector<std::uint64_t> cookies;

  // Among the programs of tcx, netkit or a cgroup, it goes after the one whose id is `anchor`, or
  // `before` it. Without an anchor, it goes after or before them all.
  bool before = false;
  std::uint32_t anchor = 0;

  XdpMode xdp_mode = XdpMode::kBest;
  CgroupOrder cgroup_order = CgroupOrder::kPreorder;  // For a cgroup iterator.

  // Does without BPF links and probe events, as is done anyway on a kernel that lacks them.
  bool legacy = false;
};

}  // namespace skep
