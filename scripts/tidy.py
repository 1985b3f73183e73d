#!/usr/bin/env python3
"""Run clang-tidy on every C++ and C file, but not again on one that has passed as it is.

A file is known by its flags and by the contents of all that it includes, which the
build has recorded. So build everything first.

Nearly all of clang-tidy's time goes to the standard headers, so the files of one folder
are first checked as one. If that fails, as when two private names clash, it is halved.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep")) / "tidy"
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
BPF_FLAGS = ["--", "-O2", "-target", "bpf", "-I/usr/include/x86_64-linux-gnu"]
# BPF C gets its packet pointers as integers, and names parameters that it need not use.
BPF_CHECKS = (
    "--checks=-performance-no-int-to-ptr,-misc-unused-parameters,-bugprone-casting-through-void"
)
PLAIN_C_CHECKS = "--checks=-misc-unused-parameters,-bugprone-casting-through-void"


@dataclass
class Job:
    source: Path
    arguments: tuple[str, ...]
    inputs: list[Path]


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def read_inputs() -> dict[Path, list[Path]]:
    """By source file, which is the first input of its object."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    blocks = (block.splitlines()[1:] for block in listing.split("\n\n"))
    inputs = (
        [Path(os.path.normpath(BUILD / line.strip())) for line in lines]
        for lines in blocks
        if lines
    )
    return {paths[0]: paths for paths in inputs}


def list_jobs() -> list[Job]:
    inputs = read_inputs()
    jobs = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        flags = [f for f in shlex.split(entry["command"]) if f.startswith(("-I", "-D", "-std="))]
        jobs.append(Job(source, ("--", *flags), inputs[source]))
    for source, included in inputs.items():
        if source.name.endswith(".bpf.c"):
            jobs.append(Job(source, (BPF_CHECKS, *BPF_FLAGS), included))
    for source in (ROOT / "tests/targets").glob("*.c"):
        jobs.append(Job(source, (PLAIN_C_CHECKS, "--"), [source, source.with_name("target.h")]))
    return jobs


def stamp(job: Job) -> Path:
    key = hashlib.sha256(version() + " ".join(job.arguments).replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *job.inputs]:
        key.update(digest(path))
    return PASSED / key.hexdigest()


@functools.cache
def version() -> bytes:
    return subprocess.check_output([*TIDY, "--version"]).splitlines()[0]


def group(jobs: list[Job]) -> list[list[Job]]:
    groups: dict[tuple[Path, tuple[str, ...]], list[Job]] = {}
    for job in jobs:
        place = job.source.parent if job.source.suffix == ".cpp" else job.source
        groups.setdefault((place, job.arguments), []).append(job)
    return sorted(groups.values(), key=lambda jobs: -len(jobs))


def count_failures(jobs: list[Job]) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as together:
        together.writelines(f'#include "{job.source}"  // NOLINT\n' for job in jobs)
        together.flush()
        source = together.name if len(jobs) > 1 else str(jobs[0].source)
        done = subprocess.run([*TIDY, source, *jobs[0].arguments], capture_output=True, text=True)
    if done.returncode == 0:
        for job in jobs:
            stamp(job).touch()
        return 0
    if len(jobs) == 1:
        print(done.stdout or done.stderr, flush=True)
        return 1
    half = len(jobs) // 2
    return count_failures(jobs[:half]) + count_failures(jobs[half:])


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    jobs = list_jobs()
    groups = group([job for job in jobs if not stamp(job).exists()])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(count_failures, groups))
    print(f"clang-tidy: {len(jobs) - failures} of {len(jobs)} files pass")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
