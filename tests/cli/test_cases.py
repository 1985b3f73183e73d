"""skep test and its reports."""

import random
import re
from xml.etree import ElementTree

import pytest
from harness import BUILD, Desk

FIREWALL = BUILD / "examples/firewall.o"
LIMITER = """struct state { __u64 last; __u32 passed; };
MAP(states, PERCPU_ARRAY, __u32, struct state, 1);
static __noinline int is_lucky(void) {
  return bpf_get_prandom_u32() % 2;
}
ENTRY {
  __u32 key = 0;
  struct state *state = bpf_map_lookup_elem(&states, &key);
  if (!state)
    return XDP_ABORTED;
  __u64 now = bpf_ktime_get_ns();
  if (now - state->last < 1000000000 && !is_lucky())
    return XDP_DROP;
  state->last = now;
  state->passed++;
  return XDP_PASS;
}
SEC("tc") int route(struct __sk_buff *skb) {
  struct bpf_fib_lookup lookup = {};
  if (bpf_fib_lookup(skb, &lookup, sizeof lookup, 0) != 0) return -1;
  skb->mark += lookup.ifindex;
  return 0;
}
const struct bpf_fib_lookup *described;
"""
LIMITER_CASES = """object limiter.o
program entry
test one a second, unless lucky
  helper bpf_get_prandom_u32 returns 2, 3, 4
  clock 5s
  expect return XDP_PASS
  expect calls bpf_get_prandom_u32 = 0
  clock 5999ms  # Too soon.
  expect return XDP_DROP
  run
  expect return XDP_PASS
  run 3
  expect return XDP_DROP
  expect calls bpf_get_prandom_u32 = 3
  expect map states[0] = {"passed": 2,
                          "last": 5999000000}
"""


def failure(desk: Desk, statements: str, status: int = 1) -> str:
    desk.write("a.skep", f"test it\n{statements}\n")
    done = desk.skep("test", "a.skep", "--object", FIREWALL, status=status)
    return done.stdout + done.stderr


def test_the_example_passes_on_every_engine(desk: Desk, engine: list[str]) -> None:
    # In the kernel, printk needs tracefs.
    only = ["--filter", "a*web"] if "kernel" in engine else []
    output = desk.skep("test", BUILD / "examples/firewall.skep", *engine, *only).stdout
    assert ("1 of 1 test" if only else "5 of 5 tests") in output


def test_stubs_and_clocks_work_on_every_engine(desk: Desk, engine: list[str]) -> None:
    desk.compile("limiter", LIMITER)
    routing = """test routes
      program route
      context {"mark": 100}
      helper fib_lookup writes arg2 struct bpf_fib_lookup = {"ifindex": 7}
      expect context {"mark": 107}
      helper fib_lookup returns -22
      expect return -1"""
    desk.write("a.skep", LIMITER_CASES + routing)
    assert "2 of 2 tests passed" in desk.skep("test", "a.skep", *engine).stdout


def test_events_queues_and_faults(desk: Desk, ours: list[str]) -> None:
    source = """struct event { __u64 pid; char name[16]; } last;
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_STACK); __uint(max_entries, 4); __type(value, __u64); }
      pids SEC(".maps");
    SEC("raw_tp/x") int entry(__u64 *arguments) {
      last.pid = arguments[1];
      bpf_get_current_comm(last.name, sizeof last.name);
      bpf_map_push_elem(&pids, &last.pid, 0);
      return bpf_ringbuf_output(&ring, &last, sizeof last, 0);
    }"""
    cases = """object a.o
    test reports
      helper bpf_get_current_comm writes arg1 = "a # shell"
      map pids = [1]
      context [0, 42]
      expect event ring event = {"pid": 42, "name": "a # shell"}
      expect map pids = [42, 1]
      expect map pids = [42, 1]
      context [0]
      expect fault "of a context of 8 bytes"
    """
    desk.compile("a", source)
    assert "1 of 1" in desk.skep("test", desk.write("a.skep", cases), *ours).stdout
    desk.write("a.skep", cases.replace("expect fault", "expect printk"))
    assert "the program faulted" in desk.skep("test", "a.skep", *ours, status=1).stdout


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("expect return XDP_TX", "a.skep:2: return: expected XDP_TX (3), got XDP_PASS (2)"),
        ("packet ipv4 / udp\nexpect packet unchanged", " ^^    ^^ ipv4.ttl, ipv4.checksum"),
        ("expect packet zeroes 65", "packet: expected 65 bytes, got 64"),
        ("expect global closed_port_drops = 1", "closed_port_drops: expected 1, got 0"),
        ("packet ipv4 / udp\nexpect map services = {}", "expected no entry, got {"),
        ('expect map services[{"port": 1}] = {}', "there is no such entry"),
        (
            'packet ipv4 / udp\nexpect map services[{"protocol": 17, "port": 53}] = {"bytes": 1}',
            "].bytes: expected 1, got 28",
        ),
        ('expect printk "hello"', 'no line has "hello"'),
        ('expect fault "null"', "got none"),
        ("clock 1\nexpect calls ktime_get_ns = 1", "expected 1 call, got 0"),
    ],
)
def test_each_expectation_can_fail(desk: Desk, statements: str, message: str) -> None:
    assert message in failure(desk, statements)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("run", "a.skep:1: this test expects nothing"),
        ("\nexpct return 1", 'a.skep:3: "expct" is not a statement'),
        ("packet ipv4 dport=1", 'ipv4 has no field "dport"; it has: tos,'),
        ("packet ipv4 ttl=256", '"256" is not a number or an address of 1 byte'),
        ("packet tcp", "tcp needs ipv4 or ipv6 before it"),
        ("packet file absent.bin", "a.skep:2: absent.bin: No such file"),
        ("map blocked = [\n1", "a.skep:2: a bracket is never closed"),
        ("version 3", "reads only versions 1 to 2"),
        ("clock 1d", "is not a time"),
        ("expect map servces = {}", "a.skep:2: there is no map"),
        ("expect return TC_ACT_OK", "not a 32-bit number or a verdict of type xdp"),
        ('expect map services[{"prt": 1}] absent', "prt"),
        ("expect return 1\ntest it", "an earlier test has this name"),
    ],
)
def test_a_mistake_in_the_file_is_named(desk: Desk, statements: str, message: str) -> None:
    assert message in failure(desk, statements, status=2)


