"""Programs that are linked with musl, which has no CFI, and programs for 32-bit x86."""

import subprocess

import pytest
from harness import Desk
from profiling import TARGETS, profile

MUSL = ["musl-gcc", "-fno-asynchronous-unwind-tables"]
COMPILERS = {
    "musl": MUSL,
    "static musl": [*MUSL, "-static"],
    "i386": ["gcc", "-m32", "-g"],
    "i386 with frame pointers": ["gcc", "-m32", "-fno-omit-frame-pointer", "-no-pie"],
}
MAIN = r"^_start;([^;]+;){1,2}main;"
THREAD = r"^(?!\[incomplete)[^;]+;[^;]+;"
STACKS = [
    MAIN + "sorts;(.*;)?[^;]*sort[^;]*;(.*;)?compare;leaf",
    MAIN + "signals;(.*;)?handler;leaf",
    THREAD + "serve;leaf",
    MAIN + "never_returns;leaf",
]


@pytest.mark.parametrize("abi", COMPILERS)
def test_stacks_are_whole(desk: Desk, sampler: list[str], abi: str) -> None:
    compiler = [*COMPILERS[abi], "-O2", "-pthread", "-o", "target"]
    try:
        desk.tool(*compiler, desk.write("empty.c", "#include <signal.h>\nint main(void) {}\n"))
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"{abi} needs musl-tools or gcc-multilib")
    desk.tool(*compiler, TARGETS / "libc_frames.c")
    stacks = profile(desk, *sampler, "--", "./target")
    for stack in STACKS:
        assert stacks.share(stack) > 0.12, (stack, stacks.counts)
    assert stacks.share("incomplete") < 0.02
