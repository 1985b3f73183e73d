"""What goes into `skep run`, and what comes out."""

import json
import struct
import subprocess

import pytest
from harness import BUILD, Desk, pcap, pcapng

# Drops packets whose last byte is odd, and marks the others.
MARKER = """
ENTRY {
  unsigned char *data = (void *)(long)ctx->data;
  if (data + 20 > (unsigned char *)(long)ctx->data_end) return XDP_ABORTED;
  if (data[19] & 1) return XDP_DROP;
  data[0] = 0xee;
  return XDP_PASS;
}
"""
PACKETS = [bytes(12) + b"\x08\x00\x45" + bytes(4) + bytes([number]) for number in range(5)]


def test_a_capture_is_counted_and_rewritten(desk: Desk, engine: list[str]) -> None:
    desk.write("in.pcap", pcap(PACKETS))
    result = desk.run(desk.compile("a", MARKER), "--pcap", "in.pcap", "--out", "out.pcap", *engine)
    assert result["retvals"] == {"1": 2, "2": 3}
    marked = [packet if packet[19] & 1 else b"\xee" + packet[1:] for packet in PACKETS]
    assert desk.read("out.pcap") == pcap(marked)
    assert result["data_out"] == marked[-1].hex()


@pytest.mark.parametrize(
    "capture",
    [
        pcap(PACKETS, order=">"),
        pcap(PACKETS, magic=0xA1B23C4D),
        pcapng(PACKETS),
        pcap([bytes(2) + packet for packet in PACKETS], link=113),
        pcap([packet[14:] for packet in PACKETS], link=101),
    ],
    ids=["big-endian", "nanoseconds", "pcapng", "cooked", "raw"],
)
def test_every_kind_of_capture_gives_one_result(desk: Desk, capture: bytes) -> None:
    result = desk.run(desk.compile("a", MARKER), "--pcap", desk.write("in", capture))
    assert result["retvals"] == {"1": 2, "2": 3}
    assert result["data_out"] == "ee" + PACKETS[-1][1:].hex()


@pytest.mark.parametrize("magic", [0xA1B2C3D4, 0xA1B23C4D], ids=["micro", "nano"])
@pytest.mark.parametrize("odd_size", [1500, 131_056, 131_057, 200_000])
def test_a_long_capture_comes_out_as_it_went_in(desk: Desk, magic: int, odd_size: int) -> None:
    sizes = [14 + number * 37 % 1500 for number in range(600)]
    packets = [bytes([size % 251]) * size for size in [*sizes, odd_size, *sizes]]
    desk.write("in", pcap(packets, magic=magic))
    desk.run(desk.compile("a", "ENTRY { return XDP_PASS; }"), "--pcap", "in", "--out", "out")
    assert desk.read("out") == desk.read("in")


def test_a_capture_may_be_piped_and_replaced(desk: Desk) -> None:
    desk.compile("a", MARKER)
    command = [str(BUILD / "skep"), "run", "a.o", "--pcap", "-", "--out", "x.pcap"]
    subprocess.run(command, input=pcap([b"runt", *PACKETS]), cwd=desk.folder, check=True)
    result = desk.run("a.o", "--pcap", "x.pcap", "--out", "x.pcap", "--omit-dropped")
    assert (result["runs"], result["skipped"]) == (5, 1)
    assert desk.run("a.o", "--pcap", "x.pcap")["retvals"] == {"2": 3}


@pytest.mark.parametrize(
    "capture, cause",
    [
        (b"", "empty"),
        (b"not a capture at all, just words", "not a pcap"),
        (pcap(PACKETS) + b"\xff" * 40, "packet 6: it has 4294967295 bytes"),
        (pcap(PACKETS, link=105), "802.11"),
    ],
    ids=["empty", "text", "damaged", "wireless"],
)
def test_a_broken_capture_leaves_the_output_alone(desk: Desk, capture: bytes, cause: str) -> None:
    desk.write("in.pcap", capture)
    desk.write("out.pcap", "precious")
    message = desk.error("run", desk.compile("a", MARKER), "--pcap", "in.pcap", "--out", "out.pcap")
    assert "in.pcap: " in message and cause in message
    assert desk.read("out.pcap") == b"precious"


def test_a_full_disk_is_an_error(desk: Desk) -> None:
    desk.write("in.pcap", pcap(PACKETS))
    message = desk.error(
        "run", desk.compile("a", MARKER), "--pcap", "in.pcap", "--out", "/dev/full"
    )
    assert "/dev/full" in message and "No space" in message


