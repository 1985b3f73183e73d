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


def measure(browser: Browser, page: Path) -> dict[str, float]:
    """In milliseconds until the next frame is painted, and of each kind of key the slowest."""
    browser.open(page)
    times = {"open": float(browser.evaluate(PAINTED))}
    for name, keys in KEYS.items():
        for key in keys:
            start = browser.evaluate("performance.now()")
            browser.press(key)
            times[name] = max(times.get(name, 0), browser.evaluate(PAINTED) - start)
    return times


def main(folder: Path) -> None:
    profile, page = folder / "large.pprof", folder / "large.html"
    profile.write_bytes(recording("samples/count cpu/nanoseconds", make_samples(), SECONDS))
    start = time.monotonic()
    subprocess.run([SKEP, "report", profile, "-o", page], check=True)
    print(f"Written in {time.monotonic() - start:.1f} s, as {page.stat().st_size / 1e6:.1f} MB.\n")
    browser = Browser(folder / "browser")
    runs = [measure(browser, page) for _ in range(RUNS)]
    browser.close()
    print(f"| {' | '.join(runs[0])} |\n|{'--:|' * len(runs[0])}")
    print(f"| {' | '.join(f'{median(run[name] for run in runs):.0f} ms' for name in runs[0])} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
