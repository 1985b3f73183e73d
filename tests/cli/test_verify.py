"""`skep verify`, and the verifying that `skep run` does first."""

import json
from typing import Any

import pytest
from harness import SHARED, Desk

# Each flag test doubles the paths, unless the kernel can read the flag.
NOISY = """
const volatile int verbose;
char table[1 << 20];
#define TRACE(n) do { if (verbose) { bpf_printk("at %d", n); seen += 1 << n; } } while (0)
static __always_inline int walk(void) {
  int seen = 0;
#pragma unroll
  for (int i = 0; i < 18; i++)
    TRACE(i);
  return seen;
}
ENTRY { return table[walk()]; }
"""
OVERRUN = """MAP(rows, ARRAY, __u32, char[16], 1);
ENTRY {
  int key = 0;
  char *row = bpf_map_lookup_elem(&rows, &key);
  __u32 index = bpf_get_prandom_u32() & 31;
  return row ? row[index] : 0;
}"""


def verify(desk: Desk, *arguments: str, status: int = 0) -> Any:
    return json.loads(desk.skep("verify", *arguments, "--json", status=status).stdout)["programs"]


def test_a_debug_macro_is_too_costly_only_before_5_4_144(desk: Desk) -> None:
    old, new = verify(
        desk, desk.compile("a", NOISY), "--kernel", "5.4.143,5.4", "--explain", status=1
    )
    assert (old["verdict"], old["processed_insns"]) == ("reject", 1000001)
    assert "too large" in old["message"] and old["insns"] < 1000
    assert (new["verdict"], new["kernel"], new["profile"]) == ("accept", "5.4", "5.4.250")
    assert (old["costs"][0]["kind"], old["costs"][0]["name"]) == ("macro", "TRACE")
    assert next(each["name"] for each in old["costs"] if each["kind"] == "function") == "walk"
    assert old["obstacles"][0]["holder"].startswith("r")


def test_a_loop_is_named(desk: Desk) -> None:
    source = "volatile int x;\nENTRY {\n  for (int i = 0; i < 5000; i++) x = i;\n  return 0;\n}"
    top = verify(desk, desk.compile("a", source), "--explain")[0]["costs"][0]
    assert top["kind"] == "loop" and top["name"].startswith("a.c:3:") and top["caused"] > 10000


def test_a_rejection_has_its_line_value_origin_and_fix(desk: Desk) -> None:
    message = verify(desk, desk.compile("a", OVERRUN), status=1)[0]["message"]
    for part in [
        "a.c:6:",
        "value of 16 bytes",
        "from 0 to 31",
        "comes from",
        "a.c:5:",
        "usual fix",
    ]:
        assert part in message


@pytest.mark.parametrize(
    "body, cause",
    [
        ("return *(char *)(long)ctx->data;", "may not be that long"),
        ("int key = 0; return *(int *)bpf_map_lookup_elem(&m, &key);", "may be null"),
        ("ctx->data = 0; return 0;", "cannot write 4 bytes at offset 0"),
        ("return bpf_skb_vlan_pop((void *)ctx);", "cannot call bpf_skb_vlan_pop"),
        ("return !bpf_ringbuf_reserve(&ring, 8, 0);", "still held"),
        ("while (bpf_get_prandom_u32()) {} return 0;", "never end"),
    ],
    ids=range(6),
)
def test_common_mistakes(desk: Desk, body: str, cause: str) -> None:
    ring = 'struct { __uint(type, 27); __uint(max_entries, 4096); } ring SEC(".maps");'
    desk.compile("a", f"MAP(m, HASH, int, int, 1); {ring} ENTRY {{ {body} }}")
    assert cause in verify(desk, "a.o", status=1)[0]["message"]


def test_all_kernels_say_what_they_lack(desk: Desk) -> None:
    desk.compile("a", "ENTRY { return bpf_ktime_get_tai_ns(); }")
    table = desk.skep("verify", "a.o", "--kernel", "all", status=1).stdout
    assert "came in Linux 6.1" in table and table.count(" reject ") == 4
    assert "5.4 to 7.3" in desk.error("verify", "a.o", "--kernel", "4.19")


