"""The Python package. tests/cli/test_library.py runs this, with the library that it was given."""

import ctypes
import errno
import gc
import ipaddress
import re
import select
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

import pytest
import skep
from skep import _native

ROOT = Path(__file__).resolve().parents[2]
PACKET = bytes(64)
SOURCE = """
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#define MAP(name, kind, ...) struct { __uint(type, BPF_MAP_TYPE_##kind); \\
    __uint(max_entries, 4096); __VA_ARGS__ } name SEC(".maps")
struct event { __u64 total; char text[8]; };
MAP(hosts, HASH, __type(key, __u32); __type(value, struct event););
MAP(cpus, PERCPU_ARRAY, __type(key, int); __type(value, short););
MAP(cells, ARRAY, __type(key, int); __type(value, long); __uint(map_flags, BPF_F_MMAPABLE););
MAP(jumps, PROG_ARRAY, __type(key, int); __type(value, int););
MAP(stack, STACK, __type(value, int););
MAP(ring, RINGBUF);
const volatile int step = 1;
__u64 total;
SEC("xdp") int count(struct xdp_md *ctx) {
  struct event event = {total += step, "hello"};
  bpf_ringbuf_output(&ring, &event, sizeof event, 0);
  bpf_tail_call(ctx, &jumps, 0);
  return XDP_PASS;
}
SEC("xdp") int forward(struct xdp_md *ctx) { return bpf_redirect(3, 0); }
SEC("xdp") int reckless(struct xdp_md *ctx) { return ((char *)(long)ctx->data)[99]; }
SEC("xdp") int ask(struct xdp_md *ctx) { return ((long (*)(void *))1000)(&total); }
char LICENSE[] SEC("license") = "Dual MIT/GPL";
"""


@pytest.fixture
def compiled(tmp_path: Path) -> skep.Object:
    (tmp_path / "sample.c").write_text(SOURCE)
    return skep.Object.compile(tmp_path / "sample.c")


