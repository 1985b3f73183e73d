// Linux's sockets know nothing of our programs, so we follow the data ourselves when the command
// sends it: through the sender's sk_msg program, the receiver's parser and verdict, and wherever
// those redirect it. What survives is sent for real, on the socket whose peer is to read it. So a
// socket's programs see only what the command itself sends.

#include "exec/streams.h"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <set>

#include "base/text.h"
#include "exec/transfer.h"
#include "ukernel/effects.h"
#include "ukernel/network/sockets.h"
#include "ukernel/syscalls/attachments.h"
#include "ukernel/syscalls/real_files.h"
#include "ukernel/world/world.h"

namespace skep::exec {
namespace {

using ukernel::Flow;

constexpr std::size_t kPieceBytes = 32 << 10;
constexpr int kMostHops = 16;

std::optional<ukernel::Endpoint> ask_endpoint(const UniqueFd& socket, decltype(getsockname) ask) {
  sockaddr_in6 six{};
  socklen_t bytes = sizeof six;
  if (ask(socket.get(), pointer_to<sockaddr>(address_of(&six)), &bytes) != 0 ||
      (six.sin6_family != AF_INET && six.sin6_family != AF_INET6))
    return std::nullopt;
  const auto four = read_unaligned<sockaddr_in>(&six);
  return ukernel::Endpoint{ukernel::IpAddress(six.sin6_family == AF_INET ? bytes_of(four.sin_addr)
                                                                         : bytes_of(six.sin6_addr)),
                           ntohs(six.sin6_port)};
}

// Absent unless it is a connected TCP socket.
std::optional<Flow> flow_of(const UniqueFd& socket) {
  int protocol = 0;
  socklen_t bytes = sizeof protocol;
  getsockopt(socket.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes);
  const auto local = ask_endpoint(socket, getsockname);
  const auto remote = ask_endpoint(socket, getpeername);
  if (protocol != IPPROTO_TCP || !local || !remote) return std::nullopt;
  return Flow{IPPROTO_TCP, *local, *remote};
}

// A run takes a frame, and shows these programs what follows its headers.
Bytes make_headers() {
  Bytes headers = to_bytes(bytes_of(ethhdr{.h_proto = htons(ETH_P_IP)}));
  append(headers, bytes_of(iphdr{.ihl = 5, .version = 4, .protocol = IPPROTO_TCP}));
  Bytes tcp(ukernel::kTcpHeaderBytes);
  tcp[12] = ukernel::kTcpHeaderBytes / 4 << 4;
  append(headers, tcp);
  return headers;
}

bool is_writable(const UniqueFd& socket, int timeout_ms) {
  pollfd state{socket.get(), POLLOUT};
  return poll(&state, 1, timeout_ms) != 0;
}

// A program has let these bytes through, so they cannot be handed back to a caller that would not
// wait. Returns 0, or a negative error number.
int send_whole(const Call& call, const UniqueFd& socket, ByteView data) {
  constexpr int kSliceMs = 10;
  while (!data.empty()) {
    const ssize_t sent = send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) return -errno;
    data = data.subspan(std::max<ssize_t>(sent, 0));
    if (sent < 0 && !is_writable(socket, kSliceMs) && !call.is_waiting()) return -EINTR;
  }
  return 0;
}

}  // namespace

void Streams::add(const Call& call, ukernel::UserMap& map, const UniqueFd& socket) {
  std::array<std::shared_ptr<ukernel::UserProgram>, 3> programs;
  for (const std::shared_ptr<ukernel::UserLink>& link : list_attachments(tables_)) {
    if (link->type != uapi::BPF_LINK_TYPE_SOCKMAP || link->target != map.id()) continue;
    Step step = link->attach_type == uapi::BPF_SK_MSG_VERDICT ? kMessage : kVerdict;
    if (link->attach_type == uapi::BPF_SK_SKB_STREAM_PARSER) step = kParser;
    const std::scoped_lock lock(tables_.links_mutex);
    programs.at(step) = link->program;
  }
  const std::optional<Flow> flow = flow_of(socket);
  if (!flow) {
    if (programs != decltype(programs){})
      tables_.on_lack("a sockmap's programs on any socket but a TCP connection");
    return;
  }
  std::uint64_t cookie = 0;
  socklen_t bytes = sizeof cookie;
  getsockopt(socket.get(), SOL_SOCKET, SO_COOKIE, &cookie, &bytes);
  const std::scoped_lock lock(mutex_);
  Member& member = members_[cookie];
  member.thread = call.thread;
  member.flow = *flow;
  member.maps[map.id()] = map.weak_from_this();
  for (const Step step : {kMessage, kParser, kVerdict}) {
    if (programs.at(step) != nullptr) member.programs.at(step) = programs.at(step);
  }
  if (programs[kVerdict] != nullptr) member.reading_map = map.id();
  ukernel::World& world = *tables_.shared.world;
  const std::scoped_lock acting(world.mutex);
  auto& sockets = world.part<ukernel::Sockets>();
  if (sockets.find_by_cookie(cookie) != nullptr) return;
  sockets.add({.cookie = cookie,
               .family = flow->source.address.family(),
               .state = TCP_ESTABLISHED,
               .local = flow->source,
               .remote = flow->destination});
}

