"""skep run --trace and skep test --trace."""

import json
import random
import re

import pytest
from harness import Desk

SOURCE = """#include <linux/ip.h>
struct note { __u32 pid; __be16 port; char comm[16]; int low : 3, high : 5; };
struct state { __u64 last; __u32 passed; };
MAP(states, ARRAY, __u32, struct state, 1);
int base = 20, total;
static __noinline int fill(int given, struct note *out) {
  volatile int copy = given;
  out->pid = copy + 1;
  return copy;
}
static __always_inline int ask(int seed) {
  int asked = bpf_get_smp_processor_id();
  total += asked + seed;
  return asked;
}
SEC("tc") int other(struct __sk_buff *skb) {
  volatile int elsewhere = skb->len;
  return elsewhere;
}
ENTRY {
  struct iphdr *ip = (void *)(long)ctx->data + 14;
  if ((void *)(ip + 1) > (void *)(long)ctx->data_end)
    return XDP_ABORTED;
  ip->daddr = 0x0100000a;
  struct note note = {};
  note.port = __builtin_bswap16(443);
  note.high = -2;
  bpf_probe_read_kernel_str(note.comm, sizeof note.comm, "hello");
  fill(base, &note);
  ask(base + 3);
  __u32 key = 0;
  struct state *state = bpf_map_lookup_elem(&states, &key);
  if (state)
    state->passed++;
  return XDP_PASS;
}"""


def changes_by_line(trace: str) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for line, changes in re.findall(r"\.c:(\d+): .*\n +(?!\w+\.c:)(\S.*)", trace):
        found.setdefault(int(line), []).extend(changes.split(", "))
    return found


def trace(desk: Desk, *arguments: str) -> str:
    return desk.skep("run", *arguments, "--trace").stdout


@pytest.mark.parametrize("flag", ["-gdwarf-5", "-gdwarf-4"])
def test_variables_are_shown_by_name(desk: Desk, flag: str) -> None:
    desk.compile("a", SOURCE, flag)
    desk.write("maps.json", json.dumps({"states": {"0": {"passed": 6}}}))
    text = trace(desk, "a.o", "--prog", "entry", "--maps", "maps.json")
    lines = changes_by_line(text)
    assert lines[24] == ['ip->daddr = "10.0.0.1"']
    assert lines[26] == ['note.port = ":443"']
    assert "note.high = -2" in lines[27]
    assert lines[28] == ["bpf_probe_read_kernel_str() = 6", 'note.comm = "hello"']
    assert all(each in text for each in ("given = 20", "out = &note", "ip = &packet[14]"))
    assert any(re.fullmatch(r"asked = \d+", each) for each in lines[12])
    assert "copy = 20" in lines[7] and "note.pid = 21" in lines[8]
    assert "key = 0" in lines[31]
    assert lines[32] == ["bpf_map_lookup_elem() = &states[...]", "state = &states[...]"]
    assert "states[...].passed = 7" in lines[34]
    assert "return = 2" in text and "return XDP_ABORTED" not in text
    assert "elsewhere" not in text
    assert "elsewhere = 64" in trace(desk, "a.o", "--prog", "other")


def test_without_dwarf_it_shows_registers_and_slots(desk: Desk) -> None:
    desk.tool("llvm-strip-19", "-g", desk.compile("a", SOURCE))
    text = trace(desk, "a.o", "--prog", "entry")
    assert "states[...].passed = 1" in text and "packet[30] = 0x100000a" in text
    assert "stack[-4] = 20" in changes_by_line(text)[7]
    assert re.search(r"r\d = &states\b", text) and "note" not in str(changes_by_line(text))


def test_linked_objects_keep_their_own_names(desk: Desk) -> None:
    same = "static __noinline int same(int {0}) {{ return {0} * 3; }}"
    desk.compile("b", "\n" + same.format("inner") + "\nint far(int n) { return same(n) + 1; }")
    entry = "int far(int); int five = 5; ENTRY { return far(same(five)); }"
    text = trace(desk, desk.compile("a", f"{same.format('outer')}\n{entry}"), "b.o")
    assert re.findall(r"\b(outer|n|inner) = (\d+)", text) == [
        ("outer", "5"),
        ("n", "15"),
        ("inner", "15"),
    ]


def test_a_callback_has_a_frame_of_its_own(desk: Desk) -> None:
    source = """struct sum { int value; };
    static long add(__u32 index, struct sum *into) { into->value += index + 1; return 0; }
    ENTRY {
      struct sum sum = {};
      bpf_loop(3, add, &sum, 0);
      return sum.value;
    }"""
    text = trace(desk, desk.compile("a", source))
    assert re.findall(r'into = &sum, sum = {"value": (\d)}', text) == ["1", "3", "6"]
    assert "bpf_loop() = 3" in changes_by_line(text)[5]


def test_kfuncs_are_named(desk: Desk) -> None:
    source = """struct bpf_iter_num { __u64 state; };
    int bpf_iter_num_new(struct bpf_iter_num *, int, int) __ksym;
    void bpf_iter_num_destroy(struct bpf_iter_num *) __ksym;
    ENTRY {
      struct bpf_iter_num numbers;
      bpf_iter_num_new(&numbers, 1, 3);
      bpf_iter_num_destroy(&numbers);
      return 0;
    }"""
    lines = changes_by_line(trace(desk, desk.compile("a", source)))
    assert lines[6][0] == "bpf_iter_num_new() = 0" and lines[6][1].startswith("numbers")
    assert lines[7][0] == "bpf_iter_num_destroy()"


def test_damaged_dwarf_does_no_harm(desk: Desk) -> None:
    image = desk.read(desk.compile("a", SOURCE))
    headers = desk.tool("llvm-readelf-19", "-SW", "a.o")
    pattern = r" \.debug_(?:info|abbrev|loclists|addr) +\w+ +\w+ (\w+) (\w+)"
    spans = [(int(start, 16), int(size, 16)) for start, size in re.findall(pattern, headers)]
    assert len(spans) == 4
    chance = random.Random(1)
    for _ in range(20):
        damaged = bytearray(image)
        for start, size in chance.choices(spans, k=3):
            damaged[start + chance.randrange(size)] = chance.randrange(256)
        assert "return = 2" in trace(desk, desk.write("b.o", bytes(damaged)), "--prog", "entry")


def test_a_test_is_traced_with_its_stubs_as_calls(desk: Desk) -> None:
    desk.compile("a", SOURCE)
    cases = """object a.o
    program entry
    test stubbed
      helper probe_read_kernel_str writes arg1 = "sh"
      helper get_smp_processor_id returns 9
      expect global total = 32
    test plain
      expect return XDP_PASS"""
    first, second = desk.skep("test", desk.write("a.skep", cases), "--trace").stdout.split(
        "plain", 1
    )
    lines = changes_by_line(first)
    assert lines[28] == ["bpf_probe_read_kernel_str() = 0", 'note.comm = "sh"']
    assert lines[12] == ["bpf_get_smp_processor_id() = 9", "asked = 9"]
    assert "state = &states[...]" in lines[32] and "stubs" not in first
    assert 'note.comm = "hello"' in changes_by_line(second)[28]


def test_a_trace_needs_the_interpreter(desk: Desk) -> None:
    assert "interpreter" in desk.error("test", "a.skep", "--trace", "--engine", "jit")
