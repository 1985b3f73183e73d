// An application as others write them, on libbpf. It attaches every program of an object, and reads
// its buffer "events" under a 2 kHz signal timer until it has COUNT records. Each starts with a
// 32-bit number, and it prints their sum.
//
//   skep-agent OBJECT COUNT [FILE_TO_OPEN]

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

long records = 0;
long sum = 0;

int take(void* /*context*/, void* record, size_t bytes) {
  // The number is also the last word, which shows a record that was torn at the ring's end.
  constexpr size_t kRecordBytes = 36;
  int first = 0;
  int last = 0;
  if (bytes < kRecordBytes) std::abort();
  std::memcpy(&first, record, sizeof first);
  std::memcpy(&last, static_cast<char*>(record) + kRecordBytes - sizeof last, sizeof last);
  if (first != last) std::abort();
  ++records;
  sum += first;
  return 0;
}

bool attach(bpf_program* program) {
  if (bpf_program__type(program) == BPF_PROG_TYPE_XDP)
    return bpf_program__attach_xdp(program, 1) != nullptr;
  if (bpf_program__type(program) != BPF_PROG_TYPE_SOCKET_FILTER)
    return bpf_program__attach(program) != nullptr;
  const int fd = bpf_program__fd(program);
  return setsockopt(socket(AF_UNIX, SOCK_DGRAM, 0), SOL_SOCKET, SO_ATTACH_BPF, &fd, sizeof fd) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  bpf_object* object = argc < 3 ? nullptr : bpf_object__open(argv[1]);
  if (object == nullptr || bpf_object__load(object) != 0) return 1;
  const bpf_map* events = bpf_object__find_map_by_name(object, "events");
  ring_buffer* ring = nullptr;
  perf_buffer* perf = nullptr;
  if (bpf_map__type(events) == BPF_MAP_TYPE_RINGBUF) {
    ring = ring_buffer__new(bpf_map__fd(events), take, nullptr, nullptr);
  } else {
    const auto sample = [](void*, int, void* record, __u32 bytes) { take(nullptr, record, bytes); };
    perf = perf_buffer__new(bpf_map__fd(events), 1, sample, nullptr, nullptr, nullptr);
  }
  if (ring == nullptr && perf == nullptr) return 1;
  for (bpf_program* each = nullptr; (each = bpf_object__next_program(object, each)) != nullptr;) {
    if (!attach(each)) return 1;
  }
  if (argc > 3) open(argv[3], O_RDONLY);
  static_cast<void>(std::signal(SIGALRM, [](int /*signal*/) {}));
  const itimerval period{{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &period, nullptr);
  while (records < std::strtol(argv[2], nullptr, 10))
    ring != nullptr ? ring_buffer__poll(ring, -1) : perf_buffer__poll(perf, -1);
  std::printf("%ld records, sum %ld\n", records, sum);
  return 0;
}
