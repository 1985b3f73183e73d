#!/usr/bin/env python3
"""Measure how fast a page of a million samples opens in Chromium, and answers keys.

The profile is made up, to be like a large server's: 32 threads, 20,000 functions, and 100,000
different stacks of about 30 frames, of which a few are common and most are rare.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from toolchains import SKEP

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/cli"))
from browser import Browser  # noqa: E402
from recording import Sample, recording, thread  # noqa: E402

SAMPLES, STACKS, FUNCTIONS, THREADS, SECONDS, RUNS = 1_000_000, 100_000, 20_000, 32, 600, 5
PAINTED = (
    "new Promise((go) => requestAnimationFrame(() => setTimeout(() => go(performance.now()))))"
)
KEYS = {
    "move": ["ArrowDown"] * 4,
    "zoom": ["Enter", "Backspace"],
    "hide": ["h"],
    "focus": ["ArrowDown", "ArrowDown", "f", "0"],
    "invert": ["i", "i"],
    "range": ["+", "]", "0"],
    "thread": ["g", "G"],
    "search": ["/", *"ule7", "Enter", "Escape"],
    "table": ["t", "ArrowDown", "s", "s", "s"],
}


def make_samples() -> Iterator[Sample]:
    chance = random.Random(1)

    def frame() -> str:
        number = int(FUNCTIONS ** chance.random())
        place = f"m{number % 97}.cc:{number + chance.randrange(4)}"
        return f"server::module{number % 97}::Class{number % 500}::method{number}@{place}"

    # Each stack leaves an earlier one near its end.
    stacks = [["main", *(frame() for _ in range(18))]]
    while len(stacks) < STACKS:
        earlier = chance.choice(stacks)
        kept = earlier[: max(1, len(earlier) - chance.randrange(9))]
        stacks.append(kept + [frame() for _ in range(chance.randrange(1, 10))])
    weights = itertools.accumulate((rank + 1) ** -0.7 for rank in range(STACKS))
    chosen = chance.choices(
        [";".join(each) for each in stacks], cum_weights=list(weights), k=SAMPLES
    )
    threads = [thread(f"worker-{number}", 10 + number) for number in range(THREADS)]
    for number, stack in enumerate(chosen):
        yield Sample(stack, (1, 10**7), number * SECONDS / SAMPLES, chance.choice(threads))


def measure(browser: Browser, page: Path) -> dict[str, tuple[float, float]]:
    """The milliseconds until the next frame is painted, and those of the page's thread on the CPU.
    A kind of key has those of its slowest."""

    def busy() -> float:
        metrics = browser.call("Performance.getMetrics")["metrics"]
        return next(
            1e3 * float(each["value"]) for each in metrics if each["name"] == "TaskDuration"
        )

    browser.open(page)
    times = {"open": (float(browser.evaluate(PAINTED)), busy())}
    for name, keys in KEYS.items():
        waits, works = [], []
        for key in keys:
            was_busy, start = busy(), browser.evaluate("performance.now()")
            browser.press(key)
            waits.append(browser.evaluate(PAINTED) - start)
            works.append(busy() - was_busy)
        times[name] = max(waits), max(works)
    return times


def tabulate(browser: Browser, page: Path) -> None:
    browser.call("Performance.enable", timeDomain="threadTicks")
    runs = [measure(browser, page) for _ in range(RUNS)]
    print(f"| ms | {' | '.join(runs[0])} |\n|---|{'--:|' * len(runs[0])}")
    for i, kind in enumerate(["until painted", "on the CPU"]):
        cells = [f"{median(run[name][i] for run in runs):.0f}" for name in runs[0]]
        print(f"| {kind} | {' | '.join(cells)} |")


def main(folder: Path) -> None:
    profile, page = folder / "large.pprof", folder / "large.html"
    profile.write_bytes(recording("samples/count cpu/nanoseconds", make_samples(), SECONDS))
    start = time.monotonic()
    subprocess.run([SKEP, "report", profile, "-o", page], check=True)
    print(f"Written in {time.monotonic() - start:.1f} s, as {page.stat().st_size / 1e6:.1f} MB.\n")
    browser = Browser(folder / "browser")
    tabulate(browser, page)
    browser.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
