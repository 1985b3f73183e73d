// Usage: skep-bench-target SECONDS DEPTH. Watches the clock, and says for what share of the time it
// was held up, how much CPU time it took, and when it ended.

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

namespace {

volatile unsigned sink;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Each period has one sample, so its longest stall is at least what that sample cost.
[[gnu::noinline]] double measure_delay(double seconds) {
  constexpr double kPeriod = 1.0 / 99;
  std::vector<double> stalls(static_cast<std::size_t>(seconds / kPeriod));
  double last = now();
  for (double& longest : stalls) {
    for (const double end = last + kPeriod; last < end;) {
      const double before = std::exchange(last, now());
      longest = std::max(longest, last - before);
    }
  }
  std::ranges::sort(stalls);
  return stalls[stalls.size() / 2] / kPeriod;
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
