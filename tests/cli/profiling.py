"""What the profiler's tests share: programs to profile, and the stacks that come out."""

import os
import re
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Desk

TARGETS = ROOT / "tests/targets"
GCC = ["gcc", "-O2", "-g", "-fomit-frame-pointer", "-pthread"]
LISTED_RUNTIMES = list(filter(None, os.environ.get("SKEP_RUNTIMES", "").split(":")))
# A script first runs a little and then pauses this long, while the profiler reads its runtime.
PAUSE = "4" if "sanitize" in BUILD.name else "0.7"


def each_installed(name: str) -> pytest.MarkDecorator:
    """Gives a test each `program` of this name: Debian's, and those in SKEP_RUNTIMES."""
    paths = [f"/usr/bin/{name}", *LISTED_RUNTIMES]
    found = [each for each in paths if Path(each).name == name and Path(each).exists()]
    absent = pytest.mark.skip(reason=f"there is no {name} in /usr/bin or SKEP_RUNTIMES")
    cases = [pytest.param(each) for each in found] or [pytest.param(name, marks=absent)]
    return pytest.mark.parametrize("program", cases)


@dataclass
class Stacks:
    counts: dict[str, int]
    notices: str
    system: int = 0  # Without root, system time has no stack.

    @staticmethod
    def parse(text: str, notices: str = "") -> "Stacks":
        pairs = (line.rpartition(" ") for line in text.splitlines())
        counts = {stack: int(count) for stack, _, count in pairs}
        system = sum(counts.pop(each) for each in list(counts) if "[system time]" in each)
        return Stacks(counts, notices, system)

    def count(self, pattern: str = "") -> int:
        return sum(count for stack, count in self.counts.items() if re.search(pattern, stack))

    def share(self, pattern: str) -> float:
        assert self.count() > 0, self.notices
        return self.count(pattern) / self.count()


def profile(desk: Desk, *arguments: str | Path, status: int = 0) -> Stacks:
    rate = [] if "-F" in arguments else ["-F", "499"]
    done = desk.skep("profile", *rate, "-o", "out.folded", *arguments, status=status)
    return Stacks.parse(desk.read("out.folded").decode(), done.stderr)


def rate_out_of_step(desk: Desk, *command: str | Path) -> list[str]:
    """The flag for a target that repeats one exact loop, and prints its rounds.

    If a period is near p/q rounds, samples fall in only q places of the loop. No q below five comes
    within an eighth of 0.87.
    """
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    rounds = int(desk.tool(*command, "0.25").split()[1])
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return ["-F", str(round(rounds / seconds / 0.87))]


def build_shapes(desk: Desk, *flags: str) -> str:
    return build_target(desk, "shapes", *flags)


def build_target(desk: Desk, name: str, *flags: str) -> str:
    desk.tool(*GCC, *flags, TARGETS / f"{name}.c", "-o", name)
    return f"./{name}"


def build_libraries(desk: Desk) -> None:
    for name in ("first", "second"):
        desk.tool(
            *GCC, "-shared", "-fPIC", f"-DNAME={name}", TARGETS / "library.c", "-o", f"{name}.so"
        )


def wait_until(holds: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(
    desk: Desk, *command: str | Path, in_own_group: bool = False
) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    group = 0 if in_own_group else None
    with subprocess.Popen(
        command, cwd=desk.folder, stdout=pipe, stderr=pipe, text=True, process_group=group
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def read_line(child: "subprocess.Popen[str]") -> str:
    assert child.stdout
    return child.stdout.readline().strip()


def has_run(pid: int, ticks: int = 5) -> bool:
    """For that many hundredths of a second, and so is past its start."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11]) >= ticks
