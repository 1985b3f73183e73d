"""`skep link`, and several objects given to other commands."""

import itertools
import json

import pytest
from harness import Desk

MAIN = """
extern int shared;
extern int add(int x);
extern struct { __uint(type, BPF_MAP_TYPE_ARRAY); } table SEC(".maps");
static volatile int own = 1;
static __noinline int helper(void) { return own; }
__weak int choice(void) { return 50000; }
ENTRY {
  int key = 0, sum = add(helper()), *cell = bpf_map_lookup_elem(&table, &key);
  return sum + shared + choice() + (cell ? *cell : 0);
}
"""
OTHER = """
int shared = 300;
MAP(table, ARRAY, __u32, int, 1);
static volatile int own = 20;
static __noinline int helper(void) { return own; }
int choice(void) { return 60000; }
__hidden int add(int x) {
  int key = 0, value = 4000;
  bpf_map_update_elem(&table, &key, &value, 0);
  return x + helper();
}
"""


def test_symbols_resolve_in_either_order(desk: Desk, engine: list[str]) -> None:
    objects = [desk.compile("main", MAIN), desk.compile("other", OTHER)]
    for order in (objects, objects[::-1]):
        result = desk.run(*order, *engine)
        assert result["retval"] == 64321
        assert {result["globals"]["own"], result["globals"]["own#2"]} == {1, 20}


def test_the_output_is_reproducible_and_links_again(desk: Desk) -> None:
    desk.skep("link", desk.compile("main", MAIN), desk.compile("other", OTHER), "-o", "one.o")
    desk.skep("link", desk.folder / "main.o", "other.o", "-o", "two.o")
    assert desk.read("one.o") == desk.read("two.o")
    desk.skep("link", "one.o", "-o", "one.o")
    assert desk.run("one.o")["retval"] == 64321
    desk.tool("/usr/sbin/bpftool", "gen", "object", "three.o", "two.o")
    assert desk.run("three.o")["retval"] == 64321
    assert "table" in desk.tool("/usr/sbin/bpftool", "gen", "skeleton", "two.o")


@pytest.mark.parametrize("main_flag, other_flag", [("-g0", "-g0"), ("-g", "-g0"), ("-g0", "-g")])
def test_objects_without_btf(
    desk: Desk, engine: list[str], main_flag: str, other_flag: str
) -> None:
    desk.compile("a", "extern int v, f(int); ENTRY { return f(v); }", main_flag)
    desk.compile("b", "int v = 6; int f(int x) { return x * 7; }", other_flag)
    assert desk.run("a.o", "b.o", *engine)["retval"] == 42


def test_libraries_come_in_only_when_needed(desk: Desk) -> None:
    desk.compile("main", "int ping(int); __weak int maybe(void); ENTRY { return ping(1); }")
    libraries = [
        desk.compile("a", "int pong(int); int base = 40; int ping(int x) { return pong(x); }"),
        desk.compile("b", "extern int base; int pong(int x) { return base + x + 1; }"),
        desk.compile("c", "int lost(void); int entry(void) { return lost(); } int maybe;"),
    ]
    for order in itertools.permutations(libraries):
        flags = [word for library in order for word in ("--library", library)]
        desk.skep("link", *flags, "main.o", "-o", "out.o")
        result = desk.run("out.o")
        assert (result["retval"], result["globals"]) == (42, {"base": 40})


def test_weak_maps_become_one(desk: Desk, engine: list[str]) -> None:
    shared = "MAP(m, HASH, int, int, 4) __weak;"
    put = "{ int key = %d; return bpf_map_update_elem(&m, &key, &key, 0)%s; }"
    desk.compile("a", shared + "int f(void); ENTRY " + put % (1, " + f()"))
    desk.compile("b", shared + "int f(void) " + put % (2, ""))
    assert sorted(each["key"] for each in desk.run("a.o", "b.o", *engine)["maps"]["m"]) == [1, 2]
    desk.compile("c", "MAP(m, HASH, int, int, 8) __weak;")
    assert "max_entries 8" in desk.error("run", "a.o", "b.o", "c.o", *engine)


