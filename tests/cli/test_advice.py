"""Each fix that the verifier suggests makes a program load, and keeps what the program does.

A case is C in which «old¦new» marks the fix. Where our engines can run it, the old program runs
unverified, and both must give the case's result.
"""

import json
import re
from dataclasses import dataclass

import pytest
from harness import BUILD, CLANG, PRELUDE, ROOT, Desk

KERNEL_TYPES = BUILD / "tests/verifier/kernel_types.o"
COMMON = """
#define TC SEC("tc") int entry(struct __sk_buff *ctx)
#define DATA ((__u8 *)(long)ctx->data)
#define END ((__u8 *)(long)ctx->data_end)
#define KPTR __attribute__((btf_type_tag("kptr")))
#define RING struct { __uint(type, 27); __uint(max_entries, 4096); } ring SEC(".maps");
#define LOOK(T, map) int key = 0; T *v = bpf_map_lookup_elem(&map, &key); if (!v) return 99;
#define LOCKED struct locked { struct bpf_spin_lock lock; int n; };
#define PER_CPU MAP(room, PERCPU_ARRAY, int, struct big, 1);
#define TASKS struct task_struct { int pid; } __attribute__((preserve_access_index));
#define NUMBERS struct bpf_iter_num { long word; }; \\
  extern int bpf_iter_num_new(struct bpf_iter_num *, int, int) __ksym; \\
  extern int *bpf_iter_num_next(struct bpf_iter_num *) __ksym; \\
  extern void bpf_iter_num_destroy(struct bpf_iter_num *) __ksym;
volatile long three = 3, zero, minus = -1;
"""
PACKET = bytes(range(1, 65))


@dataclass
class Case:
    advice: str
    source: str
    result: int | None  # None if only a real kernel could run it.
    kernel: str = "6.18"
    says: str = ""
    ran_before: bool = True  # False if the mistake also faults when it is run.
    flags: str = "-mcpu=v3"

    def compile(self, desk: Desk, is_fixed: bool) -> str:
        def choose(text: str) -> str:
            return re.sub("«(.*?)¦(.*?)»", r"\2" if is_fixed else r"\1", text, flags=re.DOTALL)

        flags = ["-w", "-include", "common.h", *choose(self.flags).split()]
        name = "new" if is_fixed else "old"
        licence = "" if "license" in self.source else PRELUDE.splitlines()[-1]
        desk.write("common.h", "\n".join([*PRELUDE.splitlines()[:-1], licence, COMMON]))
        desk.write(f"{name}.c", choose(self.source))
        desk.tool(*CLANG, "-g", *flags, "-c", f"{name}.c")
        return f"{name}.o"


