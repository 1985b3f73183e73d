#!/usr/bin/env python3
"""Measure what each event costs a program that does little else, as CPU time: the best of five.

Arguments choose among the events. `alloc` puts uprobes in the program.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from toolchains import SKEP

TARGET = str(Path(SKEP).parent / "tests/events")
WORK = {
    "off-cpu": ("pingpong", 100_000, 4, "switch"),
    "off-cpu -p": ("pingpong", 100_000, 4, "switch"),
    "context-switches": ("pingpong", 100_000, 4, "switch"),
    "page-faults": ("faults", 3000, 80, "fault"),
    "alloc": ("mallocs", 100_000, 2, "malloc and free"),
}


def cpu_seconds(command: list[str]) -> float:
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return float(done.stdout.split()[0])


def cpu_seconds_under(profiler: list[str], command: list[str]) -> float:
    if profiler[-1] != "-p":
        return cpu_seconds([*profiler, "--", *command])
    with subprocess.Popen(["env", "STOPS=1", *command], stdout=subprocess.PIPE) as target:
        os.waitpid(target.pid, os.WUNTRACED)
        with subprocess.Popen([*profiler, str(target.pid)], stderr=subprocess.PIPE) as skep:
            assert skep.stderr and b"Ctrl-C" in skep.stderr.readline()
            target.send_signal(signal.SIGCONT)
            skep.communicate()
        return float(target.communicate()[0].split()[0])


def main(output: str, events: list[str]) -> None:
    print("| event | for each | alone | profiled | ratio |\n|---|---|--:|--:|--:|")
    for event in events:
        mode, rounds, in_each, noun = WORK[event]
        # Across CPUs a switch costs several times as much, which would hide the profiler's part.
        plain = ["taskset", "1", TARGET, mode, str(rounds)]
        profiler = [SKEP, "profile", "--engine", "kernel", "-o", output, "-e", *event.split()]
        runs = [(cpu_seconds(plain), cpu_seconds_under(profiler, plain)) for _ in range(5)]
        before, after = (min(times) * 1e6 / rounds / in_each for times in zip(*runs))
        print(f"| {event} | {noun} | {before:.2f} µs | {after:.2f} µs | {after / before:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(f"{scratch}/out.pprof", sys.argv[1:] or list(WORK))
