// Each kind of hook is attached, made to fire, and detached. scripts/test-hooks runs these on every
// kernel that is the first or the last to have one of them.

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

#include "base/files.h"
#include "base/host.h"
#include "loader/attach_object.h"
#include "stimuli.h"
#include "support/engines.h"
#include "sys/attach.h"
#include "sys/bpf_syscall.h"
#include "sys/foreign_program.h"
#include "sys/links.h"
#include "sys/perf_event.h"

namespace skep::test {
namespace {

constexpr const char* kProbedLibrary = SKEP_TEST_OBJECTS "/libprobed.so";

// An object on Linux.
class Hooked {
 public:
  explicit Hooked(const WorkspaceOptions& options) : workspace_(options) {}
  explicit Hooked(std::string_view object = "hooks", std::vector<Setting> settings = {})
      : Hooked(with_settings(object, std::move(settings))) {}

  // `point` needs to say only what is not the loopback device and the root cgroup.
  std::unique_ptr<Link> attach(std::string_view name, AttachPoint point = {}) {
    if (point.interface.empty()) point.interface = "lo";
    if (point.cgroup.empty()) point.cgroup = "/sys/fs/cgroup";
    return attach_by_name(workspace_.main(), name, point);
  }

  // Without the file and the program.
  std::string refusal(std::string_view name, const AttachPoint& point = {}) {
    const std::string message = error_of([&] { attach(name, point); });
    const std::string place = fmt::format(" {}: ", name);
    const std::size_t at = message.find(place);
    return at == std::string::npos ? message : message.substr(at + place.size());
  }

  std::uint64_t operator[](std::string_view global) {
    return read_global(workspace_.main(), global);
  }
  Map& map(std::string_view name) {
    return workspace_.main().map(*workspace_.main().find_plan(name));
  }
  LoadedProgram& program(std::string_view name) { return workspace_.load_entry(name); }

