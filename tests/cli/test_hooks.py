"""How `skep verify` finds a compiled program's hook. The rules for hooks have text cases."""

import json

import pytest
from harness import BUILD, Desk

KERNEL_TYPES = BUILD / "tests/verifier/kernel_types.o"

SCHEDULER = """struct task_struct;
struct sched_ext_ops { void (*dispatch)(int, struct task_struct *); };
extern void scx_bpf_dsq_insert(struct task_struct *, __u64, __u64, __u64) __ksym;
SEC("struct_ops/any_name") void pick(__u64 *args) {
  struct task_struct *previous = (void *)args[1];
  if (TEST) scx_bpf_dsq_insert(previous, 0, 0, 0);
}
SEC(".struct_ops") struct sched_ext_ops scheduler = {.dispatch = (void *)pick};"""


def verify(desk: Desk, source: str, *flags: str, status: int) -> str:
    path = desk.compile("a", source, *flags)
    options = ["--kernel", "6.18", "--btf", str(KERNEL_TYPES), "--json"]
    (entry,) = json.loads(desk.skep("verify", path, *options, status=status).stdout)["programs"]
    return f"{entry['verdict']}: {entry['message']}"


def test_a_struct_ops_program_gets_the_member_that_refers_to_it(desk: Desk) -> None:
    assert verify(desk, SCHEDULER, "-DTEST=previous", status=0) == "accept: "
    assert "scx_bpf_dsq_insert may be null" in verify(desk, SCHEDULER, "-DTEST=1", status=1)


@pytest.mark.parametrize("context, field", [("bpf_sock_ops", "snd_cwnd"), ("sk_msg_md", "size")])
def test_an_unknown_section_goes_by_its_context(desk: Desk, context: str, field: str) -> None:
    source = f'SEC("cgroup/sockops") int entry(struct {context} *c) {{ return c->{field} > 1; }}'
    assert verify(desk, source, status=0) == "accept: "


def test_a_replacement_is_verified_as_its_targets_type(desk: Desk) -> None:
    source = """SEC("freplace/f") int entry(int more, struct bpf_sock_addr *c) {
      return (c->user_port == more) + EXTRA; }"""
    path = desk.compile("a", source, "-DEXTRA=0")
    assert "--type" in desk.skep("verify", path, status=1).stdout
    desk.skep("verify", path, "--type", "cgroup/connect4")
    old = desk.skep("verify", path, "--type", "cgroup/connect4", "--kernel", "5.4", status=1)
    assert "freplace came in Linux 5.6" in old.stdout
    assert "may be null" in desk.skep("verify", path, "--type", "xdp", status=1).stdout
    path = desk.compile("b", source, "-DEXTRA=2")
    assert "from 0 to 1" in desk.skep("verify", path, "--type", "cgroup/connect4", status=1).stdout


def test_a_program_for_many_functions_has_no_arguments_of_its_own(desk: Desk) -> None:
    types = desk.compile("kernel", "int bpf_multi_func(void) { return 0; }")
    source = """SEC("fexit.multi/vfs_*") int asks(void *c) {
    __u64 r; bpf_get_func_ret(c, &r); return 0; }
      __u64 seen;
      SEC("fexit.multi/vfs_*") int reads(__u64 *c) { seen = c[0]; return 0; }"""
    options = ["--kernel", "7.1,7.2", "--btf", types, "--json"]
    report = json.loads(desk.skep("verify", desk.compile("a", source), *options, status=1).stdout)
    accepted = [(p["name"], p["kernel"]) for p in report["programs"] if p["verdict"] == "accept"]
    assert accepted == [("asks", "7.2")]
