#!/usr/bin/env python3
"""What `skep exec` adds to a map lookup, and to a build that makes no bpf(2) call."""

import subprocess
import tempfile
import time
from pathlib import Path

from toolchains import SKEP

LOOKUPS = Path(SKEP).parent / "skep-bench-lookups"
SOURCES = sorted((Path(__file__).resolve().parents[1] / "tests/targets").glob("*.c"))
WAYS: dict[str, list[str]] = {
    "without skep": [],
    "by notification": [str(SKEP), "exec", "--"],
    "by ptrace": [str(SKEP), "exec", "--transport", "ptrace", "--"],
}


def time_build(prefix: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run([*prefix, "gcc", "-O2", "-w", "-c", *SOURCES], cwd=folder, check=True)
    return time.perf_counter() - start


def main() -> None:
    lookups = {
        way: subprocess.run([*prefix, LOOKUPS], capture_output=True, text=True).stdout
        for way, prefix in WAYS.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        rounds = [
            {way: time_build(prefix, folder) for way, prefix in WAYS.items()} for _ in range(9)
        ]
    builds = {way: min(each[way] for each in rounds) for way in WAYS}
    print("| | a lookup, µs | ratio | a build, ms | ratio |\n|---|--:|--:|--:|--:|")
    for way in WAYS:
        # The kernel may refuse this user.
        lookup, peer = (float(lookups[each] or "nan") for each in [way, "without skep"])
        build = f"{builds[way] * 1000:.0f} | {builds[way] / builds['without skep']:.2f}"
        print(f"| {way} | {lookup / 1000:.2f} | {lookup / peer:.1f} | {build} |")


if __name__ == "__main__":
    main()