  void expect_to_fire(std::unique_ptr<Link> link, const std::function<void()>& provoke) {
    const std::uint64_t before = (*this)["hits"];
    provoke();
    // Some programs run in a thread of the kernel's.
    for (int waits = 0; waits < 200 && (*this)["hits"] == before; ++waits) usleep(10'000);
    link.reset();
    const std::uint64_t hits = (*this)["hits"];
    EXPECT_GT(hits, before);
    provoke();
    EXPECT_EQ((*this)["hits"], hits) << "it still runs";
  }

 private:
  static WorkspaceOptions with_settings(std::string_view object, std::vector<Setting> settings) {
    WorkspaceOptions options = options_for(object, kKernel);
    options.settings = std::move(settings);
    return options;
  }

  Workspace workspace_;
};

bool is_before(KernelVersion version) { return find_kernel_obstacle(version).has_value(); }

class GuestHooks : public ::testing::Test {
 protected:
  void SetUp() override { SKEP_SKIP_IF(find_guest_obstacle()); }
  void TearDown() override {
    std::error_code absent;
    EXPECT_TRUE(find_guest_obstacle() || std::filesystem::is_empty("/run/skep", absent) || absent);
  }
};

struct HookCase {
  const char* program;
  KernelVersion since;  // As Debian builds its kernels.
  AttachPoint point;
};

std::ostream& operator<<(std::ostream& out, const HookCase& each) { return out << each.program; }

std::vector<HookCase> list_hook_cases() {
  const std::vector<std::pair<KernelVersion, std::vector<const char*>>> ages{
      {{},
       {"on_xdp",
        "on_tc",
        "on_tcx_egress",
        "on_sk_lookup",
        "on_flow_dissector",
        "on_socket",
        "on_cgroup",
        "on_ingress",
        "on_skb",
        "on_sockops",
        "on_sock_create",
        "on_sock_release",
        "on_bind4",
        "on_bind6",
        "on_post_bind4",
        "on_post_bind6",
        "on_sysctl",
        "on_getsockopt",
        "on_setsockopt",
        "on_dev",
        "on_connect4",
        "on_connect6",
        "on_sendmsg4",
        "on_sendmsg6",
        "on_recvmsg4",
        "on_recvmsg6",
        "on_getpeername4",
        "on_getpeername6",
        "on_getsockname4",
        "on_getsockname6",
        "on_tracepoint",
        "on_raw_tracepoint",
        "on_writable_tracepoint",
        "on_btf_tracepoint",
        "on_kprobe",
        "on_kretprobe",
        "on_ksyscall",
        "on_kretsyscall",
        "on_kprobes",
        "on_kretprobes",
        "on_uprobe",
        "on_uretprobe",
        "on_uprobes",
        "on_uretprobes",
        "on_fentry",
        "on_fexit",
        "on_fmod_ret"}},
      {{6, 1},
       {"on_xdp_frags", "on_lsm", "on_lsm_cgroup", "asleep_in_lsm", "asleep_in_uprobe",
        "asleep_in_uprobes"}},
      {{6, 7},
       {"on_connect_unix", "on_sendmsg_unix", "on_recvmsg_unix", "on_getpeername_unix",
        "on_getsockname_unix"}},
      {{6, 10}, {"on_kprobe_session"}},
      {{6, 13}, {"on_uprobe_session"}},
      {{7, 0}, {"on_fsession"}},
      {{7, 2},
       {"on_fentries", "on_fexits", "on_fsessions", "asleep_in_fentries", "asleep_in_fentry",
        "asleep_in_tracepoint", "asleep_in_raw_tracepoint", "asleep_in_btf_tracepoint"}}};
  std::vector<HookCase> cases{{"on_netfilter", {6, 4}, {.target = "ipv6/input"}}};
  for (const auto& [since, programs] : ages) {
    for (const char* program : programs) cases.push_back({program, since});
  }
  for (const char* program :
       {"on_xdp", "on_tc", "on_tcx_egress", "on_flow_dissector", "on_cgroup", "on_tracepoint",
        "on_kprobe", "on_kretprobe", "on_uprobe", "on_uretprobes"})
    cases.push_back({program, {}, {.legacy = true}});
  return cases;
}

class GuestHook : public GuestHooks, public ::testing::WithParamInterface<HookCase> {};

TEST_P(GuestHook, RunsForAsLongAsItsLinkLives) {
  Hooked hooked;
  if (is_before(GetParam().since)) {
    const std::string refusal = hooked.refusal(GetParam().program, GetParam().point);
    EXPECT_EQ(refusal.find("Invalid argument"), std::string::npos) << refusal;
    GTEST_SKIP() << (refusal.empty() ? "this kernel is older than those that were tried" : refusal);
  }
  hooked.expect_to_fire(hooked.attach(GetParam().program, GetParam().point),
                        do_a_bit_of_everything);
}

INSTANTIATE_TEST_SUITE_P(Each, GuestHook, ::testing::ValuesIn(list_hook_cases()),
                         [](const auto& each) {
                           return each.param.program +
                                  std::string(each.param.point.legacy ? "_legacy" : "");
                         });

TEST_F(GuestHooks, SamplingTakesEveryCpuOrTheCallersEvent) {
  Hooked hooked;
  hooked.expect_to_fire(hooked.attach("on_clock"), [] { spin_for_ms(50); });
  const UniqueFd switches = sys::open_perf_event(
      {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .sample_period = 1}, 0,
      -1);
  hooked.expect_to_fire(hooked.attach("on_clock", {.perf_event = switches.get()}),
                        [] { usleep(1000); });
}

TEST_F(GuestHooks, APidCoversOldAndNewThreadsAndNoOtherProcess) {
  for (const char* program : {"on_clock", "on_uprobe", "on_uretprobe", "on_uprobes"}) {
    SCOPED_TRACE(program);
    Hooked hooked;
    // The main thread is asleep meanwhile. A guest on a busy host misses most of its clock's ticks.
    const auto work = [&](int most_rounds) {
      const std::uint64_t before = hooked["hits"];
      for (int round = 0; round < most_rounds && hooked["hits"] - before < 20; ++round) {
        getpgid(0);
        if (program == std::string_view("on_clock")) spin_for_ms(5);
      }
      return hooked["hits"] - before;
    };
    std::latch attached(1);
    std::thread old([&] {
      attached.wait();
      EXPECT_GE(work(2000), 20);
      std::thread([&] { EXPECT_GE(work(2000), 20); }).join();
    });
    std::unique_ptr<Link> link;
    EXPECT_NO_THROW(link = hooked.attach(program, {.pid = getpid(), .samples_per_second = 999}));
    attached.count_down();
    old.join();
    link.reset();
    link = hooked.attach(program, {.pid = 1});
    EXPECT_LT(work(20), 5);
  }
}

TEST_F(GuestHooks, SessionsRunAtBothEnds) {
  for (const HookCase& each : list_hook_cases()) {
    if (std::string_view(each.program).find("session") == std::string_view::npos) continue;
    Hooked hooked;
    if (is_before(each.since)) {
      EXPECT_NE(hooked.refusal(each.program), "");
      continue;
    }
    const std::unique_ptr<Link> link = hooked.attach(each.program);
    getpgid(0);
    EXPECT_EQ(hooked["hits"], 2) << each.program;
  }
}

TEST_F(GuestHooks, ProgramsGetTheirCookies) {
  const AttachPoint one{.cookie = 21};
  const AttachPoint calls{.functions = {"__x64_sys_getpgid", "__x64_sys_getsid"},
                          .cookies = {1, 10}};
  for (const auto& [program, since, point] : std::vector<HookCase>{
           {"cookie_of_kprobe", {5, 15}, one},
           {"cookie_of_tracepoint", {5, 15}, one},
           {"cookie_of_fentry", {5, 19}, one},
           {"cookie_of_raw_tracepoint", {6, 10}, one},
           {"cookie_of_kprobes", {6, 12}, calls},
           {"cookie_of_uprobes", {5, 15}, {.functions = {"getpgid", "getsid"}, .cookies = {1, 10}}},
           {"cookie_of_fentries", {7, 2}, calls}}) {
    Hooked hooked;
    if (is_before(since)) {
      EXPECT_NE(hooked.refusal(program, point), "") << program;
      continue;
    }
    const std::unique_ptr<Link> link = hooked.attach(program, point);
    getpgid(getsid(0) + getsid(0));
    prctl(PR_SET_NAME, "skep-tests");
    EXPECT_EQ(hooked["seen"], 21) << program;
  }
}

TEST_F(GuestHooks, AUprobeGoesToOneVersionOfAFunction) {
  void* library = dlopen(kProbedLibrary, RTLD_NOW);
  const auto answer = [&](const char* version) {
    return reinterpret_cast<int (*)()>(dlvsym(library, "answer", version))();
  };
  for (const auto& [name, hits] : {std::pair{"answer", 2}, {"answer@V1", 1}, {"answer@@V2", 2}}) {
    Hooked hooked;
    const auto link = hooked.attach("on_uprobe", {fmt::format("{}:{}", kProbedLibrary, name)});
    EXPECT_EQ(answer("V1") + answer("V2") + answer("V2"), 5);
    EXPECT_EQ(hooked["hits"], hits) << name;
  }
}

TEST_F(GuestHooks, UsdtProgramsSeeEachSitesArguments) {
  const auto sell =
      reinterpret_cast<int (*)(int, const long*)>(dlsym(dlopen(kProbedLibrary, RTLD_NOW), "sell"));
  const long count = 1000;
  Hooked hooked("usdt");
  for (const std::int64_t round : {1, 2}) {
    {
      const auto link = hooked.attach(
          "add_up", {.target = "libprobed.so:shop:sale", .pid = getpid(), .cookie = 5});
      EXPECT_NE(sell(-100, &count), 0) << "the semaphore is down";
    }
    EXPECT_EQ(sell(-100, &count), 0);
    EXPECT_EQ(static_cast<std::int64_t>(hooked["firsts"]), round * -107);
    EXPECT_EQ(hooked["seconds"], round * 2001);
    EXPECT_EQ(hooked["cookies"], round * 10);
  }
  EXPECT_EQ(hooked.refusal("add_up", {fmt::format("{}:shop:sale", kProbedLibrary)}),
            is_before({5, 15}) ? "probe " + std::string(kProbedLibrary) +
                                     ":shop:sale: before Linux 5.15, a probe in "
                                     "position-independent code needs one process's pid"
                               : "");
}

TEST_F(GuestHooks, AGivenSocketTakesAFilterOrASelector) {
  for (const char* program : {"on_socket", "on_reuseport", "on_migration"}) {
    if (program == std::string_view("on_migration") && is_before({5, 14})) continue;
    Hooked hooked;
    BoundSocket bound = bind_socket(AF_INET, SOCK_DGRAM);
    hooked.expect_to_fire(hooked.attach(program, {.socket = bound.fd.get()}),
                          [&] { send_datagram(bound); });
  }
}

TEST_F(GuestHooks, SocketMapsRunTheirPrograms) {
  for (const std::string program :
       {"on_message", "on_stream_parser", "on_stream_verdict", "on_verdict"}) {
    if (program == "on_verdict" && is_before({5, 13})) continue;
    for (const bool legacy : {false, true}) {
      SCOPED_TRACE(program);
      Hooked hooked;
      // A parser needs a verdict, and on old kernels a verdict needs a parser.
      std::unique_ptr<Link> partner;
      if (program == "on_stream_parser") partner = hooked.attach("pass_all", {"stream_verdict"});
      if (program == "on_stream_verdict") partner = hooked.attach("pass_all", {"stream_parser"});
      hooked.expect_to_fire(hooked.attach(program, {.legacy = legacy}), [&] {
        const Connection tcp = connect_tcp();
        const std::uint64_t fd = tcp.server.get();
        ASSERT_EQ(hooked.map("sockets").update(bytes_of(0U), bytes_of(fd), 0), 0);
        EXPECT_EQ(write(tcp.server.get(), "x", 1) + write(tcp.client.get(), "y", 1), 2);
      });
    }
  }
}

TEST_F(GuestHooks, NetkitRunsAProgramForEachSide) {
  if (is_before({6, 7})) {
    EXPECT_NE(Hooked().refusal("on_netkit").find("netkit came in 6.7"), std::string::npos);
    return;
  }
  run_shell("ip link add kit type netkit && ip link set kit up && ip link set nk0 up");
  Hooked hooked;
  hooked.expect_to_fire(hooked.attach("on_netkit", {.interface = "kit"}),
                        [] { send_frame("kit"); });
  hooked.expect_to_fire(hooked.attach("on_netkit_peer", {.interface = "kit"}),
                        [] { send_frame("nk0"); });
  EXPECT_EQ(hooked.refusal("on_netkit"), "lo is not a netkit device");
  EXPECT_EQ(hooked.refusal("on_netkit", {.interface = "nk0"}),
            "nk0 is a netkit peer, whose programs are attached through its primary device");
  run_shell("ip link del kit");
}

TEST_F(GuestHooks, EntriesOfRedirectingMapsRunTheirPrograms) {
  run_shell(
      "ip link add near type veth peer name far && ip link set near up && ip link set far up");
  for (const auto& [redirect, program] :
       {std::pair{"to_device", "on_device_entry"}, {"to_cpu", "on_cpu_entry"}}) {
    SCOPED_TRACE(program);
    Hooked hooked;
    const auto link = hooked.attach(redirect, {.interface = "far", .xdp_mode = XdpMode::kNative});
    hooked.expect_to_fire(hooked.attach(program, {.interface = "near"}),
                          [] { send_frame("near"); });
  }
  run_shell("ip link del near");
}

TEST_F(GuestHooks, TcxProgramsRunInTheAskedOrderAndCanBeReplaced) {
  SKEP_SKIP_IF(find_kernel_obstacle({6, 6}));
  Hooked hooked;
  const auto second = hooked.attach("second_digit");
  const auto first =
      hooked.attach("first_digit", {.before = true, .anchor = hooked.program("second_digit").id()});
  send_frame("lo");
  EXPECT_EQ(hooked["seen"], 12);
  sys::replace_program(*first, hooked.program("on_tc"));
  send_frame("lo");
  EXPECT_EQ(hooked["seen"], 122);
  EXPECT_EQ(hooked["hits"], 1);
}

TEST_F(GuestHooks, TheLastFilterTakesTheDisciplineWithIt) {
  Hooked hooked;
  auto maker = hooked.attach("on_tc", {.legacy = true});
  auto other = hooked.attach("on_tc", {.legacy = true});
  maker.reset();
  hooked.expect_to_fire(std::move(other), [] { send_frame("lo"); });
  run_shell("! tc qdisc show dev lo | grep clsact");
}

TEST_F(GuestHooks, AnotherProcesssProgramCanBeExtended) {
  Hooked host;
  const auto running = host.attach("extensible_by_another");
  const std::unique_ptr<LoadedProgram> found = sys::open_program("extensible_by_another");
  EXPECT_EQ(found->id(), host.program("extensible_by_another").id());
  WorkspaceOptions options = options_for("hooks", kKernel);
  options.find_traced = [&](const std::string& name) { return sys::find_function(*found, name); };
  Hooked extension(options);
  auto link = extension.attach("replacement");
  send_frame("lo");
  EXPECT_EQ(host["seen"], 42);
  link.reset();
  send_frame("lo");
  EXPECT_EQ(host["seen"], 1);
  extension.expect_to_fire(extension.attach("on_fexit", {"choose_number"}),
                           [] { send_frame("lo"); });
}

TEST_F(GuestHooks, IteratorsWalkWhatTheyAreGiven) {
  Hooked hooked;
  const auto walk = [&](std::string_view program, const AttachPoint& point) {
    std::string text;
    sys::read_iterator(*hooked.attach(program, point),
                       [&](ByteView piece) { text += as_text(piece); });
    return text;
  };
  EXPECT_GT(walk("each_task", {}).size(), 20);
  Map& numbers = hooked.map("numbers");
  ASSERT_EQ(numbers.update(bytes_of(0U), bytes_in(std::string_view("12345678")), 0), 0);
  EXPECT_EQ(walk("each_value", {.map = static_cast<int>(numbers.handle())}), "12345678");
  if (is_before({6, 1})) {
    EXPECT_EQ(hooked.refusal("each_task", {.pid = 1}),
              "this kernel cannot limit an iterator to one process, which came in 6.1");
    return;
  }
  EXPECT_EQ(walk("each_task", {.pid = 1}), "x\n");
  const std::string inner = "/sys/fs/cgroup/outer/inner";
  std::filesystem::create_directories(inner);
  EXPECT_EQ(walk("each_cgroup", {.cgroup = "/sys/fs/cgroup/outer"}), "x\nx\n");
  EXPECT_EQ(walk("each_cgroup", {.cgroup = inner, .cgroup_order = CgroupOrder::kAncestors}),
            "x\nx\nx\n");
}

TEST_F(GuestHooks, TcpUsesOurCongestionControl) {
  for (const bool legacy : {false, true}) {
    Hooked hooked("congestion");
    auto link = hooked.attach("steady", {.legacy = legacy});
    EXPECT_EQ(link->handle() >= 0, !legacy && !is_before({6, 4}));
    EXPECT_EQ(hooked.refusal("steady"),
              "the kernel already has a tcp_congestion_ops of the same name");
    EXPECT_TRUE(connect_tcp("skep_steady").server);
    EXPECT_EQ(hooked["hits"], 1);
    link.reset();
    EXPECT_FALSE(connect_tcp("skep_steady").server);
    EXPECT_NE(hooked.refusal("unfinished").find("an operation that it needs is missing"),
              std::string::npos);
  }
  EXPECT_EQ(Hooked("congestion", {{"steady", R"({"not_in_linux": 1})"}}).refusal("steady"),
            "it sets not_in_linux, which this kernel's struct tcp_congestion_ops lacks");
}

TEST_F(GuestHooks, OurSchedulerRunsAWorkload) {
  Hooked hooked("scheduler", {{"watched", std::to_string(getpid())}});
  if (is_before({6, 16})) {  // Debian builds 6.12 without it.
    EXPECT_TRUE(hooked.refusal("take_turns").starts_with("this kernel has no sched_ext"));
    return;
  }
  auto link = hooked.attach("take_turns");
  EXPECT_EQ(hooked.refusal("take_turns"), "another scheduler is running");
  for (int round = 0; round < 50 && hooked["queued"] <= 20; ++round) {
    std::vector<std::jthread> workers(4);
    for (std::jthread& worker : workers) worker = std::jthread(spin_for_ms, 50);
  }
  EXPECT_TRUE(sys::has_scheduler());
  EXPECT_EQ(read_short_text("/sys/kernel/sched_ext/root/ops"), "take_turns");
  EXPECT_GT(hooked["queued"], 20);
  EXPECT_GT(hooked["turns"], 20);
  link.reset();
  EXPECT_FALSE(sys::has_scheduler());
  const std::string refusal = Hooked("scheduler", {{"start_result", "-5"}}).refusal("take_turns");
  EXPECT_NE(refusal.find("init() failed (-5)"), std::string::npos) << refusal;
}

TEST_F(GuestHooks, AnOverwritingRingBufferKeepsTheNewest) {
  SKEP_SKIP_IF(find_kernel_obstacle({6, 19}));
  Hooked hooked("overwriting");
  const auto link = hooked.attach("number_call");
  const auto drain_after = [&](int calls) {
    for (int i = 0; i < calls; ++i) getpgid(0);
    std::vector<std::uint64_t> numbers;
    hooked.map("ring").drain(
        [&](ByteView record) { numbers.push_back(read_unaligned<std::uint64_t>(record.data())); });
    return numbers;
  };
  const std::vector<std::uint64_t> kept = drain_after(1000);
  ASSERT_EQ(kept.size(), 255);  // Of 16 bytes each, and the ring is never quite full.
  EXPECT_EQ(kept.front(), 746);
  EXPECT_EQ(kept.back(), 1000);
  EXPECT_EQ(drain_after(2), (std::vector<std::uint64_t>{1001, 1002}));
}

// The child stops at its first raise(), and is let go on once `meanwhile` has run.
int run_child(const std::function<void()>& body, const std::function<void(pid_t)>& meanwhile) {
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_EQ(error_of([&] { body(); }), "");
    static_cast<void>(std::fflush(stdout));
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, WUNTRACED);
  if (!WIFSTOPPED(status)) return status;
  meanwhile(child);
  kill(child, SIGCONT);
  waitpid(child, &status, 0);
  return status;
}

// No kernel that we can boot is from before links, so a filter answers as one would.
TEST_F(GuestHooks, AbsentLinksAreMadeUpForInTheOlderWays) {
  const auto body = [] {
    std::array<sock_filter, 6> code{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_bpf, 0, 3),
         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
         BPF_JUMP(BPF_JMP | BPF_JEQ, uapi::BPF_LINK_CREATE, 0, 1),
         BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter{code.size(), code.data()};
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    Hooked hooked;
    for (const char* program : {"on_xdp", "on_tc", "on_cgroup", "on_flow_dissector", "on_kprobe"}) {
      SCOPED_TRACE(program);
      std::unique_ptr<Link> link = hooked.attach(program);
      EXPECT_EQ(link->handle(), -1);
      hooked.expect_to_fire(std::move(link), do_a_bit_of_everything);
    }
  };
  EXPECT_EQ(run_child(body, {}), 0);
}

TEST_F(GuestHooks, WhatAKilledProcessLeftIsRemovedByTheNext) {
  Hooked ours;
  BoundSocket bound = bind_socket(AF_INET, SOCK_DGRAM);
  const int sockets = static_cast<int>(ours.map("sockets").handle());
  const std::vector<const char*> programs{
      "on_xdp",    "on_tc",      "on_cgroup",    "on_flow_dissector", "on_kprobe",
      "on_uprobe", "on_message", "on_reuseport", "on_cpu_entry"};
  for (const char* program : programs) ours.program(program);
  ours.map("cpus");
  run_child(
      [&] {
        Hooked congestion("congestion");
        std::vector<std::unique_ptr<Link>> links;
        links.push_back(congestion.attach("steady", {.legacy = true}));
        for (const char* program : programs)
          links.push_back(ours.attach(program, {.socket = bound.fd.get(), .legacy = true}));
        static_cast<void>(raise(SIGSTOP));
      },
      [](pid_t child) {
        EXPECT_TRUE(sys::remove_leftovers().empty()) << "its owner is alive";
        kill(child, SIGKILL);
      });
  do_a_bit_of_everything();
  EXPECT_GT(ours["hits"], 0);
  EXPECT_EQ(sys::remove_leftovers().size(), programs.size() + 2);  // And clsact, and steady.

  const std::uint64_t hits = ours["hits"];
  do_a_bit_of_everything();
  send_datagram(bound);
  EXPECT_EQ(ours["hits"], hits);
  EXPECT_FALSE(connect_tcp("skep_steady").server);
  EXPECT_EQ(ours.refusal("on_message", {.map = sockets}), "");
  EXPECT_EQ(ours.refusal("on_cpu_entry"), "");
  EXPECT_FALSE(file_exists("/sys/kernel/tracing/events/skep"));
  run_shell("! tc qdisc show dev lo | grep clsact");
}

TEST_F(GuestHooks, ALeftoverThatWasReplacedIsLeftAlone) {
  Hooked ours;
  ours.program("on_xdp");
  run_child(
      [&] {
        const auto link = ours.attach("on_xdp", {.legacy = true});
        static_cast<void>(raise(SIGSTOP));
      },
      [](pid_t child) { kill(child, SIGKILL); });
  run_shell("ip link set lo xdpgeneric off");
  uapi::link_create_attr request{.prog_fd = ours.program("extensible_by_another").handle(),
                                 .target_ifindex = if_nametoindex("lo"),
                                 .attach_type = uapi::BPF_XDP};
  const UniqueFd others(sys::bpf(uapi::BPF_LINK_CREATE, request));
  EXPECT_TRUE(sys::remove_leftovers().empty());
  EXPECT_EQ(ours.refusal("on_xdp"), "lo already has an XDP program");
}

// Only a privileged process can say what a file system delegates, and only one in the namespace can
// begin to make it.
TEST_F(GuestHooks, ATokenLetsAUserNamespaceAttach) {
  WorkspaceOptions options = options_for("hooks", kKernel);
  options.kernel_options.token_folder = "/sys/fs/bpf";
  EXPECT_NE(error_of([&] { Hooked{options}; }).find("/sys/fs/bpf gives no BPF token: "),
            std::string::npos);
  if (is_before({6, 9})) return;
  constexpr int kContext = 99;
  const int status = run_child(
      [&] {
        ASSERT_EQ(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET), 0);
        EXPECT_NE(Hooked().refusal("on_xdp").find("has no BPF token"), std::string::npos);
        ASSERT_EQ(dup2(fsopen("bpf", 0), kContext), kContext);
        static_cast<void>(raise(SIGSTOP));
        const UniqueFd root(fsmount(kContext, 0, 0));
        ASSERT_EQ(move_mount(root.get(), "", AT_FDCWD, "/sys/fs/bpf", MOVE_MOUNT_F_EMPTY_PATH), 0);
        for (const char* folder : {"/sys/fs/bpf", ""}) {
          options.kernel_options.token_folder = folder;
          Hooked hooked(options);
          hooked.expect_to_fire(hooked.attach("on_xdp"), [] { send_frame("lo"); });
          EXPECT_NE(hooked.refusal("on_tc").find("no BPF token that grants"), std::string::npos);
        }
      },
      [](pid_t child) {
        run_shell(
            fmt::format("echo 0 0 1 >/proc/{0}/uid_map && echo 0 0 1 >/proc/{0}/gid_map", child));
        run_shell(fmt::format("nsenter -n -t {} ip link set lo up", child));
        const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
        const UniqueFd context(
            static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), kContext, 0)));
        for (const char* option : {"delegate_cmds", "delegate_maps", "delegate_attachs"})
          EXPECT_EQ(fsconfig(context.get(), FSCONFIG_SET_STRING, option, "any", 0), 0);
        EXPECT_EQ(fsconfig(context.get(), FSCONFIG_SET_STRING, "delegate_progs", "xdp", 0), 0);
        EXPECT_EQ(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), 0);
      });
  EXPECT_EQ(status, 0);
}