CASES = {
    "null": Case(
        "test it against NULL first",
        """MAP(m, ARRAY, int, int, 1);
        ENTRY { int key = 0, *v = bpf_map_lookup_elem(&m, &key);
          «¦if (!v) return 0;» return *v += 7; }""",
        7,
        kernel="6.1",
    ),
    "index": Case(
        "test the index or size with an unsigned comparison",
        """char table[10] = {1, 2, 3, 4};
        ENTRY { unsigned long i = three; «¦if (i >= 10) return 0;» return table[i]; }""",
        4,
    ),
    "index tested in a copy": Case(
        "add barrier_var()",
        """char table[10] = {1, 2, 3, 4};
        ENTRY { unsigned long i = three - 1;
          «¦barrier_var(i);» if (i >= 9) return 0; return table[i + 1]; }""",
        4,
    ),
    "size": Case(
        "test the index or size with an unsigned comparison",
        """TC { __u8 b[8] = {}; unsigned long n = three; if (n == 0) return 0;
          «¦barrier_var(n); if (n > 8 || n < 1) return 0;»
          bpf_skb_load_bytes(ctx, 0, b, n); return b[2]; }""",
        3,
    ),
    "empty size": Case(
        "test that it is not zero first",
        """TC { __u8 b[8] = {}; unsigned long n = three & 7; «¦if (n == 0) return 0;»
          bpf_skb_load_bytes(ctx, 0, b, n); return b[2]; }""",
        3,
    ),
    "packet end": Case(
        "compare this very pointer",
        "ENTRY { __u8 *p = DATA; «¦if (p + 6 > END) return 0;» return p[5]; }",
        6,
    ),
    "wide packet offset": Case(
        "test the variable offset against a limit",
        """ENTRY { unsigned long n = (__u16)three; «¦if (n > 1500) return 0;»
          __u8 *p = DATA + 14 + n; if (p + 1 > END) return 0; return *p; }""",
        18,
    ),
    "stale packet": Case(
        "load data and data_end from the context again",
        """TC { __u8 *p = DATA, ttl = 9; if (p + 34 > END) return 0;
          bpf_skb_store_bytes(ctx, 22, &ttl, 1, 0);
          «¦p = DATA; if (p + 34 > END) return 0;»
          return p[22] + p[23]; }""",
        33,
        says=r"may have moved at \S*old.c:2:",
    ),
    "packet moved by a function": Case(
        "load data and data_end from the context again",
        """static __noinline int pull(struct __sk_buff *ctx) { return bpf_skb_pull_data(ctx, 40); }
        TC { __u8 *volatile p = DATA + 2; if (p + 34 > END) return 0;
          if (pull(ctx)) return 0;
          «¦p = DATA + 2; if (p + 34 > END) return 0;»
          return p[1]; }""",
        4,
        says=r"may have moved at \S*old.c:1:",
    ),
    "other memory": Case(
        "read other memory with bpf_probe_read_kernel()",
        """SEC("kprobe/f") int entry(long *registers) {
          int *p = (int *)registers[0], n = 0;
          if (p) «n = *p¦bpf_probe_read_kernel(&n, sizeof n, p)»; return n + 5; }""",
        5,
    ),
    "padding": Case(
        "initialise the whole variable",
        """struct key { char a; int b; }; MAP(m, HASH, struct key, int, 1);
        ENTRY { struct key k; «¦__builtin_memset(&k, 0, sizeof k);» k.a = three; k.b = three;
          int n = 8; bpf_map_update_elem(&m, &k, &n, 0);
          int *v = bpf_map_lookup_elem(&m, &k); return v ? *v : 0; }""",
        8,
        kernel="5.4",
    ),
    "leak": Case(
        "release it on every path",
        """RING ENTRY { char *e = bpf_ringbuf_reserve(&ring, 8, 0);
          if (!e) return 0;
          if (zero) { «¦bpf_ringbuf_discard(e, 0);» return 1; }
          if (three) *e = 1;
          bpf_ringbuf_submit(e, 0); return 2; }""",
        2,
        says=r"skips the release at \S*old.c:3:",
    ),
    "lock left held": Case(
        "release it on every path",
        """LOCKED MAP(m, ARRAY, int, struct locked, 1);
        ENTRY { LOOK(struct locked, m) bpf_spin_lock(&v->lock);
          if (v->n) { «¦bpf_spin_unlock(&v->lock);» return 1; }
          v->n = 4; bpf_spin_unlock(&v->lock); return v->n; }""",
        4,
        says=r"skips the release at \S*old.c:3:",
    ),
    "use after release": Case(
        "release it only after its last use",
        """RING ENTRY { volatile char *e = bpf_ringbuf_reserve(&ring, 8, 0); if (!e) return 0;
          *e = 6; «bpf_ringbuf_submit(e, 0);¦»
          int n = *e; «¦bpf_ringbuf_submit(e, 0);» return n; }""",
        6,
        says=r"released at \S*old.c:2:",
        ran_before=False,
    ),
    "moved context": Case(
        "leave the pointer as it was given",
        """TC { «__u32 *p = &ctx->cb[1]; barrier_var(p);¦»
          ctx->cb[1] = three; return «*p¦ctx->cb[1]»; }""",
        3,
        ran_before=False,
    ),
    "result": Case(
        "return the constant that each outcome calls for",
        """SEC("cgroup_skb/ingress") int entry(void *ctx) {
          int status = minus; return «status¦status == 1 ? 1 : 0»; }""",
        0,
        ran_before=False,
    ),
    "no result": Case(
        "a function must return a value on every path",
        "ENTRY { zero = 1; «¦return 2;» }",
        2,
        ran_before=False,
    ),
    "short prototype": Case(
        "does a prototype lack an argument?",
        """static long (*load)(void *, __u32, void *«¦, __u32») = (void *)26;
        TC { __u8 b = 0; load(ctx, 4, &b«¦, 1»); return b; }""",
        5,
        ran_before=False,
    ),
    "endless loop": Case(
        "count its rounds up to a constant, or use bpf_loop()",
        """ENTRY { for (int i = 0; «¦i < 100 &&» three > 0; i++) three--; return three + 7; }""",
        7,
    ),
    "endless loop without bpf_loop": Case(
        "count its rounds up to a constant",
        """ENTRY { for (int i = 0; «¦i < 100 &&» three > 0; i++) three--; return three + 7; }""",
        7,
        kernel="5.10",
        says=r"to a constant$",
    ),
    "long loop": Case(
        "runs too often; lower its bound, or use bpf_loop()",
        """static __always_inline long step(__u32 i, void *unused) {
          if (three) zero++; return 0; }
        ENTRY { «for (int i = 0; i < 20000; i++) step(i, 0)¦bpf_loop(20000, step, 0, 0)»;
          return zero; }""",
        20000,
        kernel="6.1",
    ),
    "callback": Case(
        "call the function in a loop with a constant bound",
        """static long step(__u32 i, void *unused) { zero += i; return 0; }
        ENTRY { «bpf_loop(5, step, 0, 0)¦for (int i = 0; i < 5; i++) step(i, 0)»; return zero; }""",
        10,
        kernel="5.10",
    ),
    "new instruction": Case(
        "compile with a lower -mcpu",
        "volatile signed char c = -3; ENTRY { return c + 10; }",
        7,
        kernel="6.1",
        flags="-mcpu=«v4¦v3»",
    ),
    "call under a lock": Case(
        "move it before the lock is taken",
        """LOCKED MAP(m, ARRAY, int, struct locked, 1);
        ENTRY { LOOK(struct locked, m) «¦int n = bpf_xdp_get_buff_len(ctx);»
          bpf_spin_lock(&v->lock); v->n = «bpf_xdp_get_buff_len(ctx)¦n»;
          bpf_spin_unlock(&v->lock); return v->n; }""",
        64,
    ),
    "other lock": Case(
        "unlock through the same pointer",
        """LOCKED MAP(m, HASH, int, struct locked, 1);
        ENTRY { struct locked first = {}; bpf_map_update_elem(&m, &(int){0}, &first, 0);
          LOOK(struct locked, m) struct locked *w = bpf_map_lookup_elem(&m, &key);
          if (!w) return 0;
          bpf_spin_lock(&v->lock); v->n = 4; bpf_spin_unlock(&«w¦v»->lock); return w->n; }""",
        4,
    ),
    "lock without types": Case(
        "declare the map's value with __type()",
        """LOCKED struct { __uint(type, 2); __uint(max_entries, 1); __type(key, int);
          «__uint(value_size, 8)¦__type(value, struct locked)»; } m SEC(".maps");
        ENTRY { LOOK(struct locked, m)
          bpf_spin_lock(&v->lock); v->n = 4; bpf_spin_unlock(&v->lock); return v->n; }""",
        4,
    ),
    "inside a lock": Case(
        "use its helpers or kernel functions",
        """LOCKED MAP(m, ARRAY, int, struct locked, 1);
        ENTRY { LOOK(volatile struct locked, m) «v->lock.val = 1¦bpf_spin_lock(&v->lock)»;
          v->n = 4; «v->lock.val = 0¦bpf_spin_unlock(&v->lock)»; return v->n; }""",
        4,
    ),
    "narrow pointer": Case(
        "cast the pointer to long, not to int",
        """ENTRY { __u8 *p = DATA; barrier_var(p); p = (__u8 *)(long)((«__u32¦long»)p + 2);
          if (p + 1 > END) return 0; return *p; }""",
        3,
        ran_before=False,
    ),
    "stack subtraction": Case(
        "add a negative number instead",
        """ENTRY { char b[8] = {1, 2, 3, 4, 5, 6, 7, 8}, *p = b + 7; long n = three & 3;
          barrier_var(p); «p -= n¦n = -n; barrier_var(n); p += n»; return *p; }""",
        5,
    ),
    "variable stack offset": Case(
        "keep the array in a per-CPU map",
        """struct big { volatile char b[8]; }; PER_CPU
        ENTRY { «struct big here, *v = &here;¦LOOK(struct big, room)»
          for (int i = 0; i < 8; i++) v->b[i] = i + 1;
          return v->b[three & 7]; }""",
        4,
        kernel="5.4",
    ),
    "deep stack": Case(
        "keep large variables in a per-CPU array",
        """struct big { volatile char b[400]; }; PER_CPU
        static __noinline int inner(void) {
          «struct big here, *v = &here;¦LOOK(struct big, room)» barrier_var(v);
          v->b[0] = three; return v->b[0]; }
        ENTRY { struct big mine, *p = &mine; barrier_var(p);
          p->b[0] = 1; return inner() + p->b[0]; }""",
        4,
    ),
    "deep calls": Case(
        "inline some of them",
        "#define F(f, g) static __noinline int f(int n) { return g(n) * 2; }\n"
        "static «__noinline¦__always_inline» int f0(int n) { return n + zero; }\n"
        "F(f1, f0) F(f2, f1) F(f3, f2) F(f4, f3) F(f5, f4) F(f6, f5) F(f7, f6)\n"
        "ENTRY { return f7(three) + 1; }",
        385,
        ran_before=False,
    ),
    "tail call beside functions": Case(
        "mark the functions __always_inline",
        """MAP(jumps, PROG_ARRAY, int, int, 1);
        static «__noinline¦__always_inline» int f(void) { return three; }
        ENTRY { bpf_tail_call(ctx, &jumps, 0); return f() + 1; }""",
        4,
        kernel="5.4",
    ),
    "global function without a number": Case(
        "make it static",
        """int cell = 4; «¦static» __noinline int *f(void) { zero++; return &cell + (three & 0); }
        ENTRY { return *f(); }""",
        4,
    ),
    "global function under a lock": Case(
        "make it static",
        """LOCKED MAP(m, ARRAY, int, struct locked, 1);
        «¦static» __noinline int f(void) { return three; }
        ENTRY { LOOK(struct locked, m)
          bpf_spin_lock(&v->lock); v->n = f(); bpf_spin_unlock(&v->lock); return v->n; }""",
        3,
    ),
    "licence": Case(
        'add char LICENSE[] SEC("license")',
        """«¦char TERMS[] SEC("license") = "Dual MIT/GPL";»
        ENTRY { bpf_printk("here"); return 2; }""",
        2,
    ),
    "format": Case(
        "declare it static const",
        """ENTRY { «¦static const» char format[] = "%d"; char out[8]; __u64 n = three;
          bpf_snprintf(out, 8, format, &n, 8); return out[0]; }""",
        ord("3"),
    ),
    "packet for a helper": Case(
        "copy it to the stack first",
        """TC { __u8 *p = DATA; if (p + 4 > END) return 0;
          «¦__u8 copy[4]; __builtin_memcpy(copy, p, 4);»
          bpf_skb_store_bytes(ctx, 8, «p¦copy», 4, 0);
          p = DATA; return p + 10 > END ? 0 : p[9]; }""",
        2,
    ),
    "common socket": Case(
        "get the full socket with bpf_sk_fullsock()",
        """TC { struct bpf_sock *sk = ctx->sk; «¦if (sk) sk = bpf_sk_fullsock(sk);»
          return sk ? sk->mark : 5; }""",
        None,
    ),
    "overwritten dynptr": Case(
        "submit or discard it first",
        """RING ENTRY { struct bpf_dynptr d; bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &d);
          «¦bpf_ringbuf_discard_dynptr(&d, 0);»
          bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &d); bpf_ringbuf_submit_dynptr(&d, 0);
          return 2; }""",
        None,
    ),
    "released dynptr": Case(
        "use it only after it is made, and before it is released",
        """RING ENTRY { struct bpf_dynptr d; int n = 1; bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &d);
          «bpf_ringbuf_submit_dynptr(&d, 0);¦» bpf_dynptr_write(&d, 0, &n, 4, 0);
          «¦bpf_ringbuf_submit_dynptr(&d, 0);» return 2; }""",
        None,
    ),
    "restarted iterator": Case(
        "destroy it first",
        """NUMBERS TC { struct bpf_iter_num it; bpf_iter_num_new(&it, 0, 4);
          «¦bpf_iter_num_destroy(&it);» bpf_iter_num_new(&it, 0, 8);
          bpf_iter_num_destroy(&it); return 0; }""",
        None,
    ),
    "iterator outside RCU": Case(
        "call bpf_rcu_read_lock() first",
        """TASKS struct bpf_iter_task { long words[3]; };
        extern int bpf_iter_task_new(struct bpf_iter_task *, struct task_struct *, __u32) __ksym;
        extern struct task_struct *bpf_iter_task_next(struct bpf_iter_task *) __ksym;
        extern void bpf_iter_task_destroy(struct bpf_iter_task *) __ksym;
        extern void bpf_rcu_read_lock(void) __ksym, bpf_rcu_read_unlock(void) __ksym;
        SEC("lsm.s/file_open") int entry(void *ctx) { struct bpf_iter_task it;
          «¦bpf_rcu_read_lock();» bpf_iter_task_new(&it, 0, 0); zero = !bpf_iter_task_next(&it);
          bpf_iter_task_destroy(&it); «¦bpf_rcu_read_unlock();» return 0; }""",
        None,
    ),
    "stored kptr": Case(
        "use bpf_kptr_xchg()",
        """TASKS struct held { struct task_struct KPTR *task; }; MAP(m, ARRAY, int, struct held, 1);
        extern void bpf_task_release(struct task_struct *) __ksym;
        SEC("tp_btf/task_newtask") int entry(struct task_struct **ctx) { LOOK(struct held, m)
          «v->task = 0;¦struct task_struct *old = bpf_kptr_xchg(&v->task, 0);
          if (old) bpf_task_release(old);» return ctx[0]->pid & 0; }""",
        None,
    ),
    "type of an object": Case(
        "use bpf_core_type_id_local()",
        """struct node { int n; }; extern void *bpf_obj_new_impl(__u64, void *) __ksym;
        extern void bpf_obj_drop_impl(void *, void *) __ksym;
        TC { struct node *p = bpf_obj_new_impl(«0¦bpf_core_type_id_local(struct node)», 0);
          if (p) bpf_obj_drop_impl(p, 0); return 0; }""",
        None,
    ),
    "type of a cast": Case(
        "use bpf_core_cast()",
        """TASKS extern void *bpf_rdonly_cast(const void *, __u32) __ksym;
        #define bpf_core_cast(p, T) ((T *)bpf_rdonly_cast(p, bpf_core_type_id_kernel(T)))
        TC { void *p = (void *)zero;
          struct task_struct *t =
            «bpf_rdonly_cast(p, 1 << 30)¦bpf_core_cast(p, struct task_struct)»;
          return t->pid; }""",
        None,
    ),
    "per-CPU variable": Case(
        "call bpf_this_cpu_ptr() or bpf_per_cpu_ptr() first",
        """struct rq { unsigned nr_running; } __attribute__((preserve_access_index));
        extern const struct rq runqueues __ksym;
        SEC("raw_tp/sys_enter") int entry(void *ctx) {
          const struct rq *queue = «&runqueues¦bpf_this_cpu_ptr(&runqueues)»;
          return queue->nr_running; }""",
        None,
    ),
}

