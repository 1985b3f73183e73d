#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ukernel/network/address.h"
#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

inline constexpr std::uint32_t kLoopbackIndex = 1;
inline constexpr std::uint32_t kMainTable = 254;

struct Device {
  std::uint32_t index = 0;
  std::string name;
  MacAddress mac{};
  std::uint32_t mtu = 1500;
  std::vector<Prefix> addresses;
  std::optional<bool> forwards;  // By default, once there is a route.

  // What its driver tells XDP about each frame.
  std::optional<std::uint64_t> rx_timestamp;
  std::optional<std::uint32_t> rx_hash;
  std::optional<std::uint16_t> rx_vlan;

  std::uint64_t kernel_address = 0;
};

struct Route {
  enum class Kind : std::uint8_t { kUnicast, kLocal, kBlackhole, kUnreachable, kProhibit };

  Prefix prefix;
  Kind kind = Kind::kUnicast;
  std::uint32_t table = kMainTable;
  std::uint32_t device = 0;
  std::optional<IpAddress> gateway;
  std::optional<IpAddress> source;
  std::uint32_t mtu = 0;  // Or else the device's.
  std::uint32_t metric = 0;
  std::uint32_t realm = 0;
};

// Devices, routes and neighbours. Every index but 0 is a device, whether or not a test names it.
class Routing {
 public:
  explicit Routing(World& world) : world_(world) {}

  Device device(std::uint32_t index) const;
  Device& change_device(std::uint32_t index);
  std::optional<std::uint32_t> find_device(std::string_view name) const;
  KernelObject object_of(std::uint32_t index);
  bool forwards(std::uint32_t index) const;

  // Whether a socket could be bound to it. Any address can be, until some device is given one.
  bool is_own(const IpAddress& address) const;

  // It replaces one of the same prefix, table and metric.
  void add(const Route& route);

  // The longest prefix wins, and then the lowest metric. A device's addresses bring their own
  // routes. `through` is a device that the route must use, or 0.
  std::optional<Route> find_route(const IpAddress& destination, std::uint32_t table = kMainTable,
                                  std::uint32_t through = 0) const;
  std::optional<IpAddress> choose_source(const Route& route, const IpAddress& destination) const;

  std::map<std::pair<std::uint32_t, IpAddress>, MacAddress> neighbours;  // By device and address.

 private:
  World& world_;
  std::map<std::uint32_t, Device> devices_;
  std::vector<Route> routes_;
};

}  // namespace skep::ukernel
