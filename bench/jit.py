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


def time_together(*commands: list[str]) -> float:
    start = time.perf_counter()
    for process in [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]:
        if process.wait() != 0:
            sys.exit(f"{process.args!r} failed")
    return time.perf_counter() - start


def write_flows(path: str, packet: bytes, at: int, rounds: int) -> None:
    """Each round has a packet of each of 1,000 flows, which differ in the two bytes at `at`."""
    flows = [packet[:at] + flow.to_bytes(2, "big") + packet[at + 2 :] for flow in range(1000)]
    header = make_capture([])
    Path(path).write_bytes(header + make_capture(flows)[len(header) :] * rounds)


def compare_threads() -> None:
    """Two processes that share nothing show how much this machine's second CPU can give.

    Starting, linking and verifying take the time of a command on an empty capture.
    """
    print(
        "\n| | million packets | start-up, ms | million a second | two threads, times that |",
        end="",
    )
    print(" the same, with start-up | two processes |\n|---|--:|--:|--:|--:|--:|--:|")
    Path("empty.pcap").write_bytes(make_capture([]))
    # The flows differ in a port, or for unwind in an address.
    for name, at, millions in (("filter", 42, 8), ("unwind", 10, 1), ("httpscan", 34, 1)):
        packet = (ROOT / f"bench/workloads/{name}.bin").read_bytes()
        write_flows("flows.pcap", packet, at, 1000 * millions)
        run = [SKEP, "run", f"{ROOT}/build/bench/{name}.o", "--pcap"]
        command = [*run, "flows.pcap"]
        ways = [[[*run, "empty.pcap"]], [command], [[*command, "--threads=2"]], [command, command]]
        turns = [[time_together(*way) for way in ways] for _ in range(9)]
        start, one, threads, processes = (min(times) for times in zip(*turns))
        ratios = [(one - start) / (threads - start), one / threads, 2 * one / processes]
        cells = " | ".join(f"{each:.2f}" for each in [millions / (one - start), *ratios])
        print(f"| {name} | {millions} | {start * 1000:.0f} | {cells} |", flush=True)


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
