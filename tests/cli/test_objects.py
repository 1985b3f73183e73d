"""Objects as compilers write them, and files that are not such objects."""

import json
import struct
from typing import Any

import pytest
from harness import BUILD, ROOT, Desk

CALLS = """
int counter = 5;
static int zeroed[4];
const volatile int step = 100;
int custom SEC(".data.custom") = 1000;
static __noinline int twice(int x) { zeroed[x & 3] = x; return 2 * x + zeroed[1]; }
__noinline int next(int x) { return twice(x) + step + "abcdef"[counter & 3]; }
__noinline int unreached(void) { return bpf_fib_lookup(0, 0, 0, 0); }
SEC("xdp") int other(struct xdp_md *ctx) { return unreached(); }
ENTRY { return next(counter) + custom; }
"""


@pytest.mark.parametrize(
    "flags", ["-mcpu=v1", "-mcpu=v2", "-mcpu=v3", "-mcpu=v4", "-g0", "-ffunction-sections", "-O1"]
)
def test_calls_and_data_with_any_flags(desk: Desk, engine: list[str], flags: str) -> None:
    result = desk.run(desk.compile("calls", CALLS, flags), "--prog", "entry", *engine)
    assert result["retval"] == 15 + 100 + ord("b") + 1000
    assert result["globals"]["counter"] == 5


def test_an_object_from_gcc(desk: Desk, ours: list[str]) -> None:
    source = """
    int first = 1, second = 20;
    static __attribute__((noinline)) int add(int x) { return x + second; }
    __attribute__((section("xdp"))) int entry(void *ctx) { return add(first) * 2; }
    """
    desk.tool("bpf-gcc", "-O2", "-gbtf", "-c", desk.write("gcc.c", source))
    assert desk.run("gcc.o", *ours)["retval"] == 42


def test_callbacks(desk: Desk, engine: list[str]) -> None:
    source = """
    MAP(rows, ARRAY, __u32, __u32, 4);
    static long add(__u32 index, int *sum) { *sum += index; return index == 4; }
    static long fill(void *map, __u32 *key, __u32 *value, int *sum) {
      *value = *key + *sum;
      return 0;
    }
    ENTRY {
      int sum = 0;
      bpf_loop(9, add, &sum, 0);
      return bpf_for_each_map_elem(&rows, fill, &sum, 0);
    }
    """
    result = desk.run(desk.compile("loop", source), *engine)
    assert result["retval"] == 4
    assert [entry["value"] for entry in result["maps"]["rows"]] == [10, 11, 12, 13]


def test_a_legacy_map_needs_no_btf(desk: Desk, engine: list[str]) -> None:
    source = """
    struct { int type, key, value, entries, flags; } old SEC("maps") = {1, 4, 8, 2};
    ENTRY { int key = 3; long value = 9; return bpf_map_update_elem(&old, &key, &value, 0); }
    """
    result = desk.run(desk.compile("old", source, "-g0"), *engine)
    assert result["maps"] == {"old": [{"key": 3, "value": 9}]}


@pytest.mark.parametrize(
    "name, value",
    {
        "balancer": 2737677352,
        "calls": 3307287489,
        "chacha": 2633428623,
        "checksum": 36717,
        "filter": 21586,
        "httpscan": 403440420,
        "tailchain": 3504144767,
        "unwind": 2505546908,
    }.items(),
)
def test_workloads_return_the_kernels_values(
    desk: Desk, engine: list[str], name: str, value: int
) -> None:
    packet = ROOT / f"bench/workloads/{name}.bin"
    result = desk.run(BUILD / f"bench/{name}.o", "--prog", "entry", "--data", packet, *engine)
    assert result["retval"] == value


def test_inspect_shows_every_part(desk: Desk) -> None:
    firewall = BUILD / "examples/firewall.o"
    text = desk.skep("inspect", firewall, "--disasm", "--types").stdout
    for part in [
        "lpm_trie",
        "closed_port",
        "struct traffic {",
        "# bpf_map_lookup_elem",
        "--ip->ttl;",
    ]:
        assert part in text
    found = json.loads(desk.skep("inspect", firewall, "--json", "--disasm").stdout)
    assert [(each["name"], each["type"]) for each in found["programs"]] == [("firewall", "xdp")]
    assert found["programs"][0]["code"][-1]["text"] == "exit"
    assert [each["max_entries"] for each in found["maps"]] == [1024, 4096]


