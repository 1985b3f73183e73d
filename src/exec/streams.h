#pragma once

#include <map>
#include <mutex>

#include "exec/call.h"
#include "ukernel/network/flow.h"
#include "ukernel/syscalls/tables.h"

namespace skep::exec {

// The command's TCP connections whose sockets are in a sockmap, and the programs that their data
// passes through. Any thread may call.
class Streams : Pinned {
 public:
  Streams(ukernel::Tables& tables, std::function<void()> after_run)
      : tables_(tables), after_run_(std::move(after_run)) {}

  // The socket takes the programs that the map has now, and reads through them while it is in
  // that map. It sends through them while it is in any.
  void add(const Call& call, ukernel::UserMap& map, const UniqueFd& socket);

  // Forgets those that are in no map. Returns whether any that is left has a program.
  bool sweep();

  // Whether what is sent on that descriptor would reach a program.
  bool governs(const Call& call, int fd);
  std::int64_t answer_send(Call& call);

 private:
  enum Step : std::uint8_t { kMessage, kParser, kVerdict };

  struct Member {
    pid_t thread = 0;    // That had it.
    ukernel::Flow flow;  // Of what it sends.
    std::map<std::uint32_t, std::weak_ptr<ukernel::UserMap>> maps;
    std::array<std::shared_ptr<ukernel::UserProgram>, 3> programs;  // By Step.
    std::uint32_t reading_map = 0;  // That gave it its parser and verdict.
    Bytes unparsed;
  };

  struct Outcome {
    std::uint32_t result = 0;
    Bytes data;
    std::optional<std::uint64_t> target;  // A cookie.
    bool is_ingress = false;
  };

  // Data that has passed every program, and the socket that is to carry it.
  struct Parcel {
    ukernel::Flow flow;
    Bytes data;
  };

  using Members = std::map<std::uint64_t, Member>;  // By cookie.

  Members::iterator find(const ukernel::Flow& flow, Step step);
  Outcome run(Members::value_type& member, Step step, ByteView data);
  void route(const ukernel::Flow& usual, Outcome outcome, int hops);
  void transmit(const ukernel::Flow& flow, Bytes data, int hops);
  std::optional<ukernel::Flow> find_governed(const UniqueFd& socket);
  UniqueFd find_socket(const Call& call, const ukernel::Flow& flow);

  ukernel::Tables& tables_;
  std::function<void()> after_run_;
  std::recursive_mutex mutex_;
  Members members_;
  std::vector<Parcel> parcels_;  // Of the call in hand.
};

}  // namespace skep::exec
