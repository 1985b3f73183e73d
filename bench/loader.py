#!/usr/bin/env python3
"""Time linking, CO-RE and loading beside bpftool and libbpf, and measure a long capture's memory.

Each time is the least of several runs of the whole command, start-up included. CPU time is shown
too, since other work on the machine disturbs it far less.
"""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TOOLS = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep")) / "corpus/tools"
BPFTOOL = "/usr/sbin/bpftool"
KERNEL_TYPES = Path("/sys/kernel/btf/vmlinux")
FUNCTIONS_IN_AN_OBJECT = 500
LOADED_TOOLS = ["bashreadline", "opensnoop", "runqlat", "execsnoop", "tcplife"]

Command = Sequence[str | Path]


class Times(NamedTuple):
    elapsed_ms: float
    cpu_ms: float


def least(command: Command, runs: int) -> Times:
    def now() -> Times:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Times(time.perf_counter() * 1000, (used.ru_utime + used.ru_stime) * 1000)

    def once() -> Times:
        start = now()
        subprocess.run(command, check=True, capture_output=True)
        return Times(*(after - before for after, before in zip(now(), start)))

    every = [once() for _ in range(runs)]
    return Times(min(each.elapsed_ms for each in every), min(each.cpu_ms for each in every))


def compile_chain(number: int) -> str:
    """Global functions that share a struct; each calls one in the object before."""
    lines = ["struct state { long a, b; struct state *next; };"]
    for index in range(FUNCTIONS_IN_AN_OBJECT):
        callee = f"f{number - 1}_{index}"
        lines.append(f"long {callee}(struct state *s);" if number else "")
        call = f"{callee}(s)" if number else "0"
        lines.append(f"long f{number}_{index}(struct state *s) {{ return {call} + {index}; }}")
    Path(f"{number}.c").write_text("\n".join(lines))
    subprocess.run(["clang-19", "-O2", "-g", "-target", "bpf", "-c", f"{number}.c"], check=True)
    return f"{number}.o"


def time_linking() -> None:
    objects = [compile_chain(number) for number in range(40)]
    print("| functions | skep, ms | bpftool, ms | ratio | skep, CPU ms | bpftool, CPU ms | ratio |")
    print("|--:" * 7 + "|")
    for count in (5, 10, 20, 40):
        ours = least([BUILD / "skep", "link", *objects[:count], "-o", "out.o"], 25)
        peer = least([BPFTOOL, "gen", "object", "out.o", *objects[:count]], 3)
        cells = (
            f"{mine:.1f} | {other:,.0f} | {other / mine:.0f}" for mine, other in zip(ours, peer)
        )
        print(f"| {count * FUNCTIONS_IN_AN_OBJECT:,} | {' | '.join(cells)} |")


def time_relocation() -> None:
    if not TOOLS.is_dir() or not KERNEL_TYPES.exists():
        print("\nCO-RE is left out: it needs the corpus, and a kernel with BTF.")
        return
    types = Path("vmlinux.btf")
    types.write_bytes(KERNEL_TYPES.read_bytes())
    ours = peer = 0.0
    tools = sorted(TOOLS.glob("*.o"))
    for path in tools:
        ours += least([BUILD / "skep-relocate", types, path], 5).cpu_ms
        peer += least([BPFTOOL, "gen", "min_core_btf", types, "out.btf", path], 5).cpu_ms
    print(f"\nOpening and relocating {len(tools)} tools, a process each, in CPU time:")
    print(f"skep {ours:.0f} ms, bpftool {peer:.0f} ms, ratio {peer / ours:.1f}")


def time_loading() -> None:
    if os.geteuid() != 0:
        print("\nLoading is left out: it needs root.")
        return
    objects = [BUILD / "examples/firewall.o"]
    objects += [TOOLS / f"{name}.o" for name in LOADED_TOOLS if TOOLS.is_dir()]
    print(flush=True)
    subprocess.run([BUILD / "skep-bench-load", *objects], check=True)


def measure_capture() -> None:
    subprocess.run([ROOT / "examples/make_traffic.py", "in.pcap", "1000000"], check=True)
    run: Command = [BUILD / "skep", "run", BUILD / "examples/firewall.o", "--pcap", "in.pcap"]
    timed: Command = ["/usr/bin/time", "-f", "%e %M", *run, "--out", "out.pcap", "--json"]
    seconds, kilobytes = subprocess.run(timed, check=True, capture_output=True).stderr.split()
    megabytes = Path("in.pcap").stat().st_size / 1e6
    print(f"\nA million packets ({megabytes:.0f} MB) read, run and written:")
    print(f"{float(seconds)} s, with a peak of {int(kilobytes) / 1024:.1f} MB of memory")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        time_linking()
        time_relocation()
        time_loading()
        measure_capture()
