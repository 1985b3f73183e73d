#!/usr/bin/env python3
"""What `skep exec` adds to a map lookup, and to builds that make no bpf(2) call."""

import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from toolchains import SKEP

LOOKUPS = Path(SKEP).parent / "skep-bench-lookups"
ROOT = Path(__file__).resolve().parents[1]
BUILDS = {
    "C": ["gcc", *map(str, sorted(ROOT.glob("tests/targets/*.c")))],
    "C++": ["g++", "-std=c++20", f"-I{ROOT}/src", *map(str, sorted(ROOT.glob("src/isa/*.cpp")))],
}
WAYS: dict[str, list[str]] = {
    "without skep": [],
    "by notification": [str(SKEP), "exec", "--"],
    "by ptrace": [str(SKEP), "exec", "--transport", "ptrace", "--"],
}


def time_build(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run([*command, "-O2", "-w", "-c"], cwd=folder, check=True)
    return time.perf_counter() - start


def main() -> None:
    lookups = {
        way: subprocess.run([*prefix, LOOKUPS], capture_output=True, text=True).stdout
        for way, prefix in WAYS.items()
    }
    builds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for name, rounds in [("C", 15), ("C++", 3)]:
            for way in list(WAYS) * rounds:
                builds[name, way].append(time_build([*WAYS[way], *BUILDS[name]], folder))
    print("| | a lookup, µs | ratio | C, ms | ratio | C++, ms | ratio |\n|---|" + "--:|" * 6)
    for way in WAYS:
        # The kernel may refuse this user.
        lookup, peer = (float(lookups[each] or "nan") for each in [way, "without skep"])
        cells = [way, f"{lookup / 1000:.2f}", f"{lookup / peer:.1f}"]
        for name in BUILDS:
            best, peer = (min(builds[name, each]) for each in [way, "without skep"])
            cells += [f"{best * 1000:.0f}", f"{best / peer:.2f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