TEST_F(GuestHooks, ARefusalNamesItsCause) {
  Hooked hooked;
  const auto expect = [&](std::string_view program, const AttachPoint& point,
                          std::string_view cause) {
    const std::string refusal = hooked.refusal(program, point);
    EXPECT_NE(refusal.find(cause), std::string::npos) << program << ": " << refusal;
  };
  expect("past_the_record", {}, "reads past the end of the tracepoint's record, which is 24 bytes");
  expect("past_the_arguments", {}, "reads more arguments than the tracepoint has");
  expect("on_kprobe", {"no_such_thing"}, "this kernel has no function no_such_thing");
  expect("on_kprobe", {"do_int3"}, "the kernel forbids a probe in do_int3");
  expect("on_kretprobe", {"vfs_read+5"}, "a return probe goes at the start of a function");
  expect("on_kprobes", {"no_such_*"}, "no traceable function that matches no_such_*");
  expect("on_tracepoint", {"no/thing"}, "this kernel has no tracepoint no/thing");
  expect("on_raw_tracepoint", {"nothing"}, "this kernel has no tracepoint nothing");
  expect("on_uprobe", {.pid = 999'999}, "there is no process 999999");
  expect("on_clock", {.pid = 999'999}, "there is no process 999999");
  expect("on_clock", {.samples_per_second = 1'000'000}, "perf_event_max_sample_rate allows");
  expect("on_xdp", {.interface = "nothing"}, "there is no network interface \"nothing\"");
  expect("on_xdp", {.xdp_mode = XdpMode::kNative}, "does not support XDP in native mode");
  expect("on_cgroup", {.cgroup = "/proc"},
         "/proc is not a folder of the version 2 cgroup hierarchy");
  expect("on_sk_lookup", {"/proc/self/ns/uts"}, "/proc/self/ns/uts is not a network namespace");
  expect("on_reuseport", {}, "it needs a socket that has SO_REUSEPORT");
  expect("on_message", {.map = static_cast<int>(hooked.map("numbers").handle())},
         "map numbers is not a socket map");
  expect("on_infrared", {"/dev/null"}, "built without CONFIG_BPF_LIRC_MODE2");
  expect("on_uprobe", {"libc.so.6:getpgid+99999999"}, "has no code at getpgid+99999999");
  expect("on_uprobes", {"libc.so.6:pthread_spin_*"}, "the kernel cannot probe the instruction");
  expect("each_value", {.map = static_cast<int>(hooked.program("on_xdp").handle())},
         "is not a map");
  hooked.program("on_fentry");
  expect("on_fentry", {"vfs_read"},
         "it was loaded for __x64_sys_getpgid, so it cannot be attached");
  expect("on_route", {}, "belongs to a route");
  for (const bool legacy : {false, true}) {
    const auto dissector = hooked.attach("on_flow_dissector", {.legacy = legacy});
    expect("on_flow_dissector", {.legacy = true}, "has a flow dissector already");
    const auto xdp = hooked.attach("on_xdp", {.legacy = legacy});
    expect("on_xdp", {.legacy = true}, "lo already has an XDP program");
  }
  if (is_before({6, 1})) {
    ASSERT_EQ(mount("none", "/sys/kernel/security", "securityfs", 0, nullptr), 0);
    expect("on_lsm", {}, "the BPF security module is not active");
  }
  if (is_before({6, 4})) return;
  expect("on_netfilter", {"ipv4/nowhere"}, "a netfilter hook is named as");
  const auto taken = hooked.attach("on_netfilter", {"ipv4/input"});
  expect("on_netfilter", {"ipv4/input/0"}, "another hook has the priority");
  EXPECT_EQ(hooked.refusal("on_netfilter", {"ipv4/input"}), "");
}

}  // namespace
}  // namespace skep::test
