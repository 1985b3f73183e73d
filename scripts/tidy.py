#!/usr/bin/env python3
"""Run clang-tidy on every C++ and C file, but not again on one that has passed as it is.

A file is known by its flags and by the contents of all that it includes, which the
build has recorded. So build everything first.

Nearly all of clang-tidy's time goes to the standard headers, so the files of one folder
are checked as the one unit that the build makes of them. In such a unit, one file's private
name can hide what another file means by it, and no compiler warns; clang-query finds those.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep")) / "tidy"
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
FLAGS = ("-I", "-iquote", "-D", "-std=")
BPF_FLAGS = ["--", "-O2", "-target", "bpf", "-I/usr/include/x86_64-linux-gnu"]
BPF_FLAGS += ["-D__x86_64__", f"-iquote{ROOT}/bpf", f"-iquote{ROOT}/bpf/arch/x86"]
# BPF C gets its packet pointers as integers, and names parameters that it need not use.
BPF_CHECKS = (
    "--checks=-performance-no-int-to-ptr,-misc-unused-parameters,-bugprone-casting-through-void"
)
PRIVATE = 'namedDecl(isInAnonymousNamespace()).bind("private")'
QUERY = ["clang-query-19", "-c", f"match declRefExpr(to({PRIVATE}))"]
QUERY += [
    "-c",
    f'match typeLoc(isExpansionInFileMatching("cpp$"), loc(tagType(hasDeclaration({PRIVATE}))))',
]
PLAIN_C_CHECKS = "--checks=-misc-unused-parameters,-bugprone-casting-through-void"


@dataclass
class Job:
    source: Path
    arguments: tuple[str, ...]
    inputs: list[Path]


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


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
        flags = [f for f in shlex.split(entry["command"]) if f.startswith(FLAGS)]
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


def find_borrowed_names(job: Job) -> str:
    command = [*QUERY, str(job.source), *job.arguments]
    matches = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    complaints = set()
    for match in matches.split("Match #"):
        places = re.findall(r'^(\S+\.cpp):(\d+):\d+: note: "(\w+)" binds here', match, re.MULTILINE)
        if len({file for file, _, _ in places}) > 1:
            at = {role: f"{file}:{line}" for file, line, role in places}
            complaints.add(f"{at['root']}: this names what is private to {at['private']}")
    return "\n".join(sorted(complaints))


def find_complaints(job: Job) -> str:
    done = subprocess.run([*TIDY, str(job.source), *job.arguments], capture_output=True, text=True)
    if done.returncode != 0:
        return done.stdout or done.stderr or f"{job.source}: clang-tidy has crashed"
    return find_borrowed_names(job) if job.source.suffix == ".cxx" else ""


def passes(job: Job) -> bool:
    key = stamp(job)
    if not key.exists() and (complaints := find_complaints(job)):
        print(complaints, flush=True)
        return False
    key.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    jobs = sorted(list_jobs(), key=lambda job: -len(job.inputs))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(passes, jobs))
    print(f"clang-tidy: {passed} of {len(jobs)} units pass")
    return 0 if passed == len(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
