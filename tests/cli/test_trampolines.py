"""`skep run --attach`, on our own engines. The kernel's trampolines are tested in a guest."""

from harness import Desk

TRACED = """
static __noinline int scale(int x, int y) { return x * y; }
static __noinline int pruned(int unused, struct __sk_buff *skb) { return skb->len + 1; }
__noinline int policy(struct __sk_buff *skb, int x) { return skb->len + x; }
MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
SEC("tc") int leaf(struct __sk_buff *skb) { return 5; }
SEC("tc") int entry(struct __sk_buff *skb) {
  return scale(skb->len, skb->ifindex + 2) + pruned(0, skb) + policy(skb, 1000);
}
"""
UNTOUCHED = 64 * 3 + 65 + 1064


def trace(desk: Desk, source: str, choice: str = "") -> list[str]:
    tracer = desk.compile("tracer", source)
    return [desk.compile("traced", TRACED), "--prog", "entry", "--attach", tracer + choice]


def test_fexit_sees_the_arguments_and_then_the_result(desk: Desk, ours: list[str]) -> None:
    source = """
    int seen[4];
    SEC("fexit/scale") int after(__u64 *ctx) {
      seen[0] = ctx[0]; seen[1] = ctx[1]; seen[2] = ctx[2]; seen[3] = bpf_get_func_arg_cnt(ctx);
      return 0;
    }
    """
    result = desk.run(*trace(desk, source), *ours)
    assert (result["retval"], result["globals"]["seen"]) == (UNTOUCHED, [64, 3, 192, 2])


def test_a_dropped_argument_leaves_five_raw_registers(desk: Desk, ours: list[str]) -> None:
    source = """
    struct sk_buff { long other; unsigned len; } __attribute__((preserve_access_index));
    int length, result;
    SEC("fexit") int after(__u64 *ctx) {
      length = ((struct sk_buff *)ctx[0])->len; result = ctx[5];
      return 0;
    }
    """
    result = desk.run(*trace(desk, source, ":after=pruned"), *ours)
    assert result["globals"] == {"length": 64, "result": 65}


def test_freplace_takes_the_arguments_and_shares_maps(desk: Desk, ours: list[str]) -> None:
    source = """
    MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
    SEC("freplace/policy") int better(struct __sk_buff *skb, int x) {
      bpf_tail_call(skb, &jumps, 0);
      return 2 * x + skb->len;
    }
    """
    arguments = [*trace(desk, source), *ours]
    assert desk.run(*arguments)["retval"] == UNTOUCHED + 1000
    desk.write("maps.json", '{"jumps": {"0": "leaf"}}')
    assert desk.run(*arguments, "--maps", "maps.json")["retval"] == UNTOUCHED - 1064 + 5


def test_a_tracer_keeps_a_program_array_of_its_own(desk: Desk, ours: list[str]) -> None:
    source = """
    MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
    int count;
    SEC("fentry/entry") int again(void *ctx) { ++count; bpf_tail_call(ctx, &jumps, 0); return 0; }
    """
    desk.write("maps.json", '{"jumps#2": {"0": "again"}}')
    assert desk.run(*trace(desk, source), "--maps", "maps.json", *ours)["globals"] == {"count": 34}


def test_a_tracers_fault_has_its_own_line(desk: Desk, ours: list[str]) -> None:
    source = 'SEC("fentry/scale") int before(__u64 *ctx) {\n  return ctx[2];\n}'
    assert "tracer.c:2:" in desk.error("run", *trace(desk, source), *ours, status=1)


def test_what_cannot_be_attached_is_explained(desk: Desk) -> None:
    missing = 'SEC("fentry/inlined") int before(void *ctx) { return 0; }'
    assert "entry, scale, pruned, policy" in desk.error("run", *trace(desk, missing))
    static = 'SEC("freplace/scale") int other(int x, int y) { return 0; }'
    assert "scale is static" in desk.error("run", *trace(desk, static), status=1)
    unlike = 'SEC("freplace/policy") int other(int x) { return 0; }'
    assert "cannot replace int policy(" in desk.error("run", *trace(desk, unlike), status=1)
