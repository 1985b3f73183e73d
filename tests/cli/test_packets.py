"""Packets in files of test cases."""

import re

import pytest
from harness import BUILD, Desk

FIREWALL = BUILD / "examples/firewall.o"
UNCHANGING = "ENTRY { return XDP_PASS; }"

# Each was decoded by Wireshark 4.0, which found its checksums good. They start at the EtherType.
ENCODINGS = [
    (
        "arp op=2 tha=02:00:00:00:00:09 tpa=10.0.0.9",
        "08060001080006040002020000000001c00002010200000000090a000009",
    ),
    (
        "ipv4 router-alert=0 nop option=07070400000000 / tcp flags=SYN|ACK dport=:443 mss=1460 "
        'sack-permitted timestamps=1:2 nop wscale=7 / text "x"',
        "080048000049000000004006579cc0000201c0000202940400000107070400000000c00001bb000000000000"
        "0000a012ffff8a2c0000020405b40402080a00000001000000020103030778",
    ),
    (
        "ipv4 / tcp flags=ACK nop nop sack=10:20 option=fe04abcd",
        "080045000038000000004006f6bcc0000201c0000202c000005000000000000000009010ffff7b7400000101"
        "050a0000000a00000014fe04abcd",
    ),
    (
        "ipv4 / udp / vxlan vni=42 / ipv4 dst=10.0.0.1 / udp sport=1 dport=2 / hex 01",
        "08004500004f000000004011f69ac0000201c0000202c00012b5003b36d80800000000002a00020000000002"
        "02000000000108004500001d000000004011aecec00002010a00000100010002000932d701",
    ),
    (
        "ipv6 tos=0xb8 flow=0x12345 / udp / geneve vni=7 option=0x102:0x80:0000002a "
        "option=0xffff:1 / eth / arp",
        "86dd6b8123450046114020010db800000000000000000000000120010db8000000000000000000000002c000"
        "17c100463a510340655800000700010280010000002affff0100020000000002020000000001080600010800"
        "06040001020000000001c0000201000000000000c0000202",
    ),
    (
        "ipv4 / udp / geneve / ipv6 / icmpv6",
        "080045000054000000004011f695c0000201c0000202c00017c1004081c4000086dd00000100600000000008"
        "3a4020010db800000000000000000000000120010db80000000000000000000000028000244800000000",
    ),
    (
        "ipv4 / gre seq=2 key=1 checksum=auto / ipv4 / icmp",
        "08004500004000000000402ff68bc0000201c0000202b000080047fc000000000001000000024500001c0000"
        "00004001f6ddc0000201c00002020800f7ff00000000",
    ),
    (
        "ipv6 / gre key=5 / eth / vlan / ipv4 / tcp",
        "86dd6000000000422f4020010db800000000000000000000000120010db80000000000000000000000022000"
        "65580000000502000000000202000000000181000001080045000028000000004006f6ccc0000201c0000202"
        "c000005000000000000000005002ffff6b8e0000",
    ),
    (
        "ipv6 / hopopts router-alert=0 / dstopts / srh left=1 segment=fd00::9 "
        "segment=2001:db8::2 / fragment id=7 / udp sport=1 dport=2 / hex 01",
        "86dd600000000049004020010db800000000000000000000000120010db80000000000000000000000023c00"
        "0502000001002b000104000000002c04040101000000fd00000000000000000000000000000920010db80000"
        "000000000000000000021100000000000007000100020009d41501",
    ),
]


def test_built_packets_have_right_checksums(desk: Desk) -> None:
    # Worked out by hand from RFCs 768, 791 and 8200.
    ethernet = "020000000002 020000000001"
    cases = f"""test v6
      packet ipv6 src=::1 dst=::2 / udp sport=1 dport=2 / hex 01
      expect packet hex {ethernet} 86dd 60000000 00091140 {1:032x} {2:032x} 0001 0002 0009 fed6 01
    test v4
      packet vlan tag=5 / ipv4 src=0.0.0.1 dst=0.0.0.2 / icmp
      expect packet hex {ethernet} 8100 0005 0800 4500001c 00000000 40017adf 00000001 00000002 /
        hex 0800f7ff 00000000"""
    desk.write("a.skep", cases)
    assert "2 of 2" in desk.skep("test", "a.skep", "--object", FIREWALL).stdout


def test_tunnels_and_options_are_encoded(desk: Desk) -> None:
    cases = "".join(
        f"test {number}\npacket {layers}\nexpect packet hex 020000000002 020000000001 {digits}\n"
        for number, (layers, digits) in enumerate(ENCODINGS)
    )
    done = desk.skep("test", desk.write("a.skep", cases), "--object", desk.compile("a", UNCHANGING))
    assert f"{len(ENCODINGS)} of {len(ENCODINGS)}" in done.stdout


