// A libbpf application that attaches in the older ways, and waits without epoll. It prints what
// each step gives, so that a run under `skep exec` can be compared with one on Linux.
//
//   skep-networker OBJECT netlink|poll|sockmap|iterator|closing

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

namespace {

constexpr int kLoopback = 1;

struct Loaded {
  bpf_object* object;

  int program(const char* name) const {
    return bpf_program__fd(bpf_object__find_program_by_name(object, name));
  }
  int map(const char* name) const { return bpf_object__find_map_fd_by_name(object, name); }
};

void show(const char* step, long result) { std::printf("%s: %ld\n", step, result); }
long or_errno(long result) { return result < 0 ? -errno : result; }

void use_xdp(const Loaded& loaded) {
  const int program = loaded.program("report");
  show("xdp", bpf_xdp_attach(kLoopback, program, XDP_FLAGS_UPDATE_IF_NOEXIST, nullptr));
  show("again", bpf_xdp_attach(kLoopback, program, XDP_FLAGS_UPDATE_IF_NOEXIST, nullptr));
  show("a link too", bpf_link_create(program, kLoopback, BPF_XDP, nullptr));
  show("another type", bpf_xdp_attach(kLoopback, loaded.program("classify"), 0, nullptr));
  bpf_xdp_attach_opts options{.sz = sizeof options, .old_prog_fd = program};
  show("replace", bpf_xdp_attach(kLoopback, program, 0, &options));
  show("detach", bpf_xdp_detach(kLoopback, 0, nullptr));
  show("replace nothing", bpf_xdp_attach(kLoopback, program, 0, &options));
}

void use_tc(const Loaded& loaded) {
  bpf_tc_hook hook{.sz = sizeof hook, .ifindex = kLoopback, .attach_point = BPF_TC_INGRESS};
  const auto attach = [&](const char* step, __u32 handle, __u32 priority, __u32 flags = 0) {
    bpf_tc_opts filter{sizeof filter, loaded.program("classify"), flags, 0, handle, priority};
    show(step, bpf_tc_attach(&hook, &filter));
    std::printf("handle %u, priority %u\n", filter.handle, filter.priority);
  };
  attach("no qdisc", 0, 0);
  show("qdisc", bpf_tc_hook_create(&hook));
  show("again", bpf_tc_hook_create(&hook));
  attach("filter", 0, 0);
  attach("second", 0, 0);
  attach("placed", 5, 7);
  attach("again", 5, 7);
  attach("replace", 5, 7, BPF_TC_F_REPLACE);
  bpf_tc_opts wanted{.sz = sizeof wanted, .handle = 5, .priority = 7};
  show("query", bpf_tc_query(&hook, &wanted));
  show("has an id", wanted.prog_id != 0 ? 1 : 0);
  wanted.prog_id = 0;
  show("detach", bpf_tc_detach(&hook, &wanted));
  show("query", bpf_tc_query(&hook, &wanted));
  hook.attach_point = static_cast<bpf_tc_attach_point>(BPF_TC_INGRESS | BPF_TC_EGRESS);
  show("destroy", bpf_tc_hook_destroy(&hook));
}

void use_poll(const Loaded& loaded) {
  const int ring = loaded.map("events");
  std::array<int, 2> ends{};
  std::ignore = pipe(ends.data());
  std::array entries{pollfd{ring, POLLIN}, pollfd{ends[0], POLLIN}};
  show("empty", poll(entries.data(), 2, 20));
  fd_set set{};
  FD_SET(ring, &set);
  timeval time{.tv_usec = 1000};
  show("select", select(ring + 1, &set, nullptr, nullptr, &time));
  static_cast<void>(std::signal(SIGALRM, [](int /*signal*/) {}));
  ualarm(20'000, 20'000);
  show("signal", or_errno(poll(entries.data(), 2, -1)));
  ualarm(0, 0);
  std::ignore = write(ends[1], "x", 1);
  show("pipe", poll(entries.data(), 2, -1));
  show("its events", (entries[0].revents * 10) + entries[1].revents);
  const std::jthread runner([&] {
    usleep(20'000);
    std::array<char, 64> packet{};
    bpf_test_run_opts run{.sz = sizeof run, .data_in = packet.data(), .data_size_in = 64};
    bpf_prog_test_run_opts(loaded.program("report"), &run);
  });
  show("record", poll(entries.data(), 1, -1));
  FD_SET(ring, &set);
  FD_SET(ends[0], &set);
  show("select", select(FD_SETSIZE, &set, nullptr, nullptr, nullptr));
}

std::array<int, 2> make_connection() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t bytes = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, any, bytes) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, any, &bytes) != 0 || connect(client, any, bytes) != 0)
    std::abort();
  return {client, accept(listener, nullptr, nullptr)};
}

