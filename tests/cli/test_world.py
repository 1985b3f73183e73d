"""The simulated world, as `skep test` and `skep run` offer it. tests/world has its helpers."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import BUILD, Desk

WORLD = BUILD / "tests/world"
EXAMPLES = BUILD / "examples"
needs_types = pytest.mark.skipif(
    not Path("/sys/kernel/btf/vmlinux").exists(), reason="the running kernel has no BTF"
)


@needs_types
def test_cases_that_need_flags(desk: Desk, ours: list[str]) -> None:
    files = sorted(WORLD.glob("*.command.skep"))
    out = desk.skep("test", *files, "--cpus", "4", "--no-verify", *ours).stdout
    assert re.search(r"^(\d+) of \1 tests passed", out, re.M)


@needs_types
@pytest.mark.parametrize("name", ["opens", "guard", "tracker"])
def test_an_example_covers_every_line(desk: Desk, name: str) -> None:
    out = desk.skep("test", EXAMPLES / f"{name}.skep", "--coverage").stdout
    assert re.search(rf"^{name}.bpf.c: (\d+) of \1 lines", out, re.M)


def test_without_a_kernel_types_are_as_the_object_declares_them(desk: Desk) -> None:
    assert "4 of 4" in desk.skep("test", EXAMPLES / "opens.skep", "--btf", "none").stdout


@needs_types
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('current = {"no_such": 1}', 'task_struct has no member "no_such"; write "no_such?"'),
        ('current = {"pid": -1}', "pid: "),
        ("current = 5", "expected a task"),
        ("arg nothing = 1", "vfs_read has no such argument; it has: file, buf, count, pos, ret"),
        ('arg file = {"f_flags": "x"}', "arg file: f_flags: expected a value of type"),
        ('arg file = {"@type": "nothing"}', "neither the kernel nor the object has a type nothing"),
        ("syscall close 3", "program after_read is not attached to close"),
        ('syscall close "x"', "close: it has no parameter left"),
        ("syscall openat colour=1", "it has: dfd, filename, flags, mode"),
        ("cpu 5000", "there is no CPU 5000 among"),
        ("kfunc bpf_nothing returns 0", "calls no kfunc bpf_nothing; it has: "),
        ("user 0 = 1", "0x0 is not an address that a process can map"),
        ("cgroup /a id 1", "cgroup / has the id 1 already"),
        ("expect call bpf_d_path arg1 = 1", 'add "helper bpf_d_path returns 0"'),
    ],
)
def test_a_mistake_is_named_with_its_line(desk: Desk, lines: str, cause: str) -> None:
    text = f"object {WORLD}/hooks.o\ntest it\nprogram after_read\n{lines}\nexpect return 0\n"
    out = desk.skep("test", desk.write("bad.skep", text), status=2).stdout
    assert re.search(rf"bad.skep:[45]: .*{re.escape(cause)}", out), out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("syscall nothing", "there is no system call nothing"),
        ("advance soon", '"soon" is not a time'),
        ("expect no such", 'cannot expect no "such"; choose event, redirect'),
        ("expect call 0 bpf_d_path arg1 = 1", "calls count from 1 to 1024"),
    ],
)
def test_a_malformed_line_stops_the_file(desk: Desk, line: str, cause: str) -> None:
    assert f"bad.skep:2: {cause}" in desk.error(
        "test", desk.write("bad.skep", f"test it\n{line}\n")
    )


@needs_types
def test_failures_say_what_happened_instead(desk: Desk) -> None:
    text = f"""object {WORLD}/hooks.o
test it
  program stubbed
  kfunc bpf_task_from_pid returns null
  expect call bpf_task_from_pid arg1 = 8
  expect call 2 bpf_task_from_pid arg1 = 7
  program device
  expect retval 0
  expect no retval
  expect signal 9
