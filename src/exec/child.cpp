// Starts the command, and sees to it that nothing outlives us.
//
// Without us, the command's processes could not even open a file. So a keeper stands between: it is
// their parent and reaper, outside their process group, and when the command ends or we are killed,
// it kills them all and removes the folder. If the keeper is killed, we do the same.
//
// The command's process and we take turns on a socket: it sends its pid with the listener, and then
// whether it traps, and we tell it to start. Last, the keeper sends the wait status.

#include "exec/child.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/bytes.h"
#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "exec/call.h"

namespace skep::exec {
namespace {

constexpr int kCouldNotStart = 2;

// One number, and perhaps a descriptor.
struct Letter {
  int number = 0;
  iovec body{&number, sizeof number};
  alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void send_number(int socket, int number, int fd = -1) {
  Letter letter{number};
  *CMSG_FIRSTHDR(&letter.header) = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  write_unaligned(CMSG_DATA(CMSG_FIRSTHDR(&letter.header)), fd);
  if (fd < 0) letter.header.msg_controllen = 0;
  sendmsg(socket, &letter.header, MSG_NOSIGNAL | kOwnMessageFlag);
}

std::optional<int> receive_number(int socket, UniqueFd* fd = nullptr, int flags = 0) {
  Letter letter;
  if (recvmsg(socket, &letter.header, MSG_CMSG_CLOEXEC | flags) <= 0) return std::nullopt;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&letter.header); rights != nullptr && fd != nullptr)
    *fd = UniqueFd(read_unaligned<int>(CMSG_DATA(rights)));
  return letter.number;
}

std::vector<pid_t> list_descendants(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : list_numbered("/proc")) children.emplace(describe_thread(pid).parent, pid);
  std::vector<pid_t> found{ancestor};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  return {found.begin() + 1, found.end()};
}

// For a subreaper, to which every orphan comes.
void end_descendants_and_remove(const std::string& folder) {
  while (waitpid(-1, nullptr, WNOHANG | __WNOTHREAD) >= 0) {
    for (const pid_t pid : list_descendants(getpid())) kill(pid, SIGKILL);
  }
  std::error_code gone;
  std::filesystem::remove_all(folder, gone);
}

// Applications ask whether they are root. Where namespaces are forbidden, we answer that instead.
void pose_as_root(const std::string& folder) {
  const std::string user = fmt::format("0 {} 1", geteuid());
  const std::string group = fmt::format("0 {} 1", getegid());
  if (geteuid() == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  // Only chdir needs this, since no reply of ours can stand for that.
  mount((folder + "/sys/fs/bpf").c_str(), "/sys/fs/bpf", nullptr, MS_BIND, nullptr);
}

// Our own replies to these are EINVAL and EFAULT.
bool is_outranked() {
  return (syscall(SYS_bpf, -1, nullptr, 0) < 0 && errno != EINVAL) ||
         (syscall(SYS_perf_event_open, nullptr, 0, 0, 0, 0) < 0 && errno != EFAULT);
}

[[noreturn]] void become_command(Launch launch, const std::string& folder, int socket,
                                 const sigset_t& mask) {
  try {
    pose_as_root(folder);
    if (geteuid() != 0)
      launch.catches.insert(launch.catches.end(), {{SYS_geteuid}, {SYS_capget}, {SYS_capset}});
    send_number(socket, getpid(), install_notifying_filter(launch.catches).get());
    const bool traps = launch.must_trap || is_outranked();
    if (traps) install_trapping_filter();
    send_number(socket, traps ? 1 : 0);
  } catch (const Error& error) {
    write_notice(error.what());
    _exit(kCouldNotStart);
  }
  if (!receive_number(socket)) _exit(kCouldNotStart);
  std::vector<char*> words;
  words.reserve(launch.command.size() + 1);
  for (std::string& word : launch.command) words.push_back(word.data());
  words.push_back(nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  write_notice(fmt::format("cannot run {}: {}", words[0], describe_errno(error)));
  _exit(error == ENOENT ? 127 : 126);  // As a shell's.
}

[[noreturn]] void keep(pid_t command, pid_t parent, const std::string& folder, int socket) {
  setpgid(0, 0);
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  for (int status = 0; getppid() == parent;) {
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended == command) send_number(socket, status);
    if (ended == command || ended < 0) break;
    if (ended == 0) sigwaitinfo(&news, nullptr);
  }
  end_descendants_and_remove(folder);
  _exit(0);
}

}  // namespace

Child::Child(const Launch& launch) {
  sigfillset(&awaited_);
  for (const int own : {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL, nudge_signal()})
    sigdelset(&awaited_, own);
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &awaited_, &mask);
  struct sigaction action{};
  action.sa_flags = SA_NOCLDSTOP;
  sigaction(SIGCHLD, &action, nullptr);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_with_errno("cannot make a socket");
  socket_ = UniqueFd(ends[0]);
  UniqueFd theirs(ends[1]);
  const char* temporary = std::getenv("TMPDIR");
  folder_ = fmt::format("{}/skep-exec-XXXXXX", temporary == nullptr ? "/tmp" : temporary);
  if (mkdtemp(folder_.data()) == nullptr) fail_with_errno("cannot make " + folder_);
  folder_ = std::filesystem::canonical(folder_);
  std::filesystem::create_directories(folder_ + "/sys/fs/bpf");

  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = getpid();
  keeper_ = fork();
  if (keeper_ == 0) {
    socket_ = {};
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    const pid_t command = fork();
    if (command == 0) become_command(launch, folder_, theirs.get(), mask);
    keep(command, parent, folder_, theirs.get());
  }
  theirs = {};
  action = {};
  action.sa_handler = [](int /*signal*/) {};
  sigaction(nudge_signal(), &action, nullptr);
  pid_ = receive_number(socket_.get(), &listener_).value_or(0);
  if (listener_) return;
  clean_up();
  fail("{} was not started", launch.command[0]);
}

Child::~Child() { clean_up(); }

void Child::clean_up() { end_descendants_and_remove(folder_); }

bool Child::is_trapping() { return receive_number(socket_.get()) == 1; }

void Child::start() { send_number(socket_.get(), 0); }

int Child::wait() {
  while (waitpid(keeper_, nullptr, WNOHANG) == 0) {
    siginfo_t received{};
    const int number = sigwaitinfo(&awaited_, &received);
    if (number <= 0 || received.si_code > SI_USER || received.si_pid == getpid()) continue;
    // What a terminal sends has reached the command already, as has what it sends its own group.
    if (std::ranges::count(list_descendants(keeper_), received.si_pid) == 0) kill(pid_, number);
  }
  clean_up();
  return receive_number(socket_.get(), nullptr, MSG_DONTWAIT).value_or(SIGKILL);
}

std::vector<pid_t> Child::list_threads() const {
  std::vector<pid_t> threads;
  for (const pid_t pid : list_descendants(keeper_))
    std::ranges::copy(list_numbered(fmt::format("/proc/{}/task", pid)),
                      std::back_inserter(threads));
  return threads;
}

}  // namespace skep::exec