# It names a command and not a fix. test_verify.py follows it.
NOT_FIXES = {"see what uses the budget"}


def predict(desk: Desk, case: Case, path: str, status: int) -> str:
    flags = ["--kernel", case.kernel, "--btf", str(KERNEL_TYPES), "--json"]
    entry = json.loads(desk.skep("verify", path, *flags, status=status).stdout)["programs"][0]
    assert entry["verdict"] == ("reject" if status else "accept")
    return str(entry["message"])


@pytest.mark.parametrize("name", CASES)
def test_the_fix_works(desk: Desk, name: str) -> None:
    case = CASES[name]
    old, new = case.compile(desk, False), case.compile(desk, True)
    message = predict(desk, case, old, 1)
    assert case.advice in message.partition("the usual fix: ")[2], message
    assert re.search(case.says, message), message
    predict(desk, case, new, 0)
    if case.result is None:
        return
    flags = ["--data", desk.write("packet", PACKET)] if "kprobe" not in case.source else []
    assert desk.run(new, *flags)["retval"] == case.result
    if case.ran_before:
        assert desk.run(old, *flags, "--no-verify")["retval"] == case.result


def find_advice() -> set[str]:
    string = r'R"\(.*?\)"|"(?:[^"\\]|\\.)*"'
    calls = rf'(?:{string}|[^"()])*'
    for _ in range(3):
        calls = rf'(?:{string}|\({calls}\)|[^"()])*'
    diagnostic = rf'(?=[^,"]*(?:denied|invalid|diagnose_\w+)\()(?:\({calls}\)|[^,"()])+,'
    starts = (
        rf"\bblame\((?:{diagnostic})?+[^,]+,|"
        r"\.advice\s*=|\bstring_view why\s*=|\bconstexpr std::string_view k\w+ ="
    )
    texts = set()
    for path in (ROOT / "src/verifier").rglob("*.*"):
        pattern = starts if path.name == "rejection.h" else starts.rpartition("|")[0]
        for found in re.findall(
            rf'(?:{pattern})((?:{string}|\([^()"]*\)|[^,;}}"()])+)', path.read_text()
        ):
            for run in re.findall(rf"(?:(?:{string})\s*)+", found):
                parts = re.findall(string, run)
                texts.add("".join(each[3:-2] if each[0] == "R" else each[1:-1] for each in parts))
    return texts


def test_all_advice_has_a_case() -> None:
    texts = find_advice()
    assert NOT_FIXES < texts and len(texts) > 30
    assert [
        text
        for text in texts - NOT_FIXES
        if all(case.advice not in text for case in CASES.values())
    ] == []


@pytest.mark.parametrize(
    "source",
    [
        'SEC("kprobe/f") int entry(int **registers) { return *registers[0] = 1; }',
        "char b[4]; ENTRY { return bpf_xdp_load_bytes(ctx, 0, b, 8); }",
    ],
    ids=["no helper writes there", "nothing varies"],
)
def test_no_fix_is_given_where_the_usual_one_cannot_work(desk: Desk, source: str) -> None:
    assert "usual fix" not in predict(desk, Case("", source, None), desk.compile("a", source), 1)
