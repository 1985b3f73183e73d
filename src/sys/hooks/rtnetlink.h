#pragma once

#include <cstdint>
#include <string>

// XDP and tc through netlink, which is how they were attached before links. A status is 0, or a
// negative error number.
namespace skep::sys::rtnetlink {

struct Outcome {
  int status = 0;
  std::string complaint;  // The kernel's own words, if it had any.
};

Outcome add_xdp(std::uint32_t interface, int program, std::uint32_t flags);
Outcome add_clsact(std::uint32_t interface);
Outcome add_filter(std::uint32_t interface, bool egress, std::uint32_t handle, int program,
                   const std::string& name);

// These leave alone any program with another id.
int remove_xdp(std::uint32_t interface, std::uint32_t program_id);
int remove_filter(std::uint32_t interface, std::uint32_t handle, std::uint32_t program_id);

// It is -EBUSY while any filter uses it.
int remove_clsact(std::uint32_t interface);

// Such as "veth" or "netkit"; empty for a real device.
std::string kind_of_interface(std::uint32_t interface);

}  // namespace skep::sys::rtnetlink
