#!/usr/bin/env python3
"""How long `skep test` takes for 1,000 cases on one object, from its start to its exit."""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from toolchains import SKEP

CASES = 1000

# By example: a case, in which {0} is its number.
BODIES = {
    "firewall": "packet ipv4 ttl=64 / udp dport={0}\nexpect return XDP_PASS",
    "opens": 'current = {{"pid": {0}, "real_parent": {{"tgid": 7}}}}\n'
    'syscall openat "/tmp/{0}" returns 3\n'
    'expect event events = {{"pid": {0}, "parent": 7, "path": "/tmp/{0}"}}',
    "guard": "map protected_files[{0}] = 0\n"
    'arg file = {{"f_path": "/tmp/{0}", "f_inode": {{"i_ino": {0}}}, "f_mode": 2}}\n'
    "expect return -EPERM",
    "tracker": "packet ipv4 / udp dport={0}\nrun 2\nadvance 31s\n"
    'expect event endings = {{"packets": 2}}',
}


def time_file(path: Path) -> float:
    start = time.perf_counter()
    subprocess.run([SKEP, "test", str(path)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    print(f"{CASES} cases on one object, the median of 5 runs")
    with tempfile.TemporaryDirectory() as folder:
        for name, body in BODIES.items():
            shutil.copy(Path(SKEP).parent / f"examples/{name}.o", folder)
            cases = (f"test {n}\n{body.format(n)}\n" for n in range(100, 100 + CASES))
            path = Path(folder) / f"{name}.skep"
            path.write_text(f"object {name}.o\n{''.join(cases)}")
            print(f"{name:<10}{statistics.median(time_file(path) for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
