#!/usr/bin/env python3
"""Run cilium/ebpf 0.22's tests under `skep exec`, and fail if one that passed no longer does.

FOLDER is its source, with the objects in testdata compiled, and with `go test -c -o t.test` done in
each package. Only the tests that an unprivileged user cannot otherwise pass are counted.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernel_scores import AS_NOBODY, SKEP, skip

PASSING = Path(__file__).with_name("cilium.passing")
PACKAGES = [".", "btf", "features", "perf", "ringbuf", "pin", "link"]
PATIENCE_SECONDS = 60


def run(folder: Path, package: str, prefix: list[str], flags: list[str]) -> str:
    line = [*(AS_NOBODY if os.geteuid() == 0 else []), *prefix, "./t.test", *flags]
    try:
        return subprocess.run(
            line,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            cwd=folder / package,
            timeout=2 * PATIENCE_SECONDS,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired:
        return "it did not end\n"


def run_test(folder: Path, test: str, prefix: list[str]) -> str | None:
    """Returns its output, unless it passed. Each has a process, since a hang ends the program."""
    package, name = test.split()
    flags = ["-test.v", f"-test.run=^{name}$", f"-test.timeout={PATIENCE_SECONDS}s"]
    output = run(folder, package, prefix, flags)
    return None if f"\n--- PASS: {name} " in output else output


def list_privileged_tests(folder: Path) -> list[str]:
    tests = [
        f"{package} {name}"
        for package in PACKAGES
        for name in re.findall(r"^Test\w+$", run(folder, package, [], ["-test.list=."]), re.M)
    ]
    return [test for test in tests if run_test(folder, test, []) is not None]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", action="store_true", help="try all, and add the new passes")
    parser.add_argument("--verbose", action="store_true", help="show the output of each failure")
    arguments = parser.parse_args()
    folder = arguments.folder
    for package in PACKAGES:
        if not (folder / package / "t.test").exists():
            return skip(f"there is no {folder / package / 't.test'}; build it with go test -c")
    expected = set(PASSING.read_text().splitlines())
    tests = list_privileged_tests(folder) if arguments.record else sorted(expected)
    under_skep = [str(SKEP), "exec", "--kernel", "6.12", "--"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outputs = dict(zip(tests, pool.map(lambda test: run_test(folder, test, under_skep), tests)))
    passed = {test for test, output in outputs.items() if output is None}
    for test, output in outputs.items():
        if output is not None:
            print(f"{'no longer passes' if test in expected else 'does not pass'}: {test}")
            print(output if arguments.verbose else "", end="")
    print(f"{len(passed)} of {len(tests)} pass, of which {len(passed - expected)} are new")
    if arguments.record:
        PASSING.write_text("".join(f"{test}\n" for test in sorted(passed | expected)))
    return 1 if expected.intersection(tests) - passed else 0


if __name__ == "__main__":
    sys.exit(main())
