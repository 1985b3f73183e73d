#include "profile/export/agent.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "profile/export/otlp.h"

namespace skep::profile {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kTimeoutSeconds = 10;
constexpr double kLongestBackOffSeconds = 30;
constexpr double kLongestWaitSeconds = 3600;
constexpr std::chrono::seconds kClosingTime{5};

}  // namespace

Agent::Agent(Collector collector, std::size_t queue_length, std::function<void(Profile&)> finish,
             std::function<void(std::string_view)> notify)
    : collector_(std::move(collector)),
      queue_length_(queue_length),
      finish_(std::move(finish)),
      notify_(std::move(notify)),
      thread_([this] { work(); }) {}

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
    deadline_ = Clock::now() + kClosingTime;
    change_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
  return tally_;
}

void Agent::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    change_.wait(lock, [&] { return deadline_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Profile profile = std::move(queue_.front());
    queue_.pop_front();
    const bool is_late = deadline_ && Clock::now() >= *deadline_;
    lock.unlock();
    bool is_sent = false;
    try {
      is_sent = !is_late && deliver(profile);
    } catch (const std::exception& error) {
      complain(fmt::format("cannot export a profile: {}", error.what()));
    }
    lock.lock();
    (is_sent ? tally_.sent : tally_.dropped) += profile.count();
  }
}

void Agent::complain(const std::string& complaint) {
  if (std::exchange(last_complaint_, complaint) != complaint && !complaint.empty())
    notify_(complaint);
}

bool Agent::deliver(Profile& profile) {
  finish_(profile);
  const std::string request = write_otlp(profile);
  std::random_device chance;
  for (double back_off = 0.5;; back_off = std::min(2 * back_off, kLongestBackOffSeconds)) {
    std::unique_lock lock(mutex_);
    const bool is_closing = deadline_.has_value();
    const double timeout =
        is_closing ? std::max(1.0, Seconds(*deadline_ - Clock::now()).count()) : kTimeoutSeconds;
    lock.unlock();
    const Delivery delivery = collector_.send(request, timeout);
    if (delivery.fate == Delivery::Fate::kRefused) {
      complain("the collector refuses profiles: " + delivery.complaint);
      return false;
    }
    if (delivery.fate == Delivery::Fate::kAccepted) {
      const bool is_whole = delivery.rejected == 0 && delivery.complaint.empty();
      complain(is_whole ? ""
                        : fmt::format("the collector rejected {} of a request's profiles: {}",
                                      delivery.rejected, delivery.complaint));
      return true;
    }
    if (back_off < 1)
      complain("the collector is not taking profiles, which will be sent again: " +
               delivery.complaint);
    const double jittered = back_off * std::uniform_real_distribution(0.8, 1.2)(chance);
    const auto next = Clock::now() + Seconds(std::clamp(delivery.wait_seconds.value_or(jittered),
                                                        0.1, kLongestWaitSeconds));
    lock.lock();
    // Closing is worth one more try at once, unless the collector has asked us to wait.
    if (!is_closing && change_.wait_until(lock, next, [&] { return deadline_.has_value(); }) &&
        !delivery.wait_seconds) {
      back_off = 0.5;
      continue;
    }
    if (deadline_ && next > *deadline_) return false;
    lock.unlock();
    std::this_thread::sleep_until(next);
  }
}

}  // namespace skep::profile