bool Streams::sweep() {
  const std::scoped_lock lock(mutex_);
  std::map<std::uint32_t, std::set<std::uint64_t>> held;  // By map.
  for (auto& [cookie, member] : members_) {
    std::erase_if(member.maps, [&](const auto& entry) {
      const std::shared_ptr<ukernel::UserMap> map = entry.second.lock();
      if (map != nullptr && !held.contains(entry.first))
        held[entry.first] = ukernel::list_real_sockets(tables_, *map);
      return !held[entry.first].contains(cookie);
    });
    if (!member.maps.contains(member.reading_map))
      member.programs[kParser] = member.programs[kVerdict] = nullptr;
  }
  std::erase_if(members_, [](const auto& each) { return each.second.maps.empty(); });
  return std::ranges::any_of(members_, [](const Members::value_type& each) {
    return each.second.programs[kMessage] != nullptr || each.second.programs[kVerdict] != nullptr;
  });
}

Streams::Members::iterator Streams::find(const Flow& flow, Step step) {
  return std::ranges::find_if(members_, [&](const Members::value_type& each) {
    return each.second.flow == flow && each.second.programs.at(step) != nullptr;
  });
}

Streams::Outcome Streams::run(Members::value_type& member, Step step, ByteView data) {
  static const Bytes headers = make_headers();
  Bytes frame = headers;
  append(frame, data);
  ukernel::UserProgram& program = *member.second.programs.at(step);
  const std::unique_ptr<Runner> runner = program.make_runner({.print = tables_.print});
  ukernel::World& world = *tables_.shared.world;
  std::unique_lock acting(world.mutex);
  auto& sockets = world.part<ukernel::Sockets>();
  ukernel::Socket* before = std::exchange(sockets.chosen, sockets.find_by_cookie(member.first));
  const RunResult result = runner->run({.packet = frame, .timed = false});
  sockets.chosen = before;
  acting.unlock();
  tables_.count_runs(program, 1, 0);
  after_run_();
  if (result.fault) {
    tables_.shared.options.notify(result.fault->message);
    return {};
  }
  Outcome outcome{result.retval(), to_bytes(result.packet.subspan(headers.size()))};
  for (const Effect& effect : result.effects) {
    using namespace ukernel::effect;
    if (effect.name == kRedirect) outcome.target = effect.number;
    if (effect.name == kDirection) outcome.is_ingress = effect.text == "ingress";
    const bool is_partial = effect.name == kApply && effect.number < std::ssize(outcome.data);
    if (is_partial || (effect.name == kCork && effect.number > std::ssize(outcome.data)))
      tables_.on_lack("a verdict on more or less than one whole send");
  }
  return outcome;
}

// What goes to a socket's ingress is read from it without passing its programs.
void Streams::route(const Flow& usual, Outcome outcome, int hops) {
  const auto target = outcome.target ? members_.find(*outcome.target) : members_.end();
  if (target == members_.end()) {
    if (!outcome.target) parcels_.push_back({usual, std::move(outcome.data)});
  } else if (outcome.is_ingress) {
    parcels_.push_back({target->second.flow.reversed(), std::move(outcome.data)});
  } else if (hops < kMostHops) {
    transmit(target->second.flow, std::move(outcome.data), hops + 1);
  }
}

