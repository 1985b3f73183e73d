#include "abi/helpers.h"

#include <algorithm>

#include "support/engines.h"

namespace skep::test {
namespace {

// As in programs/helpers.bpf.c.
struct Request {
  HelperId helper;
  std::int32_t a;
  std::int32_t b;
  std::int32_t c;
  std::uint64_t flags;
  std::array<std::uint8_t, 32> bytes;
};

struct Subject {
  std::string_view program;
  HelperId helper;
};

std::ostream& operator<<(std::ostream& out, const Subject& subject) {
  return out << subject.program << '_' << name_of(subject.helper);
}

Bytes random_packet(Random& random) {
  Bytes packet = random.bytes(random.pick({60, 74, 90, 200}));
  const auto protocol =
      random.pick<std::uint16_t>({0x0008, 0x0008, 0xdd86, 0xdd86, 0x0081, 0x0608});
  write_unaligned(&packet[12], protocol);
  packet[14] = protocol == 0xdd86 ? 0x60 : 0x45;
  if (protocol == 0x0081) write_unaligned<std::uint16_t>(&packet[16], 0x0008);
  return packet;
}

Request random_request(Random& random, HelperId helper) {
  Request request{.helper = helper,
                  .a = random.one_in(4)
                           ? random.pick({0, -1, 4, -4, -20, 20, -32, -216, -217, -256, 0x10000})
                           : random.between(-40, 100),
                  .b = static_cast<std::int32_t>(random.one_in(3) ? 0 : random.bits()),
                  .c = static_cast<std::int32_t>(random.bits()),
                  .flags = random.one_in(2) ? 0 : random.below(4)};
  std::ranges::copy(random.bytes(request.bytes.size()), request.bytes.begin());
  if (helper == helper_id("l3_csum_replace") || helper == helper_id("l4_csum_replace"))
    request.flags = random.pick({0, 2, 4, 1, 0x12, 0x14, 0x10, 0x22, 0x64});
  if (helper == helper_id("skb_change_proto") || helper == helper_id("skb_vlan_push"))
    request.a = random.pick({0x0008, 0xdd86, 0x0081, 0xa888});
  if (helper == helper_id("skb_change_type")) request.a = random.between(0, 8);
  if (helper == helper_id("skb_adjust_room")) request.b = random.between(0, 2);
  return request;
}

class Subjects : public testing::TestWithParam<Subject> {};

std::vector<std::string> observe(const Variant& variant, const Subject& subject) {
  Workspace workspace(options_for("helpers", variant));
  const std::unique_ptr<Runner> runner = workspace.load_entry(subject.program).make_runner({});
  Map& requests = workspace.main().map(0);
  std::vector<std::string> log;
  for (std::uint32_t seed = 0; seed < count_seeds(300); ++seed) {
    Random random(seed);
    const Request asked = random_request(random, subject.helper);
    const Bytes packet = random_packet(random);
    Request answer{};
    requests.update(bytes_of(0U), bytes_of(asked), 0);
    const RunResult result = runner->run({.packet = packet});
    requests.lookup(bytes_of(0U), mutable_bytes_of(answer));
    log.push_back(fmt::format(
        "({}, {}, {}, {:#x}) on {} bytes of {}: returns {}, then {} {} {:#x} {}\n{}", asked.a,
        asked.b, asked.c, asked.flags, packet.size(), to_hex(slice(packet, 12, 2)), answer.c,
        answer.a, answer.b, answer.flags, to_hex(answer.bytes),
        result.fault ? result.fault->message : to_hex(result.packet)));
  }
  return log;
}

TEST_P(Subjects, RandomCallsAgreeWithTheKernel) {
  SKEP_SKIP_IF(find_kernel_obstacle({6, 18}));
  std::vector<std::string> expected;
  const std::string refusal = error_of([&] { expected = observe(kKernel, GetParam()); });
  if (refusal.find("cannot use helper") != std::string::npos) GTEST_SKIP() << refusal;
  ASSERT_EQ(refusal, "");
  for (const Variant& variant : {kJit, kInterpreter}) {
    const std::vector<std::string> found = observe(variant, GetParam());
    for (std::size_t seed = 0; seed < expected.size(); ++seed)
      ASSERT_EQ(found[seed], expected[seed]) << variant << ", seed " << seed;
  }
}

constexpr auto kSubjects = std::to_array<Subject>({
    {"on_xdp", helper_id("xdp_adjust_head")},  {"on_xdp", helper_id("xdp_adjust_tail")},
    {"on_meta", helper_id("xdp_adjust_meta")}, {"on_xdp", helper_id("xdp_load_bytes")},
    {"on_xdp", helper_id("xdp_store_bytes")},  {"on_xdp", helper_id("xdp_get_buff_len")},
    {"on_xdp", helper_id("redirect")},         {"on_xdp", helper_id("csum_diff")},
    {"on_tc", helper_id("skb_load_bytes")},    {"on_tc", helper_id("skb_load_bytes_relative")},
    {"on_tc", helper_id("skb_store_bytes")},   {"on_tc", helper_id("l3_csum_replace")},
    {"on_tc", helper_id("l4_csum_replace")},   {"on_tc", helper_id("skb_change_tail")},
    {"on_tc", helper_id("skb_change_head")},   {"on_tc", helper_id("skb_change_proto")},
    {"on_tc", helper_id("skb_change_type")},   {"on_tc", helper_id("skb_adjust_room")},
    {"on_tc", helper_id("skb_pull_data")},     {"on_tc", helper_id("skb_vlan_push")},
    {"on_tc", helper_id("skb_vlan_pop")},      {"on_tc", helper_id("redirect")},
});

INSTANTIATE_TEST_SUITE_P(Helpers, Subjects, testing::ValuesIn(kSubjects),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
