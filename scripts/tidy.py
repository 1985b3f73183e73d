#!/usr/bin/env python3
"""Run clang-tidy on every C++ and BPF C file, but not again on one that has passed as it is.

A file is known by its flags and by the contents of all that it includes, which the
build has recorded. So build everything first.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep")) / "tidy"
TIDY = ["clang-tidy-19", "--quiet"]
BPF_FLAGS = ["--", "-O2", "-target", "bpf", "-I/usr/include/x86_64-linux-gnu"]
# BPF C gets its packet pointers as integers, and names parameters that it need not use.
BPF_CHECKS = (
    "--checks=-performance-no-int-to-ptr,-misc-unused-parameters,-bugprone-casting-through-void"
)


@dataclass
class Job:
    source: Path
    arguments: list[str]
    flags: str
    inputs: list[Path]


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def read_inputs() -> dict[Path, list[Path]]:
    """By source file, which is the first input of its object."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    blocks = (block.splitlines()[1:] for block in listing.split("\n\n"))
    inputs = ([BUILD / line.strip() for line in lines] for lines in blocks if lines)
    return {paths[0]: paths for paths in inputs}


def list_jobs() -> list[Job]:
    inputs = read_inputs()
    jobs = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        arguments = ["-p", str(BUILD), "--extra-arg=-Wno-everything", str(source)]
        jobs.append(Job(source, arguments, entry["command"], inputs[source]))
    for source, included in inputs.items():
        if source.name.endswith(".bpf.c"):
            jobs.append(Job(source, [BPF_CHECKS, str(source), *BPF_FLAGS], BPF_CHECKS, included))
    return sorted(jobs, key=lambda job: -len(job.inputs))


def check(job: Job, version: bytes) -> bool:
    key = hashlib.sha256(version + job.flags.replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *job.inputs]:
        key.update(digest(path))
    stamp = PASSED / key.hexdigest()
    if stamp.exists():
        return True
    done = subprocess.run([*TIDY, *job.arguments], capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([*TIDY, "--version"]).splitlines()[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda job: check(job, version), list_jobs()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