def test_a_fault_names_its_packet_and_line(desk: Desk, ours: list[str]) -> None:
    source = "ENTRY {\n  char *data = (void *)(long)ctx->data;\n  return data[17 + data[19]];\n}"
    desk.write("in.pcap", pcap(PACKETS))
    arguments = ["run", desk.compile("a", source), "--pcap", "in.pcap", "--out", "out.pcap", *ours]
    message = desk.error(*arguments, "--no-verify", status=1)
    assert "packet 4 of in.pcap" in message and "a.c:3:" in message and "data[17" in message
    assert not (desk.folder / "out.pcap").exists()


def test_an_endless_loop_names_its_line(desk: Desk, ours: list[str]) -> None:
    desk.compile("a", "volatile int flag;\nENTRY {\n  while (!flag) {}\n  return 0;\n}")
    message = desk.error("run", "a.o", "--max-steps", "100000", "--no-verify", *ours, status=1)
    assert "a.c:3:" in message and "endless loop" in message


def test_the_kernels_complaint_has_its_line(desk: Desk, kernel: list[str]) -> None:
    desk.compile("a", "ENTRY {\n  return *(char *)(long)ctx->data;\n}")
    message = desk.error("run", "a.o", *kernel, status=1)
    assert "a.c:2:" in message and "invalid access to packet" in message


def test_missing_helpers_are_named_before_the_run(desk: Desk, ours: list[str]) -> None:
    source = """ENTRY { bpf_printk("ran");
      return bpf_set_hash((void *)ctx, 0) + bpf_skb_vlan_pop((void *)ctx); }"""
    message = desk.error("run", desk.compile("a", source), *ours, status=1)
    assert "bpf_set_hash, bpf_skb_vlan_pop for programs of type xdp" in message


def test_settings_take_each_kind_of_value(desk: Desk, engine: list[str]) -> None:
    source = """
    const volatile _Bool on; const volatile short delta; const volatile char name[8];
    const volatile enum { SLOW, FAST } mode; const volatile struct { int a, b:4; } pair;
    ENTRY { return on + delta + name[1] + mode + pair.b; }
    """
    settings = ["on=true", "delta=-3", "name=hi", "mode=FAST", 'pair={"b": 5}']
    flags = [word for setting in settings for word in ("--set", setting)]
    result = desk.run(*flags, desk.compile("a", source), *engine)
    assert result["retval"] == 1 - 3 + ord("i") + 1 + 5
    assert result["globals"]["pair"] == {"a": 0, "b": 5}
    assert "delta" in desk.error("run", "a.o", "--set", "delta=70000", *engine)
    assert "delta" in desk.error("run", "a.o", "--set", "detla=1", *engine)


MAPS = """
struct flow { __u32 address; __u16 port; __u8 mac[6]; };
MAP(flows, HASH, struct flow, __s64, 2);
MAP(per_cpu, PERCPU_ARRAY, __u32, __u32, 1);
struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u32);
               __uint(max_entries, 1); } first SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 2); __type(key, __u32);
         __array(values, struct inner); } outer SEC(".maps") = {.values = {&first}};
struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 4);
         __type(value, int); } queue SEC(".maps");
MAP(jumps, PROG_ARRAY, __u32, __u32, 2);
int sum;
SEC("xdp") int leaf(struct xdp_md *ctx) { return sum; }
static __always_inline int get(void *map) {
  int zero = 0, *value = map ? bpf_map_lookup_elem(map, &zero) : 0;
  return value ? *value : 0;
}
ENTRY {
  int zero = 0, one = 1, popped = 0;
  bpf_map_pop_elem(&queue, &popped);
  sum = get(&per_cpu) + popped + get(bpf_map_lookup_elem(&outer, &zero));
  sum += get(bpf_map_lookup_elem(&outer, &one));
  bpf_tail_call(ctx, &jumps, 1);
  return 0;
}
"""