// A send's first letter tells the sk_msg program what to do with it.
void use_sockmap(const Loaded& loaded) {
  const auto [a, b] = make_connection();
  const auto [c, d] = make_connection();
  bpf_prog_attach(loaded.program("on_send"), loaded.map("senders"), BPF_SK_MSG_VERDICT, 0);
  bpf_prog_attach(loaded.program("parse"), loaded.map("readers"), BPF_SK_SKB_STREAM_PARSER, 0);
  bpf_prog_attach(loaded.program("on_read"), loaded.map("readers"), BPF_SK_SKB_STREAM_VERDICT, 0);
  const int first = 0;
  bpf_map_update_elem(loaded.map("senders"), &first, &a, 0);
  bpf_map_update_elem(loaded.map("readers"), &first, &b, 0);
  bpf_map_update_elem(loaded.map("targets"), &first, &c, 0);
  const auto read_from = [](const char* name, int socket) {
    std::array<char, 5> text{};
    std::ignore = recv(socket, text.data(), 4, MSG_WAITALL);
    std::printf("%s reads %s\n", name, text.data());
  };
  show("to an egress", or_errno(write(a, "e123", 4)));
  read_from("d", d);
  show("to an ingress", or_errno(send(a, "i123", 4, 0)));
  read_from("c", c);
  show("dropped, and half of the next", or_errno(send(a, "X123E4", 6, 0)));
  std::string rest = "56";
  const iovec piece{rest.data(), rest.size()};
  show("the rest", or_errno(writev(a, &piece, 1)));
  read_from("d", d);
  // This is last, since some kernels go on dropping after it.
  show("dropped", or_errno(send(a, "x123", 4, 0)));
  bpf_map_delete_elem(loaded.map("senders"), &first);
  show("out of its map", or_errno(write(a, "x789", 4)));
  read_from("b", b);
}

void use_iterator(const Loaded& loaded) {
  bpf_iter_link_info walked{.map = {static_cast<__u32>(bpf_obj_get("/sys/fs/bpf/m"))}};
  const bpf_link_create_opts options{
      .sz = sizeof options, .iter_info = &walked, .iter_info_len = sizeof walked};
  const int link = bpf_link_create(loaded.program("entry"), 0, BPF_TRACE_ITER, &options);
  char letter = 0;
  if (read(bpf_iter_create(link), &letter, 1) != 0) std::abort();
}

void close_link(const Loaded& loaded) {
  bpf_link* link = bpf_program__attach(bpf_object__next_program(loaded.object, nullptr));
  getsid(0);
  bpf_link__destroy(link);
  getsid(0);
  int runs = 0;
  bpf_map_lookup_elem(loaded.map(".bss"), &runs, &runs);
  show("runs", runs);
}

}  // namespace

int main(int argc, char** argv) {
  libbpf_set_print(nullptr);
  const Loaded loaded{argc == 3 ? bpf_object__open(argv[1]) : nullptr};
  if (loaded.object == nullptr || bpf_object__load(loaded.object) != 0) return 1;
  const std::string subject = argv[2];
  if (subject == "netlink") {
    use_xdp(loaded);
    use_tc(loaded);
  }
  if (subject == "iterator") use_iterator(loaded);
  if (subject == "closing") close_link(loaded);
  if (subject == "poll") use_poll(loaded);
  if (subject == "sockmap") use_sockmap(loaded);
  return 0;
}
