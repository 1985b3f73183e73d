"""How the records of ring buffers and perf event arrays get their types."""

from typing import Any

import pytest
from harness import Desk

# Each struct has the same size, so that size tells nothing.
COMMON = """struct first { __u32 a, b; }; struct second { __u16 c, d; __u32 e; };
struct line { __u32 length; char text[60]; };
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); } perf SEC(".maps");
struct decoy { __u64 wrong; }; MAP(decoys, ARRAY, __u32, struct decoy, 1);
#define SEND(pointer, size) bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, pointer, size)
#define LOOK_UP(map) ({ int k = 0; void *p = bpf_map_lookup_elem(&map, &k); if (!p) return 0; p; })
"""
LOCALS = """ENTRY {
  struct first one = {1, 2};
  SEND(&one, sizeof one);
  struct second *two = bpf_ringbuf_reserve(&ring, sizeof *two, 0);
  if (!two) return 0;
  *two = (struct second){3, 4, 5};
  bpf_ringbuf_submit(two, 0);
  return 0;
}"""


def events(desk: Desk, source: str, *flags: str, has_dwarf: bool = True) -> list[Any]:
    desk.compile("a", COMMON + source)
    if not has_dwarf:
        desk.tool("llvm-strip-19", "-g", "a.o")
    found = sorted(desk.run("a.o", *flags)["events"], key=lambda event: str(event["map"]))
    return [event["value"] for event in found]


def test_locals_have_the_types_that_dwarf_gives(desk: Desk) -> None:
    assert events(desk, LOCALS) == [{"a": 1, "b": 2}, {"c": 3, "d": 4, "e": 5}]
    assert events(desk, LOCALS, "--event-type", "ring=first")[1] == {"a": 0x40003, "b": 5}


def test_size_alone_is_no_evidence(desk: Desk) -> None:
    assert events(desk, LOCALS, has_dwarf=False)[1] == "0300040005000000"
    anchored = "const struct second *unused;" + LOCALS
    assert events(desk, anchored, has_dwarf=False)[1] == {"c": 3, "d": 4, "e": 5}


@pytest.mark.parametrize("has_dwarf", [True, False])
def test_values_and_globals_are_followed_into_calls(desk: Desk, has_dwarf: bool) -> None:
    source = """struct room { __u64 used; struct line line; };
    MAP(heap, ARRAY, __u32, struct room, 1);
    struct second kept = {1, 2, 3};
    int letters = 2;
    static __noinline void send(void *ctx, void *data, __u32 size) { SEND(data, size); }
    ENTRY {
      struct room *room = LOOK_UP(heap);
      room->line.length = 2;
      __builtin_memcpy(room->line.text, "hi", 2);
      send(ctx, &room->line, 4 + (letters & 31));
      bpf_ringbuf_output(&ring, &kept, sizeof kept, 0);
      return 0;
    }"""
    expected = [{"length": 2, "text": "hi"}, {"c": 1, "d": 2, "e": 3}]
    assert events(desk, source, has_dwarf=has_dwarf) == expected


def test_a_buffer_has_the_type_that_it_is_cast_to(desk: Desk) -> None:
    source = """struct buffer { char bytes[256]; }; MAP(heap, ARRAY, __u32, struct buffer, 1);
    ENTRY { struct first *one = LOOK_UP(heap); one->a = 7; SEND(one, sizeof *one); return 0; }"""
    assert events(desk, source) == [{"a": 7, "b": 0}]


def test_types_share_a_buffer_only_if_their_sizes_differ(desk: Desk) -> None:
    source = """#define PUT(type, ...) { struct type it = {__VA_ARGS__}; \\
        bpf_ringbuf_output(&ring, &it, sizeof it, 0); }
    ENTRY { PUT(first, 1, 2) PUT(line, 3, "abc") PUT(second, 4, 5, 6) return 0; }"""
    expected = ["0100000002000000", {"length": 3, "text": "abc"}, "0400050006000000"]
    assert events(desk, source) == expected


def test_a_packet_after_the_struct_is_kept(desk: Desk) -> None:
    source = """ENTRY {
      struct first one = {1, 2};
      bpf_perf_event_output(ctx, &perf, 12ULL << 32 | BPF_F_CURRENT_CPU, &one, sizeof one);
      return 0;
    }"""
    packet = bytes(range(1, 65))
    expected = {"a": 1, "b": 2, "#rest": packet[:12].hex()}
    assert events(desk, source, "--data", desk.write("packet", packet)) == [expected]
