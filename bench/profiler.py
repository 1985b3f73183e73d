#!/usr/bin/env python3
"""Measure what profiling costs at 99 Hz, beside `perf record --call-graph dwarf`.

The overhead is the target's longest stall in each period, as the median share of that period.
That sees a tenth of a percent on a machine whose speed drifts by more. The row without a
profiler shows the machine's own stalls, which hide any shorter ones.
"""

import os
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
SECONDS = 3
RUNS = 5
SKEP = [str(BUILD / "skep"), "profile", "-F", "99"]
PROFILERS: dict[str, list[str]] = {
    "none": [],
    "skep, kernel": [*SKEP, "--engine", "kernel", "-o", "out.pprof", "--"],
    "skep, jit": [*SKEP, "--engine", "jit", "-o", "out.pprof", "--"],
    "skep, kernel, flame graph": [*SKEP, "--engine", "kernel", "-o", "out.html", "--"],
    "perf": [
        "perf",
        "record",
        "-e",
        "cpu-clock",
        "-F",
        "99",
        "--call-graph",
        "dwarf",
        "-o",
        "out.perf",
        "--",
    ],
}


@dataclass
class Run:
    delay: float
    own_cpu_seconds: float
    peak_mb: float
    bytes_a_sample: float
    seconds_after_end: float


def measure(profiler: list[str], seconds: int, depth: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [*profiler, str(BUILD / "skep-bench-target"), str(seconds), str(depth)]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=folder, stdout=pipe, stderr=subprocess.STDOUT, text=True
        ) as child:
            assert child.stdout
            text = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        found = re.search(r"delay (\S+) cpu (\S+) end (\S+)", text)
        if status != 0 or not found:
            raise SystemExit(text)
        delay, cpu, end = map(float, found.groups())
        samples = re.search(r"(\d+) samples", text)
        stored = sum(each.stat().st_size for each in Path(folder).iterdir())
        own_cpu = usage.ru_utime + usage.ru_stime - cpu
        return Run(
            delay,
            own_cpu,
            usage.ru_maxrss / 1024,
            stored / int(samples[1]) if samples else 0,
            time.monotonic() - end,
        )


def take_medians(runs: list[Run]) -> Run:
    return Run(*(statistics.median(vars(run)[field] for run in runs) for field in vars(runs[0])))


def show(name: str, run: Run) -> None:
    costs = f"{100 * run.delay:.2f}% | {run.own_cpu_seconds:.2f} s | {run.peak_mb:.0f} MB"
    print(f"| {name} | {costs} | {run.bytes_a_sample:.1f} | {run.seconds_after_end:.2f} s |")


def compare(depth: int) -> None:
    runs: dict[str, list[Run]] = {name: [] for name in PROFILERS}
    for _ in range(RUNS):
        for name, profiler in PROFILERS.items():
            runs[name].append(measure(profiler, SECONDS, depth))
    middle = {name: take_medians(each) for name, each in runs.items()}
    print(f"| {depth} frames | overhead | own CPU | peak memory | bytes a sample | file after |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, run in middle.items():
        show(name, run)
    for name in PROFILERS:
        if name.startswith("skep"):
            show(f"{name}, ten times as long", measure(PROFILERS[name], 10 * SECONDS, depth))


if __name__ == "__main__":
    compare(depth=30)
