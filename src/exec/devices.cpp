#include "exec/devices.h"

#include <linux/if_link.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>

#include "sys/netlink_message.h"

namespace skep::exec {
namespace {

using sys::netlink::find_attribute;

// Filters run as links do, so they are in a chain, under an attach type that bpf(2) cannot name.
constexpr std::uint32_t kFilterChain = ~0U;

std::optional<std::int32_t> find_word(ByteView attributes, std::uint16_t type) {
  const std::optional<ByteView> found = find_attribute(attributes, type);
  return found && found->size() == 4 ? std::optional(read_unaligned<std::int32_t>(found->data()))
                                     : std::nullopt;
}

ukernel::Chain::Entry make_entry(std::shared_ptr<ukernel::UserProgram> program) {
  const auto link = std::make_shared<ukernel::UserLink>();
  link->program = std::move(program);
  return {link.get(), link};
}

Bytes describe_filter(const auto& entry, std::uint16_t flags) {
  const auto& [place, filter] = entry;
  const tcmsg subject{.tcm_ifindex = place.ifindex,
                      .tcm_handle = place.handle,
                      .tcm_parent = place.parent,
                      .tcm_info = place.priority << 16 | filter.protocol};
  Bytes attributes = sys::netlink::text_attribute(TCA_KIND, "bpf");
  append(attributes, sys::netlink::attribute(TCA_OPTIONS, filter.options));
  return sys::netlink::message(RTM_NEWTFILTER, flags, bytes_of(subject), attributes);
}

}  // namespace

bool Devices::may_take(std::uint16_t message_type) {
  constexpr std::array kTypes{RTM_NEWLINK,    RTM_SETLINK,    RTM_NEWQDISC,  RTM_DELQDISC,
                              RTM_NEWTFILTER, RTM_DELTFILTER, RTM_GETTFILTER};
  return std::ranges::count(kTypes, message_type) != 0;
}

int Devices::set_xdp(const Request& request, int ifindex, ByteView attributes) {
  const std::optional<int> fd = find_word(attributes, IFLA_XDP_FD);
  const std::uint32_t flags = find_word(attributes, IFLA_XDP_FLAGS).value_or(0);
  if (ifindex <= 0 || (flags & ~XDP_FLAGS_MASK) != 0 || std::popcount(flags & XDP_FLAGS_MODES) > 1)
    return EINVAL;
  if (!fd) return 0;
  const std::shared_ptr<ukernel::UserProgram> program = request.find_program(*fd);
  if (*fd >= 0 && program == nullptr) return EBADF;
  if (program != nullptr && program->program().kind.type != ProgramType::kXdp) return EINVAL;
  if ((flags & XDP_FLAGS_HW_MODE) != 0) return EOPNOTSUPP;
  auto& entries = tables_.chains[{uapi::BPF_XDP, ifindex}].entries;
  if (!entries.empty() && entries[0].held == nullptr) return EBUSY;  // It is a link.
  const auto present = entries.empty() ? nullptr : entries[0].link->program;
  if ((flags & XDP_FLAGS_REPLACE) != 0) {
    const std::optional<int> expected = find_word(attributes, IFLA_XDP_EXPECTED_FD);
    if (!expected) return EINVAL;
    if (request.find_program(*expected) != present) return EEXIST;
  }
  if (program != nullptr && present != nullptr && (flags & XDP_FLAGS_UPDATE_IF_NOEXIST) != 0)
    return EBUSY;
  entries.clear();
  if (program != nullptr) entries.push_back(make_entry(program));
  return 0;
}

int Devices::change_qdisc(const Request& request, int ifindex) {
  const bool exists = with_clsact_.contains(ifindex);
  if (request.header.nlmsg_type == RTM_DELQDISC) {
    with_clsact_.erase(ifindex);
    std::erase_if(filters_, [&](const auto& each) { return each.first.ifindex == ifindex; });
    return exists ? 0 : EINVAL;
  }
  if (exists) return request.has(NLM_F_EXCL) ? EEXIST : 0;
  if (!request.has(NLM_F_CREATE)) return ENOENT;
  with_clsact_.insert(ifindex);
  return 0;
}

Devices::Answer Devices::add_filter(const Request& request, const tcmsg& subject,
                                    ByteView attributes) {
  const ByteView options = find_attribute(attributes, TCA_OPTIONS).value_or(ByteView());
  const std::optional<int> fd = find_word(options, TCA_BPF_FD);
  if (as_c_string(find_attribute(attributes, TCA_KIND).value_or(ByteView())) != "bpf" || !fd) {
    tables_.on_lack("a filter on clsact that is not a BPF program");
    return {ENOENT};
  }
  Filter filter{static_cast<std::uint16_t>(subject.tcm_info), request.find_program(*fd)};
  if (filter.program == nullptr) return {EBADF};
  if (filter.program->program().kind.type != ProgramType::kSchedCls) return {EINVAL};
  filter.options = sys::netlink::attribute(TCA_BPF_ID, bytes_of(filter.program->id()));
  for (const std::uint16_t kept : {TCA_BPF_NAME, TCA_BPF_FLAGS}) {
    if (const auto given = find_attribute(options, kept))
      append(filter.options, sys::netlink::attribute(kept, *given));
  }

  Place place{subject.tcm_ifindex, subject.tcm_parent, subject.tcm_info >> 16, subject.tcm_handle};
  if (place.priority == 0) {
    // One before the first of those that were chosen in this way.
    constexpr std::uint32_t kFirstChosen = 0xc000;
    constexpr std::uint32_t kLeastChosen = 0x8000;
    const auto first = filters_.lower_bound({place.ifindex, place.parent, kLeastChosen});
    const bool has_first = first != filters_.lower_bound({place.ifindex, place.parent + 1});
    place.priority = has_first ? first->first.priority - 1 : kFirstChosen;
  }
  while (subject.tcm_handle == 0 && (place.handle == 0 || filters_.contains(place))) ++place.handle;
  if (filters_.contains(place) && request.has(NLM_F_EXCL)) return {EEXIST};
  if (!filters_.contains(place) && !request.has(NLM_F_CREATE)) return {ENOENT};
  const auto added = filters_.insert_or_assign(place, std::move(filter)).first;
  return request.has(NLM_F_ECHO) ? Answer{.messages = {describe_filter(*added, 0)}} : Answer{};
}

// To list or remove. A priority or handle of 0 stands for any.
Devices::Answer Devices::find_filters(const Request& request, const tcmsg& subject) {
  const bool removes = request.header.nlmsg_type == RTM_DELTFILTER;
  const std::uint32_t priority = subject.tcm_info >> 16;
  Answer answer{.is_dump = !removes && request.has(NLM_F_DUMP)};
  std::size_t count = 0;
  std::erase_if(filters_, [&](const auto& each) {
    const Place& place = each.first;
    if (place.ifindex != subject.tcm_ifindex || place.parent != subject.tcm_parent ||
        (priority != 0 && priority != place.priority) ||
        (subject.tcm_handle != 0 && subject.tcm_handle != place.handle))
      return false;
    ++count;
    if (!removes)
      answer.messages.push_back(describe_filter(each, answer.is_dump ? NLM_F_MULTI : 0));
    return removes;
  });
  if (count == 0 && !answer.is_dump && (priority != 0 || !removes)) answer.error = ENOENT;
  return answer;
}

void Devices::publish_filters() {
  auto& entries = tables_.chains[{kFilterChain, 0}].entries;
  entries.clear();
  for (const auto& [place, filter] : filters_) entries.push_back(make_entry(filter.program));
}

std::optional<Devices::Answer> Devices::dispatch(const Request& request) {
  const std::uint16_t type = request.header.nlmsg_type;
  if (type == RTM_NEWLINK || type == RTM_SETLINK) {
    if (request.body.size() < sizeof(ifinfomsg)) return std::nullopt;
    const auto xdp = find_attribute(request.body.subspan(sizeof(ifinfomsg)), IFLA_XDP);
    if (!xdp) return std::nullopt;
    return Answer{set_xdp(request, read_unaligned<ifinfomsg>(request.body.data()).ifi_index, *xdp)};
  }
  if (request.body.size() < sizeof(tcmsg)) return std::nullopt;
  const auto subject = read_unaligned<tcmsg>(request.body.data());
  if (type == RTM_NEWQDISC || type == RTM_DELQDISC) {
    if (subject.tcm_parent != TC_H_CLSACT) return std::nullopt;
    return Answer{change_qdisc(request, subject.tcm_ifindex)};
  }
  if (TC_H_MAJ(subject.tcm_parent) != TC_H_MAJ(TC_H_CLSACT) || subject.tcm_parent == TC_H_ROOT)
    return std::nullopt;
  if (!with_clsact_.contains(subject.tcm_ifindex))
    return Answer{.error = EINVAL, .is_dump = type == RTM_GETTFILTER && request.has(NLM_F_DUMP)};
  return type == RTM_NEWTFILTER ? add_filter(request, subject, request.body.subspan(sizeof subject))
                                : find_filters(request, subject);
}

std::optional<Devices::Answer> Devices::answer(const Request& request) {
  std::unique_lock lock(tables_.links_mutex);
  std::optional<Answer> answer = dispatch(request);
  if (!answer) return answer;
  publish_filters();
  lock.unlock();
  on_change_();
  return answer;
}

}  // namespace skep::exec