def test_the_structs_are_the_headers(tmp_path: Path) -> None:
    checks = ["#include <skep/skep.h>"]
    for name, kind in vars(_native).items():
        if name.startswith("skep_"):
            checks.append(f"_Static_assert(sizeof({name}) == {ctypes.sizeof(kind)});")
            for field, _ in kind._fields_:
                offset, size = getattr(kind, field).offset, getattr(kind, field).size
                checks.append(f"_Static_assert(offsetof({name}, {field}) == {offset});")
                checks.append(f"_Static_assert(sizeof(({name}*)0)->{field} == {size});")
    assert len(checks) > 100
    command = ["cc", f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


def test_maps_take_python_values_or_bytes(compiled: skep.Object) -> None:
    instance = compiled.load()
    hosts = instance.map("hosts")
    hosts.update({number: {"total": number} for number in range(3000)})
    hosts[ipaddress.ip_address("10.0.0.1")] = {"text": "ten"}
    assert hosts[bytes([10, 0, 0, 1])] == {"total": 0, "text": "ten"}
    assert hosts.raw[7] == bytes([7]) + bytes(15)
    assert hosts.pop(7)["total"] == 7 and 7 not in hosts and len(hosts) == 3000
    with pytest.raises(KeyError, match="^map hosts: there is no such key$"):
        del hosts[7]
    with pytest.raises(skep.Refused) as refusal:
        hosts.set(8, {}, only_if="new")
    assert refusal.value.errno == errno.EEXIST
    with pytest.raises(skep.Error, match="hosts: .*totl"):
        hosts[8] = {"totl": 1}
    with pytest.raises(ValueError, match="takes 4 and 16 bytes"):
        hosts.update([(b"1", {})])
    hosts.clear()
    assert list(hosts) == []
    instance.map("cpus")[1] = -5
    assert set(instance.map("cpus")[1]) == {-5}
    instance.map("stack").push(4)
    assert instance.map("stack").pop() == 4


def test_a_batch_gives_each_value_or_names_what_failed(compiled: skep.Object) -> None:
    instance = compiled.load(skep.Engine(skip_verification=True))
    reckless = instance.program("reckless")
    assert reckless.run_batch(bytes(99) + bytes([n]) for n in range(100)) == list(range(100))
    assert reckless.run_batch([]) == []
    with pytest.raises(skep.Fault, match="^item 2: "):
        reckless.run_batch([bytes(100), bytearray(100), bytes(99)])
    with pytest.raises(skep.Error, match="^item 0: .*metadata"):
        instance.program("count").run_batch([PACKET], context=b"\3")
    assert instance.globals["total"] == 0


def test_events_are_waited_for_and_decoded(compiled: skep.Object) -> None:
    compiled.set("step", 5)
    instance = compiled.load()
    ring = instance.map("ring")
    assert not ring.wait(0.001)
    threading.Timer(0.01, instance.program("count").run, [PACKET]).start()
    assert ring.wait() and select.select([ring], [], [], 20)[0]
    assert ring.drain() == [{"total": 5, "text": "hello"}]


def test_what_is_closed_raises_and_views_stay_valid(compiled: skep.Object) -> None:
    with compiled.load() as instance:
        program, cells = instance.program("count"), instance.map("cells")
        total, memory = instance.globals.memory("total").cast("Q"), cells.memory().cast("q")
        runner = skep.Runner(program)
        instance.globals["total"] = 40
        cells[2] = -9
        assert instance.globals.memory("step").readonly
    gc.collect()
    runner.run(PACKET)
    assert (total[0], memory[2]) == (41, -9)
    steps: list[Callable[[], object]] = [lambda: program.run(PACKET), cells.keys, instance.program]
    for step in steps:
        with pytest.raises(ValueError, match="the instance is closed"):
            step()


def test_tail_calls_and_effects(compiled: skep.Object) -> None:
    instance = compiled.load(skep.Engine("interp", simulated=True))
    instance.program("forward").store_in(instance.map("jumps"), 0)
    result = instance.program("count").run(PACKET)
    assert (result.value, result.effects, instance.program("count").type) == (
        4,
        ["redirect 3"],
        "xdp",
    )
    assert instance.map("jumps").fd is None
    with pytest.raises(skep.Refused, match="SKEP_KERNEL"):
        instance.attach("count", interface="lo")


def test_a_helper_in_python(compiled: skep.Object) -> None:
    def helper(call: skep.Call) -> int:
        size = sizes.pop(0)
        call.write(call.arguments[0], b"\7" * size)
        return 8 // size

    sizes = [2, 0, 9]
    instance = compiled.load(skep.Engine(helpers={1000: helper}))
    assert (instance.program("ask").run(PACKET).value, instance.globals["total"]) == (4, 0x707)
    with pytest.raises(ZeroDivisionError):
        instance.program("ask").run(PACKET)
    with pytest.raises(skep.Fault, match="sample.c:"):
        instance.program("ask").run(PACKET)


def test_rejections_are_explained(compiled: skep.Object) -> None:
    assert compiled.programs == ["count", "forward", "reckless", "ask"]
    assert skep.Object.link([compiled]).verify("reckless", kernel="6.1").answer == "reject"
    assert compiled.explain("count", kernel="6.1")["programs"][0]["processed_insns"] > 10
    with pytest.raises(skep.Refused, match="sample.c:") as refusal:
        compiled.load().program("reckless")
    assert re.search(r"^0: ", refusal.value.log, re.M)
    with pytest.raises(skep.Fault, match="at offset 99"):
        compiled.load(skep.Engine(skip_verification=True)).program("reckless").run(PACKET)


def test_mistakes(compiled: skep.Object, tmp_path: Path) -> None:
    with pytest.raises(OverflowError):
        compiled.set_max_entries("hosts", -1)
    with pytest.raises(ValueError, match="NUL"):
        compiled.verify("count\0")
    with pytest.raises(TypeError, match="kernl"):
        compiled.explain(kernl="6.1")
    with pytest.raises(skep.Error, match='no global variable "absent"'):
        compiled.load().globals["absent"]
    with pytest.raises(skep.Error, match="no such file"):
        skep.Object.compile(tmp_path / "absent.c")
    with pytest.raises(skep.Error, match="tcpp"):
        skep.packet("ipv4 / tcpp")
    with pytest.raises(TypeError):
        compiled.load().map(7)  # type: ignore[arg-type]


def test_a_map_is_handed_on(compiled: skep.Object) -> None:
    engine = skep.Engine()
    with compiled.load(engine) as first:
        first.map("cells")[2] = 9
        compiled.use_map("cells", first.map("cells"))
    assert compiled.load(engine).map("cells")[2] == 9


def test_a_notice_is_a_warning(tmp_path: Path) -> None:
    (tmp_path / "points.c").write_text("int target, *pointer = &target;")
    with pytest.warns(RuntimeWarning, match="will point at nothing"):
        skep.Object.compile(tmp_path / "points.c").load()