@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_bad_object_is_named_with_its_cause(desk: Desk, command: str) -> None:
    whole = desk.read(desk.compile("good", "ENTRY { return 2; }"))
    desk.tool("clang-19", "-c", desk.write("native.c", "int x;"))
    causes = {
        desk.write("empty.o", b""): "empty",
        desk.write("cut.o", whole[: len(whole) // 2]): "truncated",
        desk.write("text.o", "int main(void) { return 0; }\n" * 9): "not an ELF",
        desk.compile("bare", "MAP(m, HASH, int, int, 1); ENTRY { return 2; }", "-g0"): "with -g",
        "native.o": "x86-64",
        "missing.o": "No such file",
        ".": "directory",
    }
    for name, cause in causes.items():
        message = desk.error(command, name)
        assert f"{name}: " in message and cause in message


def test_an_object_that_names_no_machine_is_taken_for_bpf(desk: Desk) -> None:
    whole = desk.read(desk.compile("good", "ENTRY { return 2; }"))
    unnamed = desk.write("old.o", whole[:18] + bytes(2) + whole[20:])
    assert desk.run(unnamed)["retval"] == 2


def test_a_function_that_starts_inside_an_instruction(desk: Desk) -> None:
    source = """
    __noinline int first(int x) { return x + 1; }
    __noinline int second(int x) { return x * 77 + (x >> 3); }
    ENTRY { return second(ctx->rx_queue_index); }
    """
    image = desk.read(desk.compile("a", source, "-g0"))
    size = json.loads(desk.skep("inspect", "a.o", "--json").stdout)["functions"][0]["insns"] * 8
    symbol = b"\x12\x00\x02\x00"  # A global function in section 2, and then its value.
    moved = image.replace(symbol + struct.pack("<Q", size), symbol + struct.pack("<Q", size + 4))
    assert "second: its offset" in desk.error("run", desk.write("moved.o", moved))


def test_the_programs_are_listed_when_the_name_is_wrong(desk: Desk) -> None:
    desk.compile("calls", CALLS)
    message = desk.error("run", "calls.o", "--prog", "entyr")
    assert "calls.o" in message and "entyr" in message and "other, entry" in message
    assert "--prog" in desk.error("run", "calls.o")


def test_an_unknown_section_needs_a_type(desk: Desk) -> None:
    desk.compile("odd", 'SEC("mine") int entry(void *ctx) { return 7; }')
    assert "--type" in desk.error("run", "odd.o")
    assert desk.run("odd.o", "--type", "socket")["retval"] == 7


@pytest.mark.parametrize(
    "word, cause",
    [(0x010D, "-fno-jump-tables"), (0x8B179, "at most five"), (0xFFF81B7B, "at most five")],
)
def test_a_newer_instruction_is_named(desk: Desk, word: int, cause: str) -> None:
    path = desk.compile("new", f'ENTRY {{ asm volatile(".8byte {word}"); return 2; }}')
    (answer,) = json.loads(desk.skep("verify", path, "--json", status=1).stdout)["programs"]
    assert answer["verdict"] == "unknown" and cause in answer["message"]


EVERY_PART = """
struct mixed { short low; unsigned a:3, b:11; long wide; enum { OFF, ON = 300 } state;
               float real; };
struct mixed mixed = {-2, 5, 1000, 0x102030405, ON, 1.5};
const volatile int numbers[] = {1, 256, 65536};
struct task { int pid; } __attribute__((preserve_access_index));
struct { __u32 type, key, value, entries, flags; } legacy SEC("maps") = {1, 4, 8, 300};
static __noinline int step(struct task *task) { return task->pid + numbers[1] - 70000; }
SEC("xdp") int next(void *ctx) { return step(ctx); }
struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __type(key, int);
         __array(values, int(void *)); } jumps SEC(".maps") = {.values = {[1] = next}};
extern int other(int);
ENTRY { bpf_tail_call(ctx, &jumps, 1); return other(mixed.low); }
"""


def test_a_big_endian_object_is_inspected_and_linked_like_its_twin(desk: Desk) -> None:
    def inspect(*objects: str) -> Any:
        report = json.loads(desk.skep("inspect", *objects, "--disasm", "--types", "--json").stdout)
        return report.pop("byte_order"), {**report, "path": ""}

    reports = {}
    for target in ("bpfel", "bpfeb"):
        main = desk.compile("main", EVERY_PART, "-target", target)
        desk.compile("other", "int other(int x) { return x * 1000; }", "-target", target)
        desk.skep("link", main, "other.o", "-o", f"{target}.o")
        reports[target] = [inspect(main), inspect(f"{target}.o")]
    assert reports["bpfeb"] == [("big", report) for _, report in reports["bpfel"]]
    assert "big endian" in desk.tool("readelf", "-h", "bpfeb.o")
    assert "FUNC 'other'" in desk.tool("/usr/sbin/bpftool", "btf", "dump", "file", "bpfeb.o")
    assert "bpfeb.o is big-endian" in desk.error("link", "bpfel.o", "bpfeb.o", "-o", "out.o")
    for command in ("run", "verify"):
        assert "bpfeb.o: a big-endian object" in desk.error(command, "bpfeb.o", "--prog", "next")


@pytest.mark.parametrize(
    "source, holder",
    [
        (
            'const char *const names[] = {"a", "b"};',
            "names in .rodata is initialised with 2 pointers",
        ),
        ("int x; struct { int n, *at; } pair = {1, &x};", "pair in .data"),
        ("int f(void) { return 1; } int (*call)(void) = f;", "call in .data"),
        ("MAP(m, HASH, int, int, 1); void *maps[] = {&m};", "maps in .data"),
    ],
)
def test_pointers_in_data_are_named(desk: Desk, source: str, holder: str) -> None:
    desk.compile("a", source + "ENTRY { return 2; }")
    for command in (["run"], ["verify"], ["inspect"], ["link", "-o", "out.o"]):
        assert desk.skep(*command, "a.o").stderr.count(holder) == 1