"""
    out = desk.skep("test", desk.write("wrong.skep", text), status=1).stdout
    assert re.findall(r"wrong.skep:(.*)", out) == [
        "5: call 1 of bpf_task_from_pid: arg1: expected 8, got 7",
        "6: call 2 of bpf_task_from_pid: arg1: the last run made 1 call",
        "8: retval: expected 0, got -19",
        "9: retval: expected none, got -19",
        "10: signal: expected 9, got none",
    ]


@needs_types
def test_version_1_gives_a_tracer_only_zeroes(desk: Desk) -> None:
    case = f"object {WORLD}/hooks.o\ntest it\nprogram after_read\nexpect global seen = [4, 0, 0, "
    old = desk.write("old.skep", f"version 1\n{case}0]\n")
    assert "2 of 2" in desk.skep("test", old, desk.write("new.skep", f"{case}1]\n")).stdout


def test_a_run_is_this_process_unless_it_is_given_a_world(desk: Desk, ours: list[str]) -> None:
    command = [str(WORLD / "hooks.o"), "--prog", "chance", *ours]
    _, time, ids, users, *_ = desk.run(*command)["globals"]["seen"]
    assert time != 10**12 and ids >> 32 != 1234 and users & 0xFFFFFFFF == os.getuid()
    desk.write("world", 'current = {"pid": 7, "uid": 5}\nclock 3s\n')
    _, time, ids, users, *_ = desk.run(*command, "--world", "world")["globals"]["seen"]
    assert (time, ids >> 32, users & 0xFFFFFFFF) == (3 * 10**9, 7, 5)
    desk.write("world", "\npacket zeroes 64\n")
    assert "world:2: only a test can say this" in desk.error("run", *command, "--world", "world")


def test_a_run_reports_its_effects(desk: Desk) -> None:
    command = [str(WORLD / "hooks.o"), "--prog", "device"]
    assert desk.run(*command)["effects"] == [{"name": "retval", "value": -19}]
    assert desk.skep("run", *command).stdout.startswith("retval: -19\ndevice returned 0")


def test_jump_tables_follow_their_functions_through_a_link(desk: Desk, ours: list[str]) -> None:
    first = desk.compile("first", 'SEC("tc") int first(struct __sk_buff *s) { return s->len; }')
    desk.skep("link", first, WORLD / "jumps.o", "-o", "both.o")
    out = desk.skep("test", WORLD / "jumps.skep", "--object", "both.o", *ours).stdout
    assert "2 of 2" in out


def test_a_map_without_a_size_gets_one(desk: Desk) -> None:
    source = """MAP(sizeless, HASH, int, int, 0);
    ENTRY { int key = 1; return bpf_map_update_elem(&sizeless, &key, &key, 0); }"""
    done = desk.skep("run", desk.compile("sizeless", source), "--json")
    assert "map sizeless has no max_entries, and gets 1024 (see --max-entries)" in done.stderr
    assert json.loads(done.stdout)["maps"]["sizeless"] == [{"key": 1, "value": 1}]


def test_a_kfunc_that_we_lack_faults_only_if_it_is_reached(desk: Desk, ours: list[str]) -> None:
    source = """extern int bpf_unheard_of(void) __ksym;
    int calls;
    ENTRY { return calls ? bpf_unheard_of() : 2; }"""
    command = [desk.compile("lacks", source), *ours]
    assert desk.run(*command)["retval"] == 2
    error = desk.error("run", *command, "--set", "calls=1", status=1)
    assert 'no kfunc bpf_unheard_of; a test can stub it, with "kfunc bpf_unheard_of' in error


@needs_types
def test_an_object_that_does_not_fit_this_kernel_runs_with_its_own_types(desk: Desk) -> None:
    source = """struct task_struct { int gone; } __attribute__((preserve_access_index));
    SEC("kprobe/x") int entry(void *ctx) {
      return 7 + BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), gone); }"""
    done = desk.skep("run", desk.compile("old", source))
    assert "would reject it, so it runs with the types that it was compiled with" in done.stderr
    assert done.stdout.startswith("entry returned 7")
    named = desk.error("run", "old.o", "--btf", "/sys/kernel/btf/vmlinux", status=1)
    assert "has no field struct task_struct.gone" in named


def test_a_record_of_a_stripped_object_is_tested_as_bytes_or_by_a_type_of_ours(desk: Desk) -> None:
    declaration = "struct note { int number; char text[4]; };"
    source = """struct { __uint(type, BPF_MAP_TYPE_RINGBUF); } ring SEC(".maps");
    ENTRY { struct note it = {7, "a\\0b"}; return bpf_ringbuf_output(&ring, &it, 8, 0); }"""
    desk.tool("llvm-strip-19", "-g", desk.compile("bare", declaration + source))
    desk.compile("types", declaration + "const struct note *unused;")
    text = """object bare.o
    test bytes
      expect event ring = {"hex": "07000000"}
    test a type
      object types.o
      expect event ring note = {"number": 7, "text": "c"}
    """
    out = desk.skep("test", desk.write("bare.skep", text), status=1).stdout
    assert "ok    bytes" in out and 'ring.text: expected "c", got "a"' in out
