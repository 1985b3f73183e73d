#include "ukernel/network/routing.h"

#include <fmt/core.h>

#include <algorithm>

#include "linux/contexts.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

bool is_loopback(const IpAddress& address) {
  return address.is_ipv4() ? address.bytes()[0] == 127
                           : address == IpAddress(bytes_of(in6addr_loopback));
}

}  // namespace

Device Routing::device(std::uint32_t index) const {
  if (const auto found = devices_.find(index); found != devices_.end()) return found->second;
  if (index == kLoopbackIndex) return {.index = index, .name = "lo", .mtu = 65536};
  Device made{.index = index, .name = fmt::format("eth{}", index - 2), .mac = {2}};
  write_unaligned(&made.mac[2], htonl(index));
  return made;
}

Device& Routing::change_device(std::uint32_t index) {
  return devices_.try_emplace(index, device(index)).first->second;
}

std::optional<std::uint32_t> Routing::find_device(std::string_view name) const {
  for (const auto& [index, each] : devices_) {
    if (each.name == name) return index;
  }
  return name == "lo" ? std::optional(kLoopbackIndex) : std::nullopt;
}

KernelObject Routing::object_of(std::uint32_t index) {
  constexpr std::uint64_t kEthernet = 1;
  constexpr std::uint64_t kLoopback = 772;
  Device& shown = change_device(index);
  if (shown.kernel_address == 0) shown.kernel_address = world_.objects.make("net_device").address();
  const KernelObject object = world_.objects.view(shown.kernel_address, "net_device");
  object["ifindex"].set(index);
  object["name"].set_text(shown.name);
  object["mtu"].set(shown.mtu);
  object["type"].set(index == kLoopbackIndex ? kLoopback : kEthernet);
  object["addr_len"].set(shown.mac.size());
  object["hard_header_len"].set(kEthernetHeaderBytes);
  const MutableByteView mac =
      world_.objects.bytes_at(object["dev_addr"].target(true).address(), shown.mac.size());
  if (!mac.empty()) write_unaligned(mac.data(), shown.mac);
  auto& tasks = world_.part<Tasks>();
  object["nd_net.net"].set(tasks.object_of(tasks.current())["nsproxy.net_ns"].get());
  return object;
}

bool Routing::forwards(std::uint32_t index) const {
  const auto has_address = [](const auto& entry) { return !entry.second.addresses.empty(); };
  return device(index).forwards.value_or(!routes_.empty() ||
                                         std::ranges::any_of(devices_, has_address));
}

bool Routing::is_own(const IpAddress& address) const {
  bool has_any = false;
  for (const auto& [index, each] : devices_) {
    if (std::ranges::count(each.addresses, address, &Prefix::address) != 0) return true;
    has_any = has_any || !each.addresses.empty();
  }
  return !has_any || address.is_any() || is_loopback(address);
}

void Routing::add(const Route& route) {
  std::erase_if(routes_, [&](const Route& old) {
    return old.prefix == route.prefix && old.table == route.table && old.metric == route.metric;
  });
  routes_.push_back(route);
}

std::optional<Route> Routing::find_route(const IpAddress& destination, std::uint32_t table,
                                         std::uint32_t through) const {
  constexpr std::uint32_t kConnectedIpv6Metric = 256;
  const Route local{.kind = Route::Kind::kLocal, .device = kLoopbackIndex};
  std::optional<Route> best;
  const auto consider = [&](const Route& route) {
    const bool fits = route.table == table && route.prefix.contains(destination) &&
                      (through == 0 || route.device == through || route.device == 0);
    if (fits && (!best || std::pair(route.prefix.bits, best->metric) >
                              std::pair(best->prefix.bits, route.metric)))
      best = route;
  };
  if (table == kMainTable && is_loopback(destination)) return local;
  for (const auto& [index, each] : devices_) {
    for (const Prefix& own : each.addresses) {
      if (table == kMainTable && own.address == destination) return local;
      consider({.prefix = own,
                .device = index,
                .source = own.address,
                .metric = own.address.is_ipv4() ? 0 : kConnectedIpv6Metric});
    }
  }
  std::ranges::for_each(routes_, consider);
  return best;
}

// One on the next hop's subnet is best, then any of that device's, and then any at all.
std::optional<IpAddress> Routing::choose_source(const Route& route,
                                                const IpAddress& destination) const {
  if (route.source) return route.source;
  std::optional<IpAddress> best;
  std::pair<bool, bool> best_fit;
  for (const auto& [index, each] : devices_) {
    for (const Prefix& own : each.addresses) {
      const std::pair fit(index == route.device, own.contains(route.gateway.value_or(destination)));
      if (own.address.family() != destination.family() || (best && fit <= best_fit)) continue;
      best = own.address;
      best_fit = fit;
    }
  }
  return best;
}

}  // namespace skep::ukernel