def test_a_program_array_may_hold_another_objects_program(desk: Desk, engine: list[str]) -> None:
    source = """
    int leaf(struct xdp_md *);
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 3); __type(key, __u32);
             __array(values, int(struct xdp_md *)); } jumps SEC(".maps") = {.values = {[2] = leaf}};
    ENTRY { bpf_tail_call(ctx, &jumps, 2); return 1; }
    """
    desk.compile("b", 'SEC("xdp") int leaf(struct xdp_md *ctx) { return 77; }')
    assert desk.run("b.o", desk.compile("a", source), "--prog", "entry", *engine)["retval"] == 77


def test_types_are_kept_once(desk: Desk) -> None:
    node = "struct node { struct node *next; struct leaf *leaf; };"
    desk.compile("a", node + "struct node a;")
    desk.compile("b", "struct leaf { int x; } leaf;" + node + "struct node b;")
    types = json.loads(desk.skep("inspect", "a.o", "b.o", "--types", "--json").stdout)["types"]
    assert sorted(each["name"] for each in types) == ["leaf", "node"]


def test_every_problem_is_told_at_once_and_nothing_is_lost(desk: Desk) -> None:
    source = """int lost(void); long odd(long); extern int gone;
    int twice(void) { return 1; }
    ENTRY { return lost() + odd(1) + gone; }
    """
    before = desk.read(desk.compile("a", source))
    desk.compile("b", "int odd(int x) { return x; }\nint twice(void) { return 2; }")
    message = desk.error("link", "a.o", "b.o", "-o", "a.o")
    assert "lost is not defined\n  used by entry in a.o (" in message and "a.c:3:" in message
    assert "gone is not defined" in message
    assert "twice is defined twice" in message and "a.c:2:" in message and "b.c:2:" in message
    assert "int odd(int x)" in message and "long odd(long)" in message
    assert desk.read("a.o") == before
    alone = desk.error("run", "a.o")
    assert "lost is not defined" in alone and "gone is not defined" in alone


def test_a_weak_function_may_be_absent(desk: Desk, engine: list[str]) -> None:
    desk.compile("a", "__weak int extra(void); ENTRY { return extra ? extra() : 3; }")
    assert desk.run("a.o", *engine)["retval"] == 3


def test_integers_of_one_size_agree_whatever_their_signs(desk: Desk) -> None:
    desk.compile("a", "extern unsigned limit; ENTRY { return limit; }")
    desk.compile("b", "int limit = 7;")
    assert desk.run("a.o", "b.o")["retval"] == 7


def test_an_extern_keeps_its_size(desk: Desk) -> None:
    desk.compile("a", "extern long CONFIG_HZ __kconfig; ENTRY { return CONFIG_HZ; }")
    desk.skep("link", "a.o", "-o", "out.o")
    assert "size=8 (VAR 'CONFIG_HZ')" in desk.tool(
        "/usr/sbin/bpftool", "btf", "dump", "file", "out.o"
    )


def test_a_partial_link_leaves_what_is_undefined_for_the_next(desk: Desk) -> None:
    desk.compile("main", MAIN)
    desk.compile("more", "extern int shared, add(int); int more(void) { return add(shared); }")
    assert "add is not defined" in desk.error("link", "main.o", "more.o", "-o", "part.o")
    desk.skep("link", "--partial", "main.o", "more.o", "-o", "part.o")
    externs = json.loads(desk.skep("inspect", "part.o", "--json").stdout)["externs"]
    assert sorted(each["name"] for each in externs) == ["add", "shared", "table"]
    assert "add is not defined" in desk.error("run", "part.o")
    assert desk.run("part.o", desk.compile("other", OTHER))["retval"] == 64321
    desk.compile("wrong", "extern long shared; long peek(void) { return shared; }")
    assert "different types" in desk.error("link", "-r", "part.o", "wrong.o", "-o", "out.o")


def test_bpftool_finishes_a_partial_link(desk: Desk) -> None:
    desk.compile("a", "extern int v, f(int); ENTRY { return f(v); }")
    desk.compile("b", "int v = 6; int f(int x) { return x * 7; }")
    desk.skep("link", "-r", "a.o", "-o", "part.o")
    desk.tool("/usr/sbin/bpftool", "gen", "object", "whole.o", "part.o", "b.o")
    assert desk.run("whole.o")["retval"] == 42
