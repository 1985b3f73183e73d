// Tests an XDP program with GoogleTest, through its C++ skeleton, without root.

#include <gtest/gtest.h>
#include <linux/bpf.h>

#include "firewall.skel.hpp"

namespace {

firewall::Object open_firewall() {
  firewall::Object object;
  object.initial.rodata->closed_port = 23;
  return object;
}

class Firewall : public testing::Test {
 protected:
  skep::Result run(const std::string& layers) { return runner_.run(skep::packet(layers)); }

  firewall::Instance firewall_{skep::Engine(), open_firewall()};
  skep::Runner runner_{firewall_.programs.firewall};
};

TEST_F(Firewall, PassesWebTrafficOneHopOlder) {
  const skep::Result result = run("ipv4 ttl=64 / tcp dport=80");
  EXPECT_EQ(result.value, XDP_PASS);
  EXPECT_EQ(std::vector(result.packet.begin(), result.packet.end()),
            skep::packet("ipv4 ttl=63 / tcp dport=80"));
  EXPECT_EQ(firewall_.maps.services.lookup({firewall::TCP, 80}).value().packets, 1);
}

TEST_F(Firewall, DropsTheClosedPort) {
  EXPECT_EQ(run("ipv4 / tcp dport=23").value, XDP_DROP);
  EXPECT_EQ(firewall_.bss->closed_port_drops, 1);
}

TEST_F(Firewall, CountsDropsFromABlockedNetwork) {
  const firewall::network network{24, {203, 0, 113, 0}};
  firewall_.maps.blocked.update(network, 0);
  EXPECT_EQ(run("ipv4 src=203.0.113.9 / tcp").value, XDP_DROP);
  EXPECT_EQ(firewall_.maps.blocked.lookup(network), 1);
}

TEST(FirewallObject, LoadsOnTheOldestKernelThatWeShipTo) {
  skep_verify_options options{};
  options.kernel = "5.10";
  const skep::Verdict verdict = open_firewall().verify("firewall", options);
  EXPECT_EQ(verdict.answer, SKEP_ACCEPT) << verdict.message;
  EXPECT_LT(verdict.processed_insns, 10'000);
}

}  // namespace
