// Usage: skep-bench-target SECONDS DEPTH. Does equal rounds of work, and says how much they were
// held up, how much CPU time it took, and when it ended.

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace {

volatile unsigned sink;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Each batch has its own median, so that a drift in the machine's speed is no delay. Other work
// on the machine only adds delay, so the lower quartile of the batches is taken.
[[gnu::noinline]] double measure_delay(double seconds) {
  constexpr std::size_t kRounds = 2000;
  std::vector<double> times(kRounds);
  std::vector<double> delays;
  for (const double end = now() + seconds; now() < end;) {
    double last = now();
    for (double& time : times) {
      unsigned value = sink | 1;
      for (int i = 0; i < 40'000; ++i) value = (value ^ value >> 15) * 2654435761U;
      sink = value;
      time = now() - last;
      last += time;
    }
    std::ranges::sort(times);
    delays.push_back(
        std::accumulate(times.begin(), times.end(), 0.0) / kRounds / times[kRounds / 2] - 1);
  }
  std::ranges::sort(delays);
  return delays[delays.size() / 4];
}

[[gnu::noinline]] double descend(int depth, double seconds) {
  const double delay = depth > 1 ? descend(depth - 1, seconds) : measure_delay(seconds);
  sink = 0;
  return delay;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const double delay = descend(std::stoi(argv[2]), std::stod(argv[1]));
  std::cout << std::setprecision(12) << "delay " << delay << " cpu "
            << static_cast<double>(std::clock()) / CLOCKS_PER_SEC << " end " << now() << '\n';
}
