#!/usr/bin/env python3
"""Run Linux 6.12's test_verifier under `skep exec`, and fail if a test that passed no longer does.

FOLDER holds the program, built from the kernel's tools/testing/selftests/bpf.
"""

import argparse
import re
import sys
from pathlib import Path

from kernel_scores import run_under_skep, skip

PASSING = Path(__file__).with_name("test_verifier.passing")

# Names repeat, so a test is known by its number too. The "/u" ones drop their privileges.
RESULT = re.compile(r"^#(\d+)/p (.*?) (?:\d+ cases )?OK(?: \(NOTE: .*\))?$", re.MULTILINE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", action="store_true", help="add the new passes to the list")
    arguments = parser.parse_args()
    program = arguments.folder.resolve() / "test_verifier"
    if not program.exists():
        return skip(f"there is no {program}; build it from Linux 6.12's selftests")
    output = run_under_skep("6.12", [str(program)])
    passed = {f"{number} {name}" for number, name in RESULT.findall(output)}
    expected = set(PASSING.read_text().splitlines())
    for test in sorted(expected - passed):
        print(f"no longer passes: {test}")
    print(f"{len(passed)} pass, of which {len(passed - expected)} are new")
    if arguments.record:
        tests = sorted(passed | expected, key=lambda test: int(test.split()[0]))
        PASSING.write_text("".join(f"{test}\n" for test in tests))
    return 1 if expected - passed else 0


if __name__ == "__main__":
    sys.exit(main())