def compare(desk: Desk, pairs: list[tuple[str, str]], status: int) -> list[str]:
    """What is said of each packet and its expectation."""
    cases = "".join(
        f"test {number}\npacket {given}\nexpect packet {expected}\n"
        for number, (given, expected) in enumerate(pairs)
    )
    flags = ["--object", desk.compile("a", UNCHANGING)]
    text = desk.skep("test", desk.write("a.skep", cases), *flags, status=status).stdout
    return re.split(r"^(?:ok|FAIL) +\d+$", text, flags=re.M)[1:]


def test_a_failure_names_the_fields_of_every_layer(desk: Desk) -> None:
    rows = [
        ("arp op={}", "arp.op"),
        ("ipv4 / udp / vxlan vni={}", "vxlan.vni"),
        ("ipv4 / udp / vxlan / ipv4 ttl={}", "ipv4#2.ttl"),
        ("ipv4 / udp / geneve option=1:{}", "geneve.option"),
        ("ipv4 / gre key=1 seq={} / ipv4", "gre.seq"),
        ("ipv4 / gre key=1 / ipv4 / tcp window={}", "tcp.window"),
        ("ipv4 router-alert={}", "ipv4.router-alert"),
        ("ipv6 / fragment more=1 offset={}", "fragment.offset"),
        ("ipv6 / hopopts / tcp dport={}", "tcp.dport"),
    ]
    said = compare(desk, [(layers.format(1), layers.format(2)) for layers, _ in rows], 1)
    for (_, field), text in zip(rows, said, strict=True):
        assert field in text and "fragment.more" not in text


def test_wildcards_match_anything(desk: Desk) -> None:
    tunnel = "ipv4 id=7 / udp sport=9 / geneve option=1:2:01020304 / ipv4 / tcp mss=5 / hex 0102"
    pairs = [
        (tunnel, "ipv4 id=* / udp sport=* / geneve option=1:*:01**030* / ipv4 / tcp mss=* / any 2"),
        (tunnel, "ipv4 id=* / any"),
        (tunnel, "any"),
        ("ipv4 / tcp mss=5 wscale=1", "ipv4 / tcp offset=* / any"),
        ("ipv4 nop", "ipv4 ihl=* / any"),
        ("ipv4 checksum=1 / udp", "ipv4 checksum=* / udp / any"),
        ("ipv6 flow=77 / gre checksum=auto key=3", "ipv6 flow=* / gre checksum=auto key=*"),
    ]
    compare(desk, pairs, 0)


def test_what_covers_a_wildcard_must_still_be_right(desk: Desk) -> None:
    rows = [
        ("ipv4 id=7 checksum=1", "ipv4 id=*", "ipv4.checksum"),
        ("ipv4 / udp checksum=1 / hex 01", "ipv4 / udp / any", "udp.checksum"),
        ("ipv4 length=99 / udp", "ipv4 / any", "ipv4.length"),
        ("ipv6 tos=1 flow=77", "ipv6 flow=*", "^^ ipv6.tos\n"),
        ("ipv4 / udp / hex 12", "ipv4 / udp checksum=* / hex *3", "the packet differs"),
        ("ipv4 / udp", "ipv4 / udp / any 1 / any", "expected at least 43 bytes, got 42"),
        ("ipv4 / udp / hex 0102", "ipv4 / udp / any 1", "expected 43 bytes, got 44"),
    ]
    said = compare(desk, [(given, expected) for given, expected, _ in rows], 1)
    for (_, _, message), text in zip(rows, said, strict=True):
        assert message in text


@pytest.mark.parametrize(
    "layers, message",
    [
        ("ipv4 / vxlan", "vxlan needs udp before it"),
        ("ipv4 / gre / tcp", "tcp needs ipv4 or ipv6 before it"),
        ("ipv4 / udp / vxlan vni=0x1000000", "is not a number or an address of 3 bytes"),
        ("ipv4 ihl=16", "is not a number or an address of 4 bits"),
        ("ipv4 / tcp timestamps=1", "timestamps takes 2 numbers"),
        ("ipv4 / tcp " + "mss=1 " * 11, "with its options, tcp has 64 bytes, but may have 60"),
        ("ipv4 / udp / geneve option=1:2:ab", "a multiple of 4 bytes"),
        ("ipv4 id=*", "only an expected packet may have wildcards"),
        ("any / ipv4", '"any" without a count must be the last layer'),
    ],
)
def test_a_mistake_in_a_packet_is_named(desk: Desk, layers: str, message: str) -> None:
    assert message in desk.error("test", desk.write("a.skep", f"test a\npacket {layers}"))
