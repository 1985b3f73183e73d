#pragma once

#include <vector>

#include "base/error.h"
#include "ukernel/helpers/define.h"
#include "ukernel/network/run.h"

namespace skep::ukernel {

// The network's helpers and kfuncs, which are those of all the groups below.
std::vector<Helper> network_helpers();

std::vector<Helper> socket_helpers();
std::vector<Helper> steering_helpers();
std::vector<Helper> message_helpers();
std::vector<Helper> tcp_helpers();
std::vector<Helper> routing_helpers();
std::vector<Helper> metadata_helpers();
std::vector<Helper> encapsulation_helpers();
std::vector<Helper> conntrack_kfuncs();

// For the hooks of network/hook_contexts.h, which must then tell each other apart.
inline constexpr HelperTraits kForSocketHooks{.only_for = ContextKind::kScratch};

// Only a program that was not verified can fail this.
inline void require_type(const Thread& thread, ProgramType type) {
  if (thread.type() != type) refuse("only a program of type {} can call this", info(type).name);
}

// The context stands for its own socket. Null gives null, and any other address is a fault.
Socket* socket_at(Thread& thread, KernelPointer pointer);

// For a helper that takes the context from some types of program and a socket from others, although
// its row can say only the first.
template <HelperId kId, auto kFunction>
Helper implement_on_socket() {
  constexpr HelperProto kProto = [] {
    HelperProto proto = kHelpers.at(static_cast<std::size_t>(kId));
    proto.args[0] = {ArgType::kPtrToBtfIdSockCommon};
    return proto;
  }();
  static_assert(Definition<kFunction>::fits(kProto));
  Helper helper = define<kFunction, kInWorld>({});
  helper.id = kId;
  return helper;
}

}  // namespace skep::ukernel
