#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/unique_fd.h"
#include "engine/bpf_kernel.h"
#include "engine/engine.h"
#include "uapi/structs.h"

// One function for each way to attach, and what they share.
namespace skep::sys {

// A program that is to be attached, and where.
struct Attaching {
  BpfKernel& kernel;
  const LoadedProgram& program;
  std::span<Map* const> maps;
  const AttachPoint& point;

  const ProgramKind& kind() const { return program.program().kind; }

  // The caller's, or else the section's. The second fails if there is neither.
  const std::string& given_target() const;
  const std::string& target() const;

  // A request for a link, to be completed and given to create_link().
  uapi::link_create_attr link_to(std::uint32_t place, AttachType type) const;
  uapi::link_create_attr link_to(std::uint32_t place) const {
    return link_to(place, kind().attach_type);
  }

  // "cannot attach to WHAT: CAUSE", from a negative error number.
  [[noreturn]] void refuse_for(std::string_view what, int status) const;

  // The link that `status` is the descriptor of; else as refuse_for().
  std::unique_ptr<Link> hold(int status, std::string_view what) const;
};

// Returns a descriptor, or a negative error number.
int create_link(uapi::link_create_attr request);

// For tcx, netkit and cgroups, whose requests are laid out alike.
void choose_order(uapi::link_create_attr& request, const AttachPoint& point);

// Refuses if the running kernel is from before this kind of link.
void need_link_type(uapi::bpf_link_type type, std::string_view name, std::string_view since);

// The kernel ends it when its descriptor closes, even if this process is killed.
class BpfLink final : public Link {
 public:
  explicit BpfLink(Descriptor fd) : fd_(std::move(fd)) {}
  int handle() const override { return fd_.get(); }

 private:
  Descriptor fd_;
};

// An attachment in several parts, which end in the reverse of their order.
class LinkGroup final : public Link {
 public:
  LinkGroup() = default;
  ~LinkGroup() override {
    while (!parts_.empty()) parts_.pop_back();
  }

  void add(std::unique_ptr<Link> part) { parts_.push_back(std::move(part)); }
  bool empty() const { return parts_.empty(); }
  int handle() const override { return parts_.size() == 1 ? parts_.front()->handle() : -1; }

 private:
  std::vector<std::unique_ptr<Link>> parts_;
};

std::uint32_t find_interface(const AttachPoint& point);
UniqueFd open_cgroup(const std::string& folder);
void check_process(int pid);

// What AttachPoint::map is, or a failure that asks for `wanted`.
uapi::bpf_map_info describe_given_map(const AttachPoint& point, std::string_view wanted);

using Attacher = std::unique_ptr<Link>(const Attaching& job);

Attacher attach_to_xdp, attach_to_tc, attach_to_netkit, attach_to_netfilter, attach_to_namespace;
Attacher attach_to_socket, attach_to_socket_map, attach_to_map_entry;
Attacher attach_to_cgroup, attach_to_receiver, attach_iterator;
Attacher attach_to_clock, attach_to_tracepoint, attach_to_raw_tracepoint, attach_to_trampoline;
Attacher attach_to_kprobe, attach_to_kprobes, attach_to_trampolines;
Attacher attach_to_uprobe, attach_to_uprobes, attach_to_usdt;

}  // namespace skep::sys
