#include "exec/listener.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <atomic>
#include <memory>
#include <thread>

namespace skep::exec {
namespace {

struct Pool {
  int listener;
  Answerer answer;
  std::atomic<int> threads = 1;
  std::atomic<int> busy = 0;
};

bool has_no_callers(int listener) {
  pollfd state{.fd = listener};
  return poll(&state, 1, 0) != 0;
}

void serve(const std::shared_ptr<Pool>& pool) {
  constexpr int kMostThreads = 256;
  while (true) {
    seccomp_notif asked{};
    if (ioctl(pool->listener, SECCOMP_IOCTL_NOTIF_RECV, &asked) != 0) {
      if (has_no_callers(pool->listener)) return;
      continue;
    }
    if (++pool->busy == pool->threads && pool->threads < kMostThreads) {
      ++pool->threads;
      std::thread(serve, pool).detach();
    }
    Call call;
    call.thread = static_cast<pid_t>(asked.pid);
    call.number = asked.data.nr;
    std::ranges::copy(asked.data.args, call.arguments.begin());
    call.listener = pool->listener;
    call.id = asked.id;
    const Reply reply = pool->answer(call);
    seccomp_notif_resp response{
        .id = asked.id,
        .val = reply.value_or(0),
        .flags = reply ? 0U : std::uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE}};
    --pool->busy;
    ioctl(pool->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
  }
}

}  // namespace

void serve_listener(int listener, Answerer answer) {
  // From Linux 6.6, this hands the CPU straight from the caller to us and back.
  constexpr std::uint32_t kSetFlags = _IOW(SECCOMP_IOC_MAGIC, 4, std::uint64_t);
  ioctl(listener, kSetFlags, 1);
  std::thread(serve, std::shared_ptr<Pool>(new Pool{listener, std::move(answer)})).detach();
}

}  // namespace skep::exec
