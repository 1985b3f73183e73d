"""Objects as people have them, and the flags that say what an object leaves open."""

import json
import re
import resource
import subprocess
from functools import partial

import pytest
from harness import BUILD, Desk, pcap

OPEN = """
MAP(rules, HASH_OF_MAPS, __u32, __u32, 4);
MAP(counts, HASH, __u32, __u32, 0);
const volatile int base;
extern int twice(int);
SEC("custom") int entry(void *ctx) {
  __u32 key = 1;
  void *inner = bpf_map_lookup_elem(&rules, &key);
  int *value = inner ? bpf_map_lookup_elem(inner, &key) : bpf_map_lookup_elem(&counts, &key);
  return twice(base) + (value ? *value : 0);
}
"""
FLAGS = ["--type=xdp", "--inner=rul*=hash:4:4:8", "--max-entries=counts=9"]
OTHERS = ["--set=base=20", "--library=twice.o"]


def compile_library(desk: Desk, name: str, source: str) -> str:
    desk.write(f"{name}.c", source)
    desk.tool("clang-19", "-O2", "-g", "-target", "bpf", "-c", f"{name}.c")
    return f"{name}.o"


@pytest.fixture
def open_object(desk: Desk) -> str:
    compile_library(desk, "twice", "int twice(int n) { return 2 * n; }")
    desk.write("a.skep", 'object a.o\ntest it\nmap rules[1] = {"1": 2}\nexpect return 42\n')
    return desk.compile("a", OPEN)


def test_runs_and_tests_take_every_flag(desk: Desk, open_object: str, engine: list[str]) -> None:
    desk.write("maps.json", '{"rules": {"1": {"1": 2}}}')
    assert desk.run(open_object, *FLAGS, *OTHERS, "--maps=maps.json", *engine)["retval"] == 42
    desk.skep("test", "a.skep", *FLAGS, *OTHERS, *engine)
    for missing in FLAGS:
        rest = [flag for flag in FLAGS + OTHERS if flag != missing]
        # Our own engines choose a size, and say so.
        is_chosen = "entries" in missing and "kernel" not in " ".join(engine)
        status = 2 if "type" in missing else 0 if is_chosen else 1
        for command in (["run", open_object], ["test", "a.skep"]):
            done = desk.skep(*command, *rest, *engine, status=status)
            assert missing.split("=")[0] in done.stdout + done.stderr


def test_the_other_commands_take_them_too(desk: Desk, open_object: str) -> None:
    shown = json.loads(desk.skep("inspect", open_object, *FLAGS, *OTHERS, "--json", "--jit").stdout)
    maps = {each["name"]: each for each in shown["maps"]}
    assert maps["rules"]["inner"]["max_entries"] == 8 and maps["counts"]["max_entries"] == 9
    assert shown["programs"][0]["type"] == "xdp" and shown["globals"][0]["value"] == 20
    old = desk.compile("old", "ENTRY { return 0; }")
    assert "accept" in desk.skep("verify", open_object, *FLAGS, *OTHERS, "--against", old).stdout
    for flag in FLAGS + OTHERS:
        assert flag.split("=")[0] in desk.skep("attach", "--help").stdout


@pytest.mark.parametrize("form", ["gnu", "bsd", "darwin"])
def test_an_archive_gives_the_members_that_are_needed(desk: Desk, form: str) -> None:
    main = desk.compile("main", "extern int outer(int); ENTRY { return outer(4); }")
    sources = {
        "a_name_that_is_too_long_for_a_header": "int inner(int n) { return n + 1; }",
        "outer": "extern int inner(int); int outer(int n) { return 3 * inner(n); }",
        "unused": "extern int missing(void); int unused(void) { return missing(); }",
    }
    members = [compile_library(desk, name, source) for name, source in sources.items()]
    desk.tool("llvm-ar-19", f"--format={form}", "rc", "lib.a", *members)
    desk.tool("llvm-ar-19", f"--format={form}", "rc", "all.a", *members, main)
    for inputs in ([main, "lib.a"], ["lib.a", main], [main, "--library=lib.a"], ["all.a"]):
        assert desk.run(*inputs)["retval"] == 15
    desk.skep("link", main, "lib.a", "-o", "archive.o")
    desk.skep("link", main, *members[:2], "-o", "objects.o")
    assert desk.read("archive.o") == desk.read("objects.o")
    assert "lib.a(unused.o)" in desk.error("link", "lib.a", "-o", "out.o")
    assert "outer" in desk.skep("verify", "all.a", "--explain").stdout


