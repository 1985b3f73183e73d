#!/usr/bin/env python3
"""Run Linux 6.12's map tests under `skep exec`, and fail if one that passed no longer does.

FOLDER holds test_lru_map, test_lpm_map and test_maps with its objects, built from the kernel's
tools/testing/selftests/bpf. test_maps stops at its first failure, so it is built without
test_map_stress and with TASKS 4. It opens a raw socket, and so runs in a network namespace of its
own.
"""

import argparse
import re
import sys
from pathlib import Path

from kernel_scores import run_under_skep, skip

PASSING = Path(__file__).with_name("map_tests.passing")
RESULT = re.compile(r"^(test_.*?): ?(?:Pass|PASS|OK)\b", re.MULTILINE)
SCRIPTS = {
    "test_lru_map": "./test_lru_map",
    "test_lpm_map": "./test_lpm_map",
    "test_maps": "unshare -n sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && ./test_maps'",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", action="store_true", help="add the new passes to the list")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    for name in SCRIPTS:
        if not (folder / name).exists():
            return skip(f"there is no {folder / name}; build it from Linux 6.12's selftests")
    passed = set()
    for script in SCRIPTS.values():
        command = ["env", f"--chdir={folder}", "sh", "-c", script]
        passed.update(RESULT.findall(run_under_skep("6.12", command)))
    expected = set(PASSING.read_text().splitlines())
    for test in sorted(expected - passed):
        print(f"no longer passes: {test}")
    print(f"{len(passed)} pass, of which {len(passed - expected)} are new")
    if arguments.record:
        PASSING.write_text("".join(f"{test}\n" for test in sorted(passed | expected)))
    return 1 if expected - passed else 0


if __name__ == "__main__":
    sys.exit(main())
