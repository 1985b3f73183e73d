#include "ukernel/network/conntrack.h"

#include <algorithm>

#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

void lay_out_end(const KernelObject& end, const Endpoint& endpoint) {
  const MutableByteView address = end["u3"].bytes();
  if (address.size() >= sizeof(Ipv6Words))
    std::ranges::copy(endpoint.address.bytes(), address.begin());
  end["u.all"].set(htons(endpoint.port));
}

void lay_out_tuple(const KernelObject& tuple, const Flow& flow, std::uint64_t direction) {
  lay_out_end(tuple["src"], flow.source);
  lay_out_end(tuple["dst"], flow.destination);
  tuple["src.l3num"].set(flow.source.address.family());
  tuple["dst.protonum"].set(flow.protocol);
  tuple["dst.dir"].set(direction);
}

}  // namespace

std::uint64_t Conntrack::now_ms() const { return world_.now_ns() / 1'000'000; }

Connection& Conntrack::make(const Connection& connection) {
  // Looking at two old ones for each new one keeps the expired from piling up.
  for (int i = 0; i < 2 && !connections_.empty(); ++i) {
    auto next = connections_.upper_bound(swept_to_);
    if (next == connections_.end()) next = connections_.begin();
    swept_to_ = next->first;
    remove_if_expired(next->second);
  }
  constexpr std::uint64_t kLeastBytes = 512;
  const std::optional<btf::Type> type = world_.objects.find_type("nf_conn");
  if (bytes_ == 0) bytes_ = std::max<std::uint64_t>(kLeastBytes, type ? type->size_bytes() : 0);
  const std::uint64_t address = world_.objects.allocate(bytes_);
  Connection& made = connections_[address] = connection;
  made.address = address;
  made.references = 1;
  world_.objects.view(address, "nf_conn")["mark"].set(made.first_mark);
  publish(made);
  return made;
}

bool Conntrack::insert(Connection& connection) {
  if (find(connection.original, connection.zone) != nullptr ||
      find(connection.reply, connection.zone) != nullptr)
    return false;
  table_[{connection.zone, connection.original}] = &connection;
  table_[{connection.zone, connection.reply}] = &connection;
  connection.status |= connection_status::kConfirmed;
  set_timeout(connection, connection.timeout_ms);
  return true;
}

Connection* Conntrack::find(const Flow& flow, std::uint16_t zone) {
  auto found = table_.find({zone, flow});
  if (found == table_.end()) return nullptr;
  remove_if_expired(*found->second);
  found = table_.find({zone, flow});
  return found == table_.end() ? nullptr : found->second;
}

Connection* Conntrack::find_at(std::uint64_t address) {
  const auto found = connections_.find(address);
  return found == connections_.end() ? nullptr : &found->second;
}

void Conntrack::remove_if_expired(Connection& connection) {
  if (!connection.is_confirmed() || (connection.status & connection_status::kDying) != 0 ||
      connection.timeout_ms > now_ms())
    return;
  table_.erase({connection.zone, connection.original});
  table_.erase({connection.zone, connection.reply});
  connection.status |= connection_status::kDying;
  ++connection.references;
  release(connection);
}

void Conntrack::release(Connection& connection) {
  const bool is_in_table =
      connection.is_confirmed() && (connection.status & connection_status::kDying) == 0;
  if (--connection.references != 0 || is_in_table) return;
  const std::uint64_t address = connection.address;
  world_.objects.free(address, bytes_);
  connections_.erase(address);
}

void Conntrack::set_timeout(Connection& connection, std::uint64_t from_now_ms) {
  connection.timeout_ms = from_now_ms + (connection.is_confirmed() ? now_ms() : 0);
  publish(connection);
}

// A jiffy is a millisecond here.
void Conntrack::publish(const Connection& connection) {
  const KernelObject object = world_.objects.view(connection.address, "nf_conn");
  lay_out_tuple(object["tuplehash.0.tuple"], connection.original, 0);
  lay_out_tuple(object["tuplehash.1.tuple"], connection.reply, 1);
  object["zone.id"].set(connection.zone);
  object["status"].set(connection.status);
  object["timeout"].set(connection.timeout_ms);
}

}  // namespace skep::ukernel
