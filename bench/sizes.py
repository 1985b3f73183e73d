#!/usr/bin/env python3
"""Measure time and memory on inputs of a usual size, and on ten times as much."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIREWALL = str(ROOT / "build/examples/firewall.o")


def compile_c(source: str) -> str:
    Path("a.c").write_text(source)
    subprocess.check_call(["clang-19", "-O1", "-g", "-target", "bpf", "-c", "a.c"])
    return "a.o"


def run_long_program(count: int) -> list[str]:
    steps = "".join(f"sum = sum * 33 + {step};\n" for step in range(count // 4))
    entry = '__attribute__((section("xdp"))) int entry(void)'
    return ["run", compile_c(f"volatile long sum; {entry} {{ {steps} return 0; }}")]


def inspect_types(count: int) -> list[str]:
    types = "".join(f"struct s{n} {{ int a; long b[{n % 9 + 1}]; }} v{n};\n" for n in range(count))
    return ["inspect", compile_c(types), "--types"]


def fill_map(count: int) -> list[str]:
    entries = [{"key": {"port": port}, "value": {"packets": 1}} for port in range(count)]
    Path("maps.json").write_text(json.dumps({"services": entries}))
    return ["run", FIREWALL, "--maps=maps.json", f"--max-entries=services={count}", "--json"]


def run_capture(count: int) -> list[str]:
    subprocess.check_call([ROOT / "examples/make_traffic.py", "in.pcap", str(count)])
    return ["run", FIREWALL, "--pcap=in.pcap", "--out=out.pcap"]


def run_cases(count: int) -> list[str]:
    cases = (f"test {n}\npacket ipv4 / udp dport={n}\nexpect return 2\n" for n in range(count))
    Path("a.skep").write_text("".join(cases))
    return ["test", "a.skep", "--object", FIREWALL]


INPUTS: list[tuple[str, int, Callable[[int], list[str]]]] = [
    ("instructions, verified and run", 4_000, run_long_program),
    ("types and globals, inspected", 2_000, inspect_types),
    ("map entries, in and out as JSON", 20_000, fill_map),
    ("packets, rewritten", 50_000, run_capture),
    ("test cases", 100, run_cases),
]


def measure(arguments: list[str]) -> tuple[float, int]:
    start = time.perf_counter()
    command = ["/usr/bin/time", "-f", "%M", "-o", "peak", str(ROOT / "build/skep"), *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start, int(Path("peak").read_text()) // 1024


def main() -> None:
    print("| usual input | ms | MB | ten times: ms | MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, count, prepare in INPUTS:
            row = f"| {count:,} {name} |"
            for size in (count, 10 * count):
                arguments = prepare(size)
                seconds, megabytes = min(measure(arguments) for _ in range(3))
                row += f" {seconds * 1000:.0f} | {megabytes} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