def test_files_as_people_save_them(desk: Desk) -> None:
    desk.compile("limiter", LIMITER)
    for text in (
        "\ufeff" + LIMITER_CASES,
        LIMITER_CASES.replace("\n", "\r\n"),
        LIMITER_CASES.replace("\n", "\r"),
        LIMITER_CASES.replace("\n", " \t\n\n").replace("  ", "\t").strip(),
    ):
        assert "1 of 1" in desk.skep("test", desk.write("a.skep", text)).stdout
    assert "UTF-16" in desk.error("test", desk.write("a.skep", LIMITER_CASES.encode("utf-16")))


def test_junit_keeps_names_as_text(desk: Desk) -> None:
    name = '<a & "b"> \x1b\uffff é'
    desk.write(
        "a.skep",
        f"test {name}\nexpect return 0\ntest ok\nexpect return 2\ntest x\nexpect global no = 1",
    )
    desk.skep("test", "a.skep", "--object", FIREWALL, "--junit", "out.xml", status=2)
    root = ElementTree.fromstring(desk.read("out.xml"))
    assert [root.get(each) for each in ("tests", "failures", "errors")] == ["3", "1", "1"]
    first = root.findall("testsuite/testcase")[0]
    assert first.attrib["name"].startswith('<a & "b"> ') and first.attrib["name"].endswith("é")
    assert "a.skep:2: return: expected XDP_ABORTED" in first.findtext("failure", "")


def test_coverage_counts_lines_and_branches(desk: Desk) -> None:
    desk.compile("limiter", LIMITER)
    desk.skep("test", desk.write("a.skep", LIMITER_CASES), "--coverage")
    report = desk.read("lcov.info").decode()
    lines = dict(re.findall(r"^DA:(\d+),(\d+)", report, re.M))
    assert (lines["4"], lines["8"], lines["15"], lines["21"]) == ("5", "6", "2", "0")
    assert sorted(re.findall(r"^BRDA:9,\d,\d,(.*)", report, re.M)) == ["0", "6"]
    assert sorted(re.findall(r"^BRDA:12,\d,\d,(.*)", report, re.M)) == ["1", "1", "4", "5"]
    assert re.findall(r"^BRDA:20,\d,\d,(.*)", report, re.M) == ["-", "-"]
    assert all(f"FNDA:{each}\n" in report for each in ("6,entry", "5,is_lucky", "0,route"))
    assert "interpreter" in desk.error("test", "a.skep", "--coverage", "--engine", "jit")


def test_writes_and_results_serve_calls_in_turn(desk: Desk, engine: list[str]) -> None:
    source = """struct { int first, guard; char name[12]; int last; } seen = {.guard = 5};
    int failures;
    ENTRY {
      failures = bpf_probe_read_kernel(&seen.first, sizeof seen.first, 0) != 0;
      failures += bpf_probe_read_kernel(seen.name, sizeof seen.name, 0) != 0;
      failures += bpf_probe_read_kernel(&seen.last, sizeof seen.last, 0) != 0;
      return 0;
    }"""
    desk.compile("a", source)
    cases = """object a.o
    helper probe_read_kernel writes arg1 int = 3
    test in turn, in place of the set-up's
      helper probe_read_kernel writes arg1 int = 7
      helper probe_read_kernel returns -14
      helper probe_read_kernel writes arg1 = "a long name"
      helper probe_read_kernel returns 0
      helper probe_read_kernel writes arg1 int = 1000
      expect global seen = {"first": 7, "guard": 5, "name": "a long name", "last": 1000}
      expect global failures = 1
      run
      expect global seen = {"first": 1000, "guard": 5, "last": 1000}
      helper probe_read_kernel writes arg1 = "sh"
      expect global seen = {"guard": 5, "name": "sh"}
    test the set-up's
      expect global seen = {"first": 3, "last": 3}"""
    assert "2 of 2 tests passed" in desk.skep("test", desk.write("a.skep", cases), *engine).stdout


