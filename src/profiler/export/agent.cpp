#include "profiler/export/agent.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <random>
#include <utility>

#include "profiler/export/otlp.h"

namespace skep::profiler {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kFirstBackOffSeconds = 0.5;
constexpr double kLongestBackOffSeconds = 30;
constexpr double kLongestWaitSeconds = 3600;

// Docker kills ten seconds after it has asked for an end.
constexpr std::chrono::seconds kClosingTime{5};
constexpr std::chrono::seconds kClosingTimeForNames{2};
constexpr std::chrono::seconds kShortestAttempt{1};

}  // namespace

Agent::Agent(Collector collector, std::size_t queue_length, std::function<void(Profile&)> finish,
             std::function<void(std::string_view)> notify)
    : collector_(std::move(collector)),
      queue_length_(queue_length),
      finish_(std::move(finish)),
      notify_(std::move(notify)),
      thread_([this] { work(); }) {
  // Left to itself, glibc raises this with each large block that is freed, and then keeps the next.
  constexpr int kOwnMappingBytes = 128 << 10;
  mallopt(M_MMAP_THRESHOLD, kOwnMappingBytes);
}

void Agent::submit(Profile profile) {
  if (profile.samples.empty()) return;
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(profile));
  if (queue_.size() > queue_length_) {
    tally_.dropped += queue_.front().count();
    queue_.pop_front();
    notify_(fmt::format("the queue for the collector is full; {} samples have been dropped so far",
                        tally_.dropped));
  }
  change_.notify_one();
}

AgentTally Agent::close() {
  {
    const std::scoped_lock lock(mutex_);
    if (!closed_at_) closed_at_ = Clock::now();
    change_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
  return tally_;
}

bool Agent::has_been_closing_for(Clock::duration time) {
  const std::scoped_lock lock(mutex_);
  return closed_at_ && Clock::now() >= *closed_at_ + time;
}

bool Agent::is_in_a_hurry() { return has_been_closing_for(kClosingTimeForNames); }

void Agent::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    change_.wait(lock, [&] { return closed_at_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Profile profile = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    bool is_sent = false;
    try {
      is_sent = deliver(profile);
    } catch (const std::exception& error) {
      complain(fmt::format("cannot export a profile: {}", error.what()));
    }
    // Naming and unwind tables take much memory for a moment, which glibc would keep for ever.
    malloc_trim(0);
    lock.lock();
    (is_sent ? tally_.sent : tally_.dropped) += profile.count();
  }
}

void Agent::complain(const std::string& complaint) {
  if (std::exchange(last_complaint_, complaint) != complaint && !complaint.empty())
    notify_(complaint);
}

void Agent::back_off(std::optional<double> asked_seconds) {
  back_off_seconds_ =
      std::clamp(2 * back_off_seconds_, kFirstBackOffSeconds, kLongestBackOffSeconds);
  std::random_device chance;
  const auto after = [](double seconds) {
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
  };
  welcome_at_ = after(std::clamp(asked_seconds.value_or(0), 0.0, kLongestWaitSeconds));
  next_attempt_at_ = std::max(
      welcome_at_, after(back_off_seconds_ * std::uniform_real_distribution(0.8, 1.2)(chance)));
}

bool Agent::wait_for_attempt() {
  std::unique_lock lock(mutex_);
  if (!change_.wait_until(lock, next_attempt_at_, [&] { return closed_at_.has_value(); }))
    return true;
  // Closing is worth a fresh start, as soon as the collector allows.
  if (!std::exchange(has_seen_closing_, true) && back_off_seconds_ > kFirstBackOffSeconds) {
    back_off_seconds_ = kFirstBackOffSeconds / 2;
    next_attempt_at_ = welcome_at_;
  }
  if (std::max(next_attempt_at_, Clock::now()) >= *closed_at_ + kClosingTime) return false;
  lock.unlock();
  std::this_thread::sleep_until(next_attempt_at_);
  return true;
}

bool Agent::deliver(Profile& profile) {
  if (!wait_for_attempt()) return false;
  finish_(profile);
  const std::string request = write_otlp(profile, collector_.settings().resource);
  do {
    const Clock::time_point start = Clock::now();
    const Delivery delivery = collector_.send(request, [&] {
      return has_been_closing_for(kClosingTime) && Clock::now() >= start + kShortestAttempt;
    });
    if (delivery.fate == Delivery::Fate::kTryAgain) {
      if (back_off_seconds_ == 0)
        complain("the collector is not taking profiles, which will be sent again: " +
                 delivery.complaint);
      back_off(delivery.wait_seconds);
      continue;
    }
    if (delivery.fate == Delivery::Fate::kAbandoned) {
      complain("the collector has not answered, and is waited for no longer");
      return false;
    }
    back_off_seconds_ = 0;
    if (delivery.fate == Delivery::Fate::kRefused) {
      complain("the collector refuses profiles: " + delivery.complaint);
      return false;
    }
    const bool is_whole = delivery.rejected == 0 && delivery.complaint.empty();
    complain(is_whole ? ""
                      : fmt::format("the collector rejected {} of a request's profiles: {}",
                                    delivery.rejected, delivery.complaint));
    return true;
  } while (wait_for_attempt());
  return false;
}

}  // namespace skep::profiler