def test_a_bad_archive_is_named(desk: Desk) -> None:
    main = desk.compile("main", "ENTRY { return 2; }")
    desk.tool("ar", "rc", "text.a", main, "main.c")
    desk.tool("ar", "rcT", "thin.a", main)
    desk.write("empty.a", "!<arch>\n")
    desk.write("cut.a", desk.read("text.a")[:1000])
    desk.write("broken.a", desk.read("text.a")[:30])
    causes = {"text": "(main.c): not an ELF", "thin": ": a thin", "empty": ": the archive is empty"}
    for name, cause in {**causes, "cut": "(main.o): ", "broken": ": the archive is"}.items():
        assert f"{name}.a{cause}" in desk.error("inspect", f"{name}.a")


def test_event_maps_as_go_declares_them(desk: Desk, engine: list[str]) -> None:
    source = """
    struct exec { int pid; char name[8]; }; struct rival_event { int a, b, c; } rival;
    struct { __type(value, struct exec); __uint(type, BPF_MAP_TYPE_RINGBUF);
             __uint(max_entries, 4096); } ring SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(value_size, 4);
             __type(value, struct exec); } typed SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); } bare SEC(".maps");
    ENTRY {
      struct exec record = {7, "sh"};
      bpf_ringbuf_output(&ring, &record, sizeof record, 0);
      bpf_perf_event_output(ctx, &typed, BPF_F_CURRENT_CPU, &record, sizeof record);
      return bpf_perf_event_output(ctx, &bare, BPF_F_CURRENT_CPU, &record, sizeof record);
    }"""
    result = desk.run(desk.compile("a", source), *engine)
    events = {each["map"]: each["value"] for each in result["events"]}
    assert events["ring"] == events["typed"] == events["bare"] == {"pid": 7, "name": "sh"}
    desk.tool("llvm-strip-19", "-g", "a.o")
    events = {each["map"]: each["value"] for each in desk.run("a.o", *engine)["events"]}
    assert events["ring"] == events["typed"] == {"pid": 7, "name": "sh"}
    assert events["bare"]["a"] == 7


def test_perf_records_are_shown_or_counted_as_lost(desk: Desk, engine: list[str]) -> None:
    source = """MAP(events, PERF_EVENT_ARRAY, int, int, 0); char record[500];
    ENTRY { return bpf_perf_event_output(ctx, &events, BPF_F_CURRENT_CPU, record, 500); }"""
    desk.write("in.pcap", pcap([bytes(64)] * 2))
    run = ["run", desk.compile("a", source), "--pcap=in.pcap", "--repeat=1000", "--json", *engine]
    done = desk.skep(*run)
    if "before 6.0" in done.stderr:
        pytest.skip("this kernel does not count the last records that it loses")
    events = json.loads(done.stdout)["events"]
    assert sum(each.get("lost", 1) for each in events) == 2000 > len(events)


def test_a_lack_of_descriptors_is_called_that(desk: Desk, kernel: list[str]) -> None:
    maps = "".join(f"MAP(m{n}, ARRAY, __u32, int, 1);" for n in range(4))
    uses = " + ".join(f"!bpf_map_lookup_elem(&m{n}, &key)" for n in range(4))
    desk.compile("a", f"{maps} ENTRY {{ int key = 0; return {uses}; }}")

    def run(soft: int, hard: int) -> "subprocess.CompletedProcess[str]":
        limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        command = [str(BUILD / "skep"), "run", "a.o", *kernel]
        return subprocess.run(
            command, cwd=desk.folder, capture_output=True, text=True, preexec_fn=limit
        )

    for most in range(5, 9):
        done = run(most, most)
        assert done.returncode == 2 and f"`ulimit -n` allows {most}" in done.stderr
        assert "Too many open files" in done.stderr and not re.search("verifier|BTF", done.stderr)
    assert run(5, 100).returncode == 0


def test_an_engine_can_be_given_a_memory_budget(desk: Desk, ours: list[str]) -> None:
    desk.compile("a", "char table[8 << 20]; ENTRY { return table[1]; }")
    assert "memory" in desk.error("run", "a.o", "--max-memory=4M", *ours, status=1)
    assert desk.run("a.o", "--max-memory=16M", *ours)["retval"] == 0
