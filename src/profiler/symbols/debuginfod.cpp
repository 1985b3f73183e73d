// Downloads run on a thread of their own. The library can be asked to give one up only through its
// progress callback, which newer releases do not call until a server has begun to answer. So a
// thread that does not respond is left to the library's own timeout.

#include "profiler/symbols/debuginfod.h"

#include <elfutils/debuginfod.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "base/late_library.h"
#include "profiler/symbols/debug_files.h"

namespace skep::profiler {
namespace {

constexpr std::uint64_t kSecondNs = 1'000'000'000;

// A silent server would cost its whole timeout again for every file.
constexpr std::uint64_t kRestNs = 600 * kSecondNs;

// Debian 12's library takes a download that was given up for a file that no server has. It notes
// that with an empty file in its cache, and would not ask again for ten minutes.
void forget_miss(const std::string& id) {
  for (const auto& [variable, folder] :
       {std::pair("DEBUGINFOD_CACHE_PATH", ""), std::pair("XDG_CACHE_HOME", "/debuginfod_client"),
        std::pair("HOME", "/.cache/debuginfod_client"),
        std::pair("HOME", "/.debuginfod_client_cache")}) {
    const char* start = secure_getenv(variable);
    if (start == nullptr) continue;
    const std::string note = fmt::format("{}{}/{}/debuginfo", start, folder, id);
    std::error_code ignored;
    if (std::filesystem::file_size(note, ignored) == 0) std::filesystem::remove(note, ignored);
  }
}

struct Answer {
  UniqueFd file;
  bool has_timed_out = false;
};

Answer download(const std::string& id, std::atomic<bool>& is_given_up) {
  const std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client(
      SKEP_LATE(DEBUGINFOD, debuginfod_begin)(), SKEP_LATE(DEBUGINFOD, debuginfod_end));
  if (!client) return {};
  SKEP_LATE(DEBUGINFOD, debuginfod_set_user_data)(client.get(), &is_given_up);
  SKEP_LATE(DEBUGINFOD,
            debuginfod_set_progressfn)(client.get(), [](debuginfod_client* asker, long, long) {
    return *static_cast<std::atomic<bool>*>(SKEP_LATE(DEBUGINFOD, debuginfod_get_user_data)(asker))
               ? 1
               : 0;
  });
  const Bytes bits = from_hex(id);
  const int fd = SKEP_LATE(DEBUGINFOD, debuginfod_find_debuginfo)(
      client.get(), bits.data(), static_cast<int>(bits.size()), nullptr);
  if (fd < 0 && (is_given_up || fd == -ETIME)) forget_miss(id);
  return {UniqueFd(fd), fd == -ETIME};
}

}  // namespace

std::optional<elf::NativeFile> Debuginfod::fetch(const std::string& id, const std::string& path) {
  using namespace std::chrono_literals;
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0' || id.empty() || clock_ns() < resting_until_ns_)
    return std::nullopt;
  const auto is_given_up = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<Answer()> job([id, is_given_up] { return download(id, *is_given_up); });
  std::future<Answer> pending = job.get_future();
  std::thread(std::move(job)).detach();
  const auto has_come = [&](auto time) {
    return pending.wait_for(time) == std::future_status::ready;
  };
  constexpr int kQuietWaits = 20;
  for (int waits = 1; !has_come(100ms) && !(*is_given_up = is_in_a_hurry_()); ++waits) {
    if (waits == kQuietWaits)
      notify_(fmt::format("waiting for debuginfod to send the names of {}", path));
  }
  // The library calls back once a second, and then removes its half-written file.
  Answer answer = has_come(1200ms) ? pending.get() : Answer();
  if (!answer.file && (*is_given_up || answer.has_timed_out)) {
    resting_until_ns_ = clock_ns() + kRestNs;
    notify_(fmt::format("going on without debuginfod, which has not sent the names of {}", path));
  }
  std::optional<elf::NativeFile> file = try_reading(std::move(answer.file));
  return file && debug_id_of(*file) == id ? std::move(file) : std::nullopt;
}

}  // namespace skep::profiler