def test_budget_against_and_log(desk: Desk) -> None:
    desk.compile("old", "ENTRY { return 0; }")
    desk.compile("new", NOISY)
    assert verify(desk, "new.o", "--against", "old.o")[0]["processed_insns_before"] == 2
    assert not verify(desk, "new.o", "--budget", "80")[0]["over_budget"]
    assert verify(desk, "new.o", "--budget", "0.001", status=1)[0]["over_budget"]
    log = desk.skep("verify", "old.o", "--log").stdout
    assert "1: (95) exit" in log and "processed 2 insns (limit 1000000)" in log


def test_an_inner_map_can_be_described(desk: Desk) -> None:
    source = """
    struct { int type, key, value, entries, flags; } tables_1 SEC("maps") = {12, 4, 4, 1};
    ENTRY {
      int key = 0;
      void *inner = bpf_map_lookup_elem(&tables_1, &key);
      long *value = inner ? bpf_map_lookup_elem(inner, &key) : 0;
      return value ? *value >> 32 : 0;
    }
    """
    assert verify(desk, desk.compile("a", source), status=1)[0]["verdict"] == "unknown"
    assert verify(desk, "a.o", "--inner", "tables_*=array:4:8:9")[0]["verdict"] == "accept"
    assert (
        verify(desk, "a.o", "--inner", "tables_*=array:4:4:9", status=1)[0]["verdict"] == "reject"
    )


def test_the_running_kernel_can_be_asked(desk: Desk, kernel: list[str]) -> None:
    found = verify(desk, desk.compile("a", "ENTRY { return 2; }"), "--kernel", "running", "--real")
    assert (found[0]["real"]["verdict"], found[0]["real"]["processed_insns"]) == ("accept", 2)


def test_run_verifies_first(desk: Desk, ours: list[str]) -> None:
    desk.compile("a", "ENTRY { return *(char *)(long)ctx->data; }")
    assert "--no-verify" in desk.error("run", "a.o", *ours, status=1)
    assert desk.run("a.o", "--no-verify", *ours)["retval"] == 0


def test_what_has_no_verdict_runs_checked(desk: Desk) -> None:
    desk.compile("a", 'SEC("fentry/f") int entry(long **ctx) { return *ctx[0] = 0; }')
    message = desk.error("run", "a.o", "--unchecked", status=1)
    assert "runs checked" in message and "null pointer" in message


def test_the_flame_graph_works_in_a_browser(desk: Desk) -> None:
    image = desk.read(desk.compile("a", NOISY.replace("walk", "a_name_of_this_length")))
    desk.write("a.o", image.replace(b"a_name_of_this_length", b"<img src=x></script>&"))
    desk.skep("verify", "a.o", "--set", "verbose=1", "--flame", "out.html")
    page = desk.browse("out.html#trace")
    assert "&lt;img src=x&gt;&lt;/script&gt;&amp;</p>" in page
    assert 'class="box match"' in page and " instructions match (" in page


@pytest.mark.skipif(not SHARED.is_dir(), reason="there is no folder ../shared")
def test_the_budget_cases_get_each_kernels_verdict_and_count(desk: Desk) -> None:
    desk.tool(SHARED / "cases/budget/build", ".")
    lines = (SHARED / "cases/budget/README.md").read_text().splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.count(" | ") == 6]
    builds = ["quiet.o", "flag.o", "flag.o --set verbose=1", "map.o", "calls.o", "deep.o"]
    assert len(rows) > 2
    for kernel, *cells in rows[1:]:
        for build, cell in zip(builds, cells):
            status = 0 if cell.isdigit() else 1
            done = desk.skep("verify", *build.split(), "--kernel", kernel, "--json", status=status)
            count = json.loads(done.stdout)["programs"][0]["processed_insns"]
            assert count == (int(cell) if cell.isdigit() else 1_000_001), (kernel, build)
