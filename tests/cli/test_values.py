"""Values in network order: how text shows them, and how they are typed."""

import json
import re

import pytest
from harness import Desk

SOURCE = """#include <linux/in6.h>
typedef __be16 port_t;
struct flow {
  __be32 saddr; const port_t dport; __be16 h_proto, tot_len; __be32 seq, remote_port;
  __be32 peer[4]; struct in6_addr gateway; __be64 tunnel; __u32 plain; __be32 servers[2];
} flow;
__be16 port; __be32 ack_seq; __u32 user_port; __u8 small; unsigned char label[4];
MAP(names, HASH, __be16, __be32, 4);
ENTRY { __be16 key = port; return bpf_map_lookup_elem(&names, &key) != 0; }"""
FLOW = {
    "saddr": "10.0.0.1",
    "dport": ":443",
    "h_proto": "be16:0x0800",
    "tot_len": "be16:20",
    "seq": "be32:1000",
    "remote_port": ":80",
    "peer": "fd00::1",
    "gateway": "2001:db8::2",
    "tunnel": "be64:7",
    "plain": 9,
    "servers": ["192.0.2.1", "0.0.0.0"],
}


def swapped(number: int, size: int) -> int:
    return int.from_bytes(number.to_bytes(size, "big"), "little")


def test_text_shows_what_was_typed_and_json_has_bare_numbers(desk: Desk) -> None:
    flags = [desk.compile("a", SOURCE), "--set", f"flow={json.dumps(FLOW)}", "--set", "port=:53"]
    flags += ["--maps", desk.write("maps.json", '{"names": {":53": "8.8.4.4"}}')]
    text = desk.skep("run", *flags).stdout
    assert json.loads(re.findall(r"flow = (.*)", text)[0]) == FLOW
    assert 'port = ":53"' in text and 'ack_seq = "be32:0"' in text and '":53": "8.8.4.4"' in text
    result = desk.run(*flags)
    assert result["retval"] == 1
    assert result["maps"]["names"] == [{"key": swapped(53, 2), "value": 0x04040808}]
    flow = result["globals"]["flow"]
    assert [flow[each] for each in ("dport", "h_proto", "seq", "remote_port", "tunnel")] == [
        swapped(443, 2),
        8,
        swapped(1000, 4),
        swapped(80, 4),
        swapped(7, 8),
    ]
    assert flow["peer"] == [0xFD, 0, 0, 1 << 24]


@pytest.mark.parametrize(
    "name, text, stored",
    [
        ("port", "443", 443),
        ("user_port", ":443", swapped(443, 2)),
        ("user_port", "be32:443", swapped(443, 4)),
        ("label", ":443", list(b":443")),
    ],
)
def test_a_spelling_means_one_thing(desk: Desk, name: str, text: str, stored: object) -> None:
    assert desk.run(desk.compile("a", SOURCE), "--set", f"{name}={text}")["globals"][name] == stored


def test_a_number_that_is_too_wide_is_refused(desk: Desk) -> None:
    desk.compile("a", SOURCE)
    for setting, cause in [
        ("port=:65536", ":65536 does not fit 16 bits"),
        ("port=be32:1", "be32:1 does not fit 2 bytes"),
        ("small=:1", ":1 does not fit 1 byte"),
        ("port=:http", "expected a value of type"),
    ]:
        assert cause in desk.error("run", "a.o", "--set", setting)


def test_failures_show_ports_and_addresses(desk: Desk) -> None:
    desk.compile("a", SOURCE)
    cases = f"""object a.o
    set flow = {json.dumps(FLOW)}
    map names[:53] = 8.8.4.4
    test only what is named is compared
      expect global flow = {{"dport": ":443", "peer": [253], "saddr": 16777226}}
    test it fails
      expect global flow = {{"dport": 443, "gateway": "::1", "saddr": "10.0.0.2"}}
      expect map names[:53] = 1.1.1.1"""
    text = desk.skep("test", desk.write("a.skep", cases), status=1).stdout
    assert "1 of 2" in text
    assert 'flow.dport: expected 443 (":47873"), got 47873 (":443")' in text
    assert 'flow.gateway: expected "::1", got "2001:db8::2"' in text
    assert 'flow.saddr: expected "10.0.0.2", got "10.0.0.1"' in text
    assert 'names[":53"]: expected "1.1.1.1", got "8.8.4.4"' in text


def test_maps_of_the_kernels_objects_have_keys(desk: Desk, ours: list[str]) -> None:
    source = """struct { __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
      __type(key, int); __type(value, __u64); } tasks SEC(".maps");
    MAP(ports, DEVMAP, __u32, __u32, 4);
    ENTRY { return 0; }"""
    cases = """test kept
      map tasks[7] = 0
      map ports[1] = 1
      expect map tasks = {"7": 0}
      expect map tasks[8] absent
      expect map ports[1] = 1
    test a value of zeroes is an entry
      map tasks[7] = 0
      expect map tasks[7] absent"""
    flags = ["--object", desk.compile("a", source), *ours]
    text = desk.skep("test", desk.write("a.skep", cases), *flags, status=1).stdout
    assert "1 of 2" in text and "tasks[7]: expected no entry, got 0" in text