void Streams::transmit(const Flow& flow, Bytes data, int hops) {
  const auto receiver = find(flow.reversed(), kVerdict);
  if (receiver == members_.end()) return parcels_.push_back({flow, std::move(data)});
  Bytes& unparsed = receiver->second.unparsed;
  append(unparsed, data);
  while (!unparsed.empty()) {
    auto length = static_cast<std::int32_t>(unparsed.size());
    if (receiver->second.programs[kParser] != nullptr) {
      Outcome parsed = run(*receiver, kParser, unparsed);
      length = static_cast<std::int32_t>(parsed.result);
      if (parsed.data.size() == unparsed.size()) unparsed = std::move(parsed.data);
    }
    if (length < 0 || unparsed.size() > limits::kPacketBytes / 2) return unparsed.clear();
    if (length == 0 || length > std::ssize(unparsed)) return;
    const Bytes whole(unparsed.begin(), unparsed.begin() + length);
    unparsed.erase(unparsed.begin(), unparsed.begin() + length);
    Outcome verdict = run(*receiver, kVerdict, whole);
    if (verdict.result != 0) route(flow, std::move(verdict), hops);
  }
}

std::optional<Flow> Streams::find_governed(const UniqueFd& socket) {
  const std::optional<Flow> flow = flow_of(socket);
  const std::scoped_lock lock(mutex_);
  const bool is_governed = flow && sweep() &&
                           (find(*flow, kMessage) != members_.end() ||
                            find(flow->reversed(), kVerdict) != members_.end());
  return is_governed ? flow : std::nullopt;
}

bool Streams::governs(const Call& call, int fd) {
  if (const std::scoped_lock lock(mutex_); members_.empty()) return false;
  return read_link(call.path_of(fd)).starts_with("socket:") && find_governed(call.borrow(fd));
}

// Keeping a descriptor would keep the socket open, so it is looked for each time.
UniqueFd Streams::find_socket(const Call& call, const Flow& flow) {
  std::set<pid_t> threads{call.thread};
  std::unique_lock lock(mutex_);
  for (const auto& [cookie, member] : members_) threads.insert(member.thread);
  lock.unlock();
  for (const pid_t thread : threads) {
    Call owner;
    owner.thread = thread;
    for (const int fd : list_numbered(owner.proc_path("fd"))) {
      if (!read_link(owner.path_of(fd)).starts_with("socket:")) continue;
      if (UniqueFd socket = owner.borrow(fd); flow_of(socket) == flow) return socket;
    }
  }
  return {};
}

std::int64_t Streams::answer_send(Call& call) {
  constexpr std::size_t kMostBytes = 64 * kPieceBytes;
  const UniqueFd own = call.borrow(call.fd_at(0));
  const std::optional<Bytes> sent = read_sent(call, kMostBytes);
  if (!sent) return -EFAULT;
  std::int64_t done = 0;
  while (done < std::ssize(*sent)) {
    const ByteView piece = ByteView(*sent).subspan(done).first(
        std::min<std::size_t>(kPieceBytes, sent->size() - done));
    const bool waits =
        (transfer_flags(call) & MSG_DONTWAIT) == 0 && (fcntl(own.get(), F_GETFL) & O_NONBLOCK) == 0;
    if (!waits && !is_writable(own, 0)) return done == 0 ? -EAGAIN : done;
    std::unique_lock lock(mutex_);
    const std::optional<Flow> flow = flow_of(own);
    if (!flow) return done == 0 ? -EPIPE : done;
    Outcome verdict{1, to_bytes(piece)};
    if (const auto sender = find(*flow, kMessage); sender != members_.end())
      verdict = run(*sender, kMessage, piece);
    if (verdict.result == 0) return done == 0 ? -EACCES : done;
    if (verdict.target) {
      route(*flow, std::move(verdict), 0);
    } else {
      transmit(*flow, std::move(verdict.data), 0);
    }
    const std::vector<Parcel> parcels = std::exchange(parcels_, {});
    lock.unlock();
    for (const Parcel& parcel : parcels) {
      const UniqueFd other = parcel.flow == *flow ? UniqueFd() : find_socket(call, parcel.flow);
      if (parcel.flow != *flow && !other) {
        tables_.on_lack("redirecting into a socket whose peer is not the command's");
      } else if (const int error = send_whole(call, other ? other : own, parcel.data);
                 error != 0 && !other) {
        return done == 0 ? error : done;
      }
    }
    done += std::ssize(piece);
  }
  return done;
}

}  // namespace skep::exec
