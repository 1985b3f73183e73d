#!/usr/bin/env python3
"""Time the JIT beside the kernel on three of the corpus's programs, and with one and two threads.

Each figure is the least of several runs.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/corpus"))

from compare_loads import CORPUS  # noqa: E402
from compare_runs import SKEP, list_packet_scenarios, make_capture, make_packet  # noqa: E402

PROGRAMS = ["xdpfilt_alw_all", "test_pkt_access", "test_l4lb"]


def time_runs(*arguments: str) -> float:
    command = [SKEP, "run", *arguments, "--json"]
    return min(float(json.loads(subprocess.check_output(command))["ns_per_run"]) for _ in range(7))


def compare_with_kernel() -> None:
    chance = random.Random(1)
    Path("traffic.pcap").write_bytes(make_capture([make_packet(chance) for _ in range(200)]))
    Path("empty.c").write_text('__attribute__((section("xdp"))) int empty() { return 1; }')
    subprocess.check_call(["clang-19", "-O2", "-target", "bpf", "-c", "empty.c"])
    repeat = ["--repeat", "5000"]
    loop = time_runs("empty.o", "--pcap", "traffic.pcap", *repeat, "--engine", "kernel")
    print("| ns a run | kernel | JIT, unchecked | JIT |\n|---|--:|--:|--:|")
    for name, arguments, maps in list_packet_scenarios():
        if name not in PROGRAMS:
            continue
        Path("maps.json").write_text(json.dumps(maps))
        arguments = [*arguments, *repeat, "--maps", "maps.json"]
        kernel = time_runs(*arguments, "--engine", "kernel") - loop
        unchecked, checked = time_runs(*arguments, "--unchecked"), time_runs(*arguments)
        print(f"| {name} | {kernel:.1f} | {unchecked:.1f} | {checked:.1f} |", flush=True)


def compare_threads() -> None:
    print("\n| million packets a second | one thread | two | ratio |\n|---|--:|--:|--:|")
    for name in ("filter", "unwind", "httpscan"):
        packet = (ROOT / f"bench/workloads/{name}.bin").read_bytes()
        flows = [packet[:34] + port.to_bytes(2, "big") + packet[36:] for port in range(1000)]
        Path("flows.pcap").write_bytes(make_capture(flows * 500))
        command = [SKEP, "run", f"{ROOT}/build/bench/{name}.o", "--pcap", "flows.pcap"]
        least = [float("inf")] * 2
        for turn in range(14):
            start = time.perf_counter()
            subprocess.check_output([*command, f"--threads={turn % 2 + 1}"])
            least[turn % 2] = min(least[turn % 2], time.perf_counter() - start)
        one, two = (0.5 / seconds for seconds in least)
        print(f"| {name} | {one:.2f} | {two:.2f} | {two / one:.2f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if CORPUS.is_dir():
            compare_with_kernel()
        else:
            print("The kernel is left out: it needs the corpus.")
        compare_threads()


if __name__ == "__main__":
    main()
