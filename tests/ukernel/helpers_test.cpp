// Generated scripts of helper calls must leave the same on every engine: each call's result and
// memory, the context after it, the packet, the records and the printed lines.

#include <fmt/ranges.h>

#include <set>

#include "base/host.h"
#include "ukernel/helper_generator.h"

namespace skep::test {
namespace {

constexpr std::array<std::pair<HelperId, clockid_t>, 4> kClocks{{
    {helper_id("ktime_get_ns"), CLOCK_MONOTONIC},
    {helper_id("ktime_get_boot_ns"), CLOCK_BOOTTIME},
    {helper_id("ktime_get_tai_ns"), CLOCK_TAI},
    {helper_id("ktime_get_coarse_ns"), CLOCK_MONOTONIC_COARSE},
}};

// A result that is never the same twice is checked here, and then cleared.
Outcome run_repeatably(HelperRunner& runner, const Trial& trial) {
  std::array<std::uint64_t, kClocks.size()> before{};
  for (std::size_t i = 0; i < kClocks.size(); ++i) before[i] = clock_ns(kClocks[i].second);
  Outcome outcome = runner.run(trial);
  for (call& made : outcome.calls) {
    const HelperId helper{made.helper};
    const auto take = [&] { return static_cast<std::uint64_t>(std::exchange(made.result, 0)); };
    for (std::size_t i = 0; i < kClocks.size(); ++i) {
      if (helper != kClocks[i].first) continue;
      const std::uint64_t time = take();
      EXPECT_TRUE(before[i] <= time && time <= clock_ns(kClocks[i].second)) << name_of(helper);
    }
    if (helper == helper_id("jiffies64")) {
      EXPECT_GT(take(), 0U);
    } else if (helper == helper_id("get_prandom_u32")) {
      EXPECT_LE(take(), UINT32_MAX);
    }
  }
  return outcome;
}

std::string describe(const call& made) {
  const packet_state& state = made.state;
  std::string text = fmt::format(
      "{}({:#x}; size {}) = {}; {} bytes, {} linear, {} meta, protocol {:#x}, type {}, vlan {} "
      "{:#x} {:#x}, hash {:#x}, gso {} {}, wire {}",
      name_of(HelperId{made.helper}), fmt::join(made.arguments, ", "), made.size, made.result,
      state.length, state.linear, state.metadata, state.protocol, state.pkt_type,
      state.vlan_present, state.vlan_proto, state.vlan_tci, state.hash, state.gso_size,
      state.gso_segs, state.wire_len);
  if (made.format[0] != 0)
    text += "; " + ::testing::PrintToString(std::string(as_c_string(bytes_of(made.format))));
  return text;
}

// Empty if there is no difference.
std::string find_difference(const Outcome& found, const Outcome& expected) {
  if (found.fault != expected.fault) return "fault: " + found.fault + expected.fault;
  std::size_t same = 0;
  while (same < found.calls.size() &&
         std::ranges::equal(bytes_of(found.calls[same]), bytes_of(expected.calls[same]))) {
    ++same;
  }
  std::string difference;
  if (same < found.calls.size()) {
    const auto show = [&](const call& made) {
      return fmt::format("{}\n  {}", describe(made), to_hex(made.bytes));
    };
    difference =
        fmt::format("found {}\nnot   {}", show(found.calls[same]), show(expected.calls[same]));
  } else if (found.packet != expected.packet) {
    difference = fmt::format(
        "the packets of {} and {} bytes differ at {}", found.packet.size(), expected.packet.size(),
        std::ranges::mismatch(found.packet, expected.packet).in1 - found.packet.begin());
  } else if (found.records != expected.records) {
    difference = "the records differ";
  } else if (found.lines != expected.lines) {
    difference = fmt::format("printed {}\nnot     {}", ::testing::PrintToString(found.lines),
                             ::testing::PrintToString(expected.lines));
  } else {
    return "";
  }
  std::string earlier;
  for (const call& made : std::span(found.calls).first(same)) earlier += describe(made) + "\n";
  return earlier + difference;
}

class GeneratedCalls : public ::testing::TestWithParam<std::size_t> {
 protected:
  static void compare(const Variant& reference, std::initializer_list<Variant> variants) {
    for (std::size_t at = 0; at < user_page().size(); ++at)
      user_page()[user_page().size() - 1 - at] = at % 150 == 30 ? 0 : 'A' + at % 26;
    const HelperFamily family = with_unnamed_helpers(helper_families()[GetParam()]);
    HelperRunner oracle(reference, family.program);
    std::deque<HelperRunner> runners;
    for (const Variant& variant : variants) runners.emplace_back(variant, family.program);
    constexpr int kMostReports = 5;
    int reports = 0;
    for (std::uint32_t i = 0; i < count_seeds(family.seeds) && reports < kMostReports; ++i) {
      const std::uint32_t seed = first_seed() + i;
      const Trial trial = generate_trial(family, seed);
      const Outcome expected = run_repeatably(oracle, trial);
      ASSERT_EQ(expected.fault, "") << "seed " << seed;
      std::string report;
      for (std::size_t k = 0; k < runners.size(); ++k) {
        const std::string difference = find_difference(run_repeatably(runners[k], trial), expected);
        if (!difference.empty() && report.empty())
          report = fmt::format("{}:\n{}", std::data(variants)[k].name, difference);
      }
      if (report.empty()) continue;
      ++reports;
      ADD_FAILURE() << "seed " << seed << ", " << trial.packet.size() << " bytes, " << report;
    }
  }
};

TEST_P(GeneratedCalls, AgreeAcrossOurEngines) { compare(kInterpreter, {kJit, kUncheckedJit}); }

TEST_P(GeneratedCalls, AgreeWithLinux) {
  SKEP_SKIP_IF(find_script_obstacle());
  compare(kKernel, {kJit, kInterpreter});
}

INSTANTIATE_TEST_SUITE_P(Helpers, GeneratedCalls,
                         ::testing::Range(std::size_t{0}, helper_families().size()),
                         [](const ::testing::TestParamInfo<std::size_t>& each) {
                           return fmt::format("{}_{}", helper_families()[each.param].program,
                                              each.index);
                         });

}  // namespace
}  // namespace skep::test
