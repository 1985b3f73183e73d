"""Input past the limits, and output that has nowhere to go."""

import os
import resource
import subprocess

import pytest
from harness import BUILD, Desk
from profiling import Stacks, has_run, running, wait_until

FIREWALL = str(BUILD / "examples/firewall.o")
CASES = str(BUILD / "examples/firewall.skep")


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    # The sanitizers reserve terabytes.
    if BUILD.name == "build":
        resource.setrlimit(resource.RLIMIT_AS, (768 << 20, 768 << 20))


def refusal(desk: Desk, *arguments: str) -> str:
    command = [str(BUILD / "skep"), *arguments]
    done = subprocess.run(command, cwd=desk.folder, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode in (1, 2), done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("limit", "arguments"),
    [
        (1 << 30, ["inspect", "large"]),
        (256 << 20, ["run", FIREWALL, "--maps", "large"]),
        (256 << 10, ["run", FIREWALL, "--data", "large"]),
        (64 << 10, ["run", FIREWALL, "--ctx", "large"]),
        (16 << 20, ["test", "large"]),
        (1 << 30, ["diff", "large", "large"]),
        (1 << 30, ["run", str(BUILD / "tests/relocations.o"), "--btf", "large"]),
    ],
)
def test_a_file_past_its_limit(desk: Desk, limit: int, arguments: list[str]) -> None:
    os.truncate(desk.folder / desk.write("large", ""), limit + 1)
    assert f"large: larger than the limit of {limit} bytes" in refusal(desk, *arguments)


def test_endless_input(desk: Desk) -> None:
    assert "larger than the limit" in refusal(desk, "test", "/dev/zero")
    assert "larger than the limit" in refusal(desk, "run", FIREWALL, "--data", "/dev/zero")


def test_deep_or_long_values(desk: Desk) -> None:
    deep = "[" * 1_000_000 + "]" * 1_000_000
    assert "limit of 128" in refusal(desk, "run", FIREWALL, "--maps", desk.write("a", deep))
    for statement, message in [
        (f"map blocked = {deep}", "limit of 128"),
        ("clock " + "1, " * 2000 + "1", "at most 1024 results"),
        ("packet " + "ipv4 / " * 100_000 + "udp", "at most 64 layers"),
        ("packet zeroes 262144\n" * 2000, "in all"),
    ]:
        assert message in refusal(desk, "test", desk.write("a", statement))


def test_too_many_instructions(desk: Desk) -> None:
    desk.compile("a", r'ENTRY { asm volatile(".fill 1000000, 8, 0xb7"); return 0; }')
    assert "1000000" in refusal(desk, "run", "a.o").replace(",", "")


def test_a_value_nested_too_deep_is_shown_as_hex(desk: Desk) -> None:
    types = "".join(f"struct s{n + 1} {{ struct s{n} in; }};\n" for n in range(100))
    desk.compile("a", f"struct s0 {{ int n; }};\n{types} struct s100 deep; ENTRY {{ return 0; }}")
    value = '{"in": ' * 100 + '{"n": 1}' + "}" * 100
    assert desk.run("a.o", "--set", f"deep={value}")["globals"]["deep"] == {"hex": "01000000"}


def test_types_that_share_parts_are_shown_in_bounds(desk: Desk) -> None:
    shared = "enum {" + ",".join(f"VALUE_{n}" for n in range(300)) + "}"
    for _ in range(20):
        shared = f"struct {{ {shared} *left, *right; }}"
    desk.compile("a", f"struct top {{ {shared} tree; int last; }} top; ENTRY {{ return 0; }}")
    shown = desk.skep("inspect", "a.o", "--types").stdout
    assert "VALUE_299 = 299," in shown and "int last;" in shown and len(shown) < 1_000_000


def test_a_map_too_large(desk: Desk) -> None:
    desk.compile("a", "MAP(big, ARRAY, __u32, char[4096], 1 << 30);\nENTRY { return (long)&big; }")
    assert "map big" in refusal(desk, "run", "a.o")


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", FIREWALL, "--disasm"],
        ["verify", FIREWALL, "--log"],
        ["run", FIREWALL, "--json"],
        ["run", FIREWALL, "--trace"],
        ["test", CASES, "--junit", "old"],
        ["manual", "man"],
    ],
    ids=["inspect", "verify", "run", "trace", "test", "manual"],
)
def test_a_full_disk_or_a_closed_pipe(desk: Desk, arguments: list[str]) -> None:
    desk.write("old", "kept")
    reader, closed = os.pipe()
    os.close(reader)
    for output, cause in ((os.open("/dev/full", os.O_WRONLY), "No space"), (closed, "Broken pipe")):
        command = [str(BUILD / "skep"), *arguments]
        done = subprocess.run(
            command, cwd=desk.folder, stdout=output, stderr=subprocess.PIPE, text=True
        )
        os.close(output)
        assert done.returncode == 2 and cause in done.stderr
    assert [each.name for each in desk.folder.iterdir()] == ["old"] and desk.read("old") == b"kept"


def test_a_target_that_dies_leaves_its_profile(desk: Desk, sampler: list[str]) -> None:
    script = "while :; do :; done"
    with running(desk, "bash", "-c", script) as target:
        flags = ["-p", str(target.pid), "-F", "499", "-o", "out.folded"]
        with running(desk, BUILD / "skep", "profile", *sampler, *flags) as profiler:
            wait_until(lambda: has_run(target.pid, 150))
            target.kill()
            target.wait()
            assert profiler.wait(60) == 0
    assert Stacks.parse(desk.read("out.folded").decode()).count("execute_command") > 0
