#include "engine/run_input.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "linux/contexts.h"

namespace skep {

bool takes_packet(ProgramType type) {
  using enum ProgramType;
  constexpr std::array kSeeParts{kSockOps,       kSkMsg,    kSkReuseport,
                                 kCgroupSockopt, kSkLookup, kNetfilter};
  return has_packet(info(type).context) || std::ranges::count(kSeeParts, type) != 0;
}

void check_run_input(ProgramType type, const RunInput& input) {
  const ContextKind kind = info(type).context;
  const std::size_t context_limit =
      has_packet(kind) ? layout_of(kind).bytes : limits::kContextBytes;
  if (input.context.size() > context_limit) {
    fail("the context has {} bytes, but a program of type {} takes at most {}",
         input.context.size(), info(type).name, context_limit);
  }
  if (input.repeat == 0) fail("a program must run at least once");
  if (has_packet(kind) && type != ProgramType::kSkSkb &&
      input.packet.size() < kEthernetHeaderBytes) {
    fail("the packet has {}, which is less than an Ethernet header",
         count_of(input.packet.size(), "byte"));
  }
  if (input.packet.size() > limits::kPacketBytes && takes_packet(type)) {
    fail("the packet has {} bytes, and the limit is {}", input.packet.size(), limits::kPacketBytes);
  }
  if (kind == ContextKind::kXdp && !input.context.empty()) {
    std::uint32_t metadata = 0;
    std::memcpy(&metadata, input.context.data(), std::min(input.context.size(), sizeof metadata));
    if (metadata % 4 != 0 || metadata > kXdpHeadroomBytes ||
        metadata + kEthernetHeaderBytes > input.packet.size()) {
      fail("the context's `data` is the length of the packet's metadata, and cannot be {}",
           metadata);
    }
  }
}

void refill(BatchItem& item, ByteView left) {
  if (left.size() > item.capacity) {
    fail("the program left {}, and there is room for {}", count_of(left.size(), "byte"),
         item.capacity);
  }
  std::copy_n(left.data(), left.size(), item.data);
  item.size = left.size();
}

std::uint64_t Runner::running_ns() const { return clock_ns(); }

std::optional<Fault> Runner::run_item(BatchItem& item, ByteView context) {
  const ByteView given(item.data, item.size);
  const bool is_packet = takes_packet(type_);
  RunResult result = run({.packet = is_packet ? given : ByteView(),
                          .context = is_packet || given.empty() ? context : given,
                          .timed = false});
  if (result.fault) return std::move(result.fault);
  item.value = result.value;
  if (item.capacity != 0) refill(item, is_packet ? result.packet : result.context);
  return std::nullopt;
}

std::optional<Fault> Runner::run_batch(std::span<BatchItem> items, ByteView context,
                                       std::size_t& done) {
  for (done = 0; done < items.size(); ++done) {
    if (std::optional<Fault> fault = run_item(items[done], context)) return fault;
  }
  return std::nullopt;
}

}  // namespace skep