def test_maps_are_filled_from_json(desk: Desk, engine: list[str]) -> None:
    flow = {"address": "10.0.0.1", "port": 80, "mac": "02:00:00:00:00:ff"}
    contents = {
        "flows": [{"key": flow, "value": -7}],
        "per_cpu": {"0": 1},
        "first": {"0": 20},
        "outer": {"1": {"0": 300}},
        "queue": [4000, 5],
        "jumps": [{"key": 1, "value": "leaf"}],
    }
    desk.write("maps.json", "\ufeff" + json.dumps(contents, indent=1).replace("\n", "\r\n"))
    arguments = [desk.compile("a", MAPS), "--prog", "entry", *engine]
    result = desk.run(*arguments, "--maps", "maps.json")
    assert result["retval"] == 4321
    key = {"address": 0x0100000A, "port": 80, "mac": [2, 0, 0, 0, 0, 255]}
    assert result["maps"]["flows"] == [{"key": key, "value": -7}]
    assert result["maps"]["jumps"] == contents["jumps"]
    desk.write("again.json", json.dumps(result))
    assert desk.run(*arguments, "--maps", "again.json")["retval"] == 326


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "empty"),
        ('{"flows": [\n{"key": }]}', "line 2"),
        ("[]", "expected an object"),
        ('{"flwos": []}', 'no map "flwos"'),
        ('{"flows": [{"key": {"prot": 1}, "value": 1}]}', "entry 1: key: "),
        ('{"first": {"1": 0}}', "past the end"),
        ('{"first": {"0": -1}}', "value: "),
        ('{"jumps": {"0": "nobody"}}', "nobody"),
        ('{"queue": [1, 2, 3, 4, 5]}', "entry 5: it is full"),
        ("[" * 5000, "deep"),
    ],
    ids=range(10),
)
def test_bad_json_is_named_with_its_place(desk: Desk, text: str, cause: str) -> None:
    desk.write("maps.json", text)
    message = desk.error("run", desk.compile("a", MAPS), "--prog", "entry", "--maps", "maps.json")
    assert "maps.json: " in message and cause in message


def test_ring_records_are_decoded(desk: Desk, engine: list[str]) -> None:
    source = """
    struct event { int number; char text[4]; } *described;
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    int count;
    ENTRY {
      struct event *event = bpf_ringbuf_reserve(&ring, sizeof *event, 0);
      if (!event) return 1;
      *event = (struct event){++count, "hi"};
      if (count == 2) bpf_ringbuf_discard(event, 0); else bpf_ringbuf_submit(event, 0);
      return 2;
    }
    """
    result = desk.run(desk.compile("a", source), "--repeat", "3", *engine)
    assert result["events"] == [
        {"map": "ring", "value": {"number": n, "text": "hi"}} for n in (1, 3)
    ]


def test_printk_stays_text(desk: Desk, ours: list[str]) -> None:
    source = r"""
    char name[] = "a\"\033[2J";
    ENTRY { bpf_printk("%s %d %5llx|%-3u|%c", name, -1, 255LL, 7, 'z'); return 0; }
    """
    assert desk.run(desk.compile("a", source), *ours)["printk"] == ['a"\033[2J -1    ff|7  |z']
    assert "\033" not in desk.skep("run", "a.o", *ours).stdout


def test_a_tracing_program_reads_its_context(desk: Desk, ours: list[str]) -> None:
    source = """
    char comm[16];
    SEC("raw_tp/sys_enter") int entry(__u64 *arguments) {
      long word = 1;
      bpf_get_current_comm(comm, sizeof comm);
      long status = bpf_probe_read_kernel(&word, sizeof word, (void *)arguments[0]);
      return arguments[1] + word - status;
    }
    """
    desk.write("ctx", struct.pack("<QQ", 8, 100))
    result = desk.run(desk.compile("a", source), "--ctx", "ctx", *ours)
    assert result["retval"] > 100 and result["globals"]["comm"] == "skep"


def test_a_socket_buffer_takes_its_fields_from_the_context(desk: Desk, ours: list[str]) -> None:
    desk.compile(
        "a", 'SEC("tc") int entry(struct __sk_buff *skb) { return skb->mark++ + skb->len; }'
    )
    result = desk.run("a.o", "--ctx", desk.write("ctx", struct.pack("<III", 0, 0, 1000)), *ours)
    assert result["retval"] == 1064
    assert bytes.fromhex(result["ctx_out"])[8:12] == struct.pack("<I", 1001)


@pytest.mark.parametrize(
    "arguments",
    ["", "run", "frobnicate", "run a.o --engine llvm", "run a.o --repeat 0", "link a.o"],
)
def test_bad_usage(desk: Desk, arguments: str) -> None:
    desk.compile("a", "ENTRY { return 2; }")
    assert desk.error(*arguments.split()).startswith("skep: ")