def test_a_late_line_of_printk_is_seen(desk: Desk) -> None:
    desk.compile("a", 'int runs; ENTRY { bpf_printk("run %d", ++runs); return 0; }')
    desk.skep("test", desk.write("a.skep", "object a.o\ntest it\nrun 1500\nexpect printk run 1500"))


STATEFUL = """
#define KEYLESS(name, kind, flags) struct { __uint(type, BPF_MAP_TYPE_##kind); \\
    __uint(max_entries, 8); __uint(map_flags, flags); __type(value, __u32); } name SEC(".maps")
MAP(array, ARRAY, __u32, __u32, 100000); MAP(each, PERCPU_ARRAY, __u32, __u32, 8);
MAP(hash, HASH, __u32, __u32, 8); MAP(recent, LRU_HASH, __u32, __u32, 3);
MAP(trie, LPM_TRIE, __u64, __u32, 8, __uint(map_flags, BPF_F_NO_PREALLOC););
MAP(devices, DEVMAP, __u32, __u32, 8); KEYLESS(queue, QUEUE, 0);
KEYLESS(bloom, BLOOM_FILTER, BPF_F_ZERO_SEED);  // Or each process has its own false positives.
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
struct inner { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __u32); __type(value, __u32);
               __uint(max_entries, 8); } first SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); __uint(max_entries, 8); __type(key, __u32);
         __array(values, struct inner); } outer SEC(".maps") = {.values = {&first}};
MAP(jumps, PROG_ARRAY, __u32, __u32, 2);
const volatile __u32 constant; __u32 key, data = 5, trail;
static __always_inline void note(__u32 number) { trail = trail * 31 + number; }
static __always_inline void touch(void *map, void *at) {
  __u32 *value = map ? bpf_map_lookup_elem(map, at) : 0;
  note(value ? *value : 77);
  if (map) bpf_map_update_elem(map, at, &data, 0);
}
static long visit(void *map, __u32 *at, __u32 *value, void *unused) { return note(*at), 0; }
SEC("xdp") int leaf(struct xdp_md *ctx) { return note(9), trail; }
ENTRY {
  __u64 prefix = 32 | (__u64)key << 32; __u32 top = 0;
  note(constant); note(data++); note(bpf_ktime_get_ns());
  touch(&array, &key); touch(&each, &key); touch(&hash, &key); touch(&recent, &key);
  touch(&trie, &prefix); touch(bpf_map_lookup_elem(&outer, &key), &key);
  bpf_for_each_map_elem(&hash, visit, 0, 0); bpf_for_each_map_elem(&recent, visit, 0, 0);
  note(bpf_redirect_map(&devices, key, 0));
  bpf_map_peek_elem(&queue, &top); note(top); bpf_map_push_elem(&queue, &data, 0);
  note(bpf_map_peek_elem(&bloom, &key)); bpf_map_push_elem(&bloom, &key, 0);
  note(bpf_ringbuf_query(&ring, BPF_RB_PROD_POS)); bpf_ringbuf_output(&ring, &key, 4, 0);
  bpf_tail_call(ctx, &jumps, 0);
  return trail;
}
"""


def test_no_case_sees_what_another_left(desk: Desk, ours: list[str]) -> None:
    desk.compile("a", STATEFUL)
    chance = random.Random(1)
    changes = ["set data = {}", "map outer[{}] = []", "map devices[{}] = 1", "map hash[{}] = 4"]
    changes += ["map jumps[0] = leaf", "clock {}", "map outer[0] absent"]
    text = "object a.o\nprogram entry\nclock 1\n"
    for number in range(24):
        text += f"test <{number}>\nset constant = {chance.randrange(2)}\n"
        for _ in range(chance.randrange(1, 7)):
            change = chance.choice(changes).format(chance.randrange(5))
            text += f"{change}\nset key = {chance.randrange(5)}\nrun\n"
        text += "expect return 0\n"  # Which fails, and so shows the trail.

    def list_trails(*flags: str) -> list[str]:
        output = desk.skep("test", desk.write("a.skep", text), *ours, *flags, status=1).stdout
        return re.findall(r"got (-?\d+)", output)

    alone = [list_trails("--filter", f"<{number}>")[0] for number in range(24)]
    assert list_trails() == alone and len(set(alone)) > 20


def test_an_error_names_the_statement_or_else_the_flag_that_would_help(desk: Desk) -> None:
    desk.compile("limiter", LIMITER)

    def output(statement: str, *flags: str) -> str:
        desk.write("a.skep", f"object limiter.o\ntest a\n  {statement}\n  expect return 0\n")
        return desk.skep("test", "a.skep", *flags, status=2).stdout

    assert 'one of its programs with a line "program NAME": entry, route' in output("run")
    assert "limiter.o: set absent: no such variable" in output("set absent = 1")
    assert "limiter.o: --set absent: no such variable" in output("run", "--set", "absent=1")
