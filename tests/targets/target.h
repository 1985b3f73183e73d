// What the profiler's test programs share. Each spins in functions whose callers are known.
#pragma once

#include <time.h>

#define FRAME __attribute__((noipa))

static volatile unsigned sink;  // Written after each call, so that none becomes a jump.

static inline __attribute__((always_inline)) void spin(long milliseconds) {
  const clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
  while (clock() < end) {
    for (int i = 0; i < 200000; ++i) sink = sink * 3 + 1;
  }
}
