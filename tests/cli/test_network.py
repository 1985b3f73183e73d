"""The simulated network, where tests/world cannot reach: mistakes, flags and long use."""

import os
import random
import subprocess

from harness import BUILD, CLANG, ROOT, Desk, pcap


def compile_world(desk: Desk, name: str) -> str:
    desk.tool(*CLANG, "-g", "-mcpu=v3", "-c", ROOT / f"tests/world/{name}.bpf.c", "-o", f"{name}.o")
    return f"{name}.o"


def test_mistakes_in_statements_are_named(desk: Desk) -> None:
    desk.compile("a", "ENTRY { return 0; }")
    for statement, complaint in {
        "socket tcp listen 80": 'expected an address and a port, found "80"',
        "socket tcp listen :65536": "expected a port from 0 to 65535",
        "socket tcp fd00::1:80": "such as 10.0.0.1:80 or [fd00::1]:80",
        "socket tcp 10.0.0.1:1 to [fd00::1]:2": "are of different families",
        "socket tcp :80 colour 3": 'struct bpf_tcp_sock, found "colour"',
        "socket tcp :80 state open": "a TCP state",
        "socket a tcp\nsocket a udp": "there is a socket a already",
        "socket tcp\nsocket udp cookie 1": "a socket has the cookie 1 already",
        "use socket web": 'there is no socket "web"',
        "route 10.0.0.0/33 dev 2": "10.0.0.0 has only 32 bits",
        "route 10.0.0.0/8": "a route needs a device",
        "route fd00::/8 dev 2 via 10.0.0.1": "is not of the family of fd00::",
        "neighbour 10.0.0.1 dev 2 is 10.0.0.2": "expected a MAC address",
        "device 0 mtu 5": "expected a device's index from 1",
        "conntrack tcp :1 to :2\nconntrack tcp :2 to :1": "clashes with a connection",
    }.items():
        desk.write("a.skep", f"object a.o\ntest t\n{statement}\nexpect return 0\n")
        done = desk.skep("test", "a.skep", status=2)
        assert complaint in done.stdout + done.stderr
        assert f"a.skep:{2 + len(statement.splitlines())}:" in done.stdout + done.stderr


def test_a_driver_gives_the_hints_that_it_has(desk: Desk, ours: list[str]) -> None:
    """Linux takes these kfuncs only from a program that was loaded for one device."""
    script = f"""object {compile_world(desk, "net_packets")}
    test hints
      program driver_hints
      packet ipv4 / tcp
      expect global answers = [-95, -95, -95, 0, 0, 0, 0, 0]
      device 1 rx_timestamp 5 rx_hash 6 rx_vlan 7
      expect global answers = [0, 0, 0, 0, 0, 0, 0, 0]
      expect global hints = {{"time": 5, "hash": 6, "type": 25,
                             "protocol": "be16:0x8100", "tag": 7}}
    """
    desk.skep("test", desk.write("a.skep", script), "--no-verify", *ours)


def test_hooks_need_no_types_and_no_more_memory_for_each_run(desk: Desk) -> None:
    programs = "enrol header_options push_message pass_on choose steer connect4 double_option"
    script = f"object {compile_world(desk, 'net_hooks')}\npacket ipv4 / tcp / zeroes 3000\n"
    for name in programs.split():
        script += f"test {name}\nset size = 4\nprogram {name}\nrun 1000\nexpect no cpu\n"
    flags = ["--btf", "none", "--max-memory", "16M"]
    assert "8 of 8" in desk.skep("test", desk.write("a.skep", script), *flags).stdout


def test_each_thread_has_its_own_socket(desk: Desk) -> None:
    source = """
    SEC("tc") int entry(struct __sk_buff *skb) {
      __u32 source = 0;
      bpf_skb_load_bytes(skb, 26, &source, 4);
      struct bpf_sock *sk = skb->sk;
      return !sk || !(sk = bpf_sk_fullsock(sk)) || sk->src_ip4 != source;
    }"""
    frames = [
        bytes(12) + b"\x08\x00\x45" + bytes(11) + n.to_bytes(8, "little") for n in range(4000)
    ]
    threads = min(2, len(os.sched_getaffinity(0)))
    capture = desk.write("in.pcap", pcap(frames))
    said = desk.run(desk.compile("a", source), "--pcap", capture, "--threads", str(threads))
    assert said["retvals"] == {"0": 4000}


SECTIONS = "xdp tc lwt_in lwt_seg6local sk_skb flow_dissector sockops sk_msg sk_reuseport sk_lookup"
SECTIONS += " netfilter cgroup/sock cgroup/connect4 cgroup/setsockopt raw_tp"
HELPERS = [17, 20, 21, 24, 26, 29, 30, 33, 34, 38, 43, 46, 47, 49, 50, 52, 53, 57, *range(59, 65)]
HELPERS += [66, *range(68, 77), 79, *range(82, 87), 90, 91, *range(95, 101), 107, 108, 110, 111]
HELPERS += [116, 121, 124, *range(135, 141), 142, 143, 144, 162, 163, 192, 196, *range(204, 208)]

WILD_CALLS = """
MAP(listed, SOCKMAP, int, long, 4);
MAP(hashed, SOCKHASH, int, int, 4);
long helpers[2], choices[10];
unsigned char memory[256];
static __always_inline int call(void *ctx) {
  long values[] = {(long)ctx, (long)memory, (long)&listed, (long)&hashed,
    0, 1, 2, 12, 24, 40, 64, -1,
                   -8, 0xffff888100000000, 0x7fffffff};
  for (int i = 0; i < 2; ++i) {
    long *c = &choices[5 * i];
    long (*helper)(long, long, long, long, long) = (void *)helpers[i];
    helper(values[c[0]], values[c[1]], values[c[2]], values[c[3]], values[c[4]]);
  }
  return 1;
}
"""


def test_wild_calls_do_no_harm(desk: Desk) -> None:
    chance = random.Random(0)
    sections = SECTIONS.split()
    entries = (
        f'SEC("{s}") int p{i}(void *c) {{ return call(c); }}' for i, s in enumerate(sections)
    )
    script = f"object {desk.compile('a', WILD_CALLS + ' '.join(entries))}\nmap listed[0] = 5\n"
    packets = ["ipv4 / tcp", "zeroes 14", "ipv6 protocol=43 / hex 29020400 / zeroes 60"]
    for number in range(300):
        firsts = [chance.choice([0, 0, 0, 1, 13]) for _ in range(2)]
        choices = [n for first in firsts for n in [first, *chance.choices(range(15), k=4)]]
        script += f"""test {number}
        set helpers = {chance.choices(HELPERS, k=2)}
        set choices = {choices}
        set memory = {chance.choices([0, 0, 1, 2, 4, 0x45, 0x60, 0xFF], k=64)}
        program p{chance.randrange(len(sections))}
        packet {chance.choice(packets)}
        context [{chance.choice([0, 4, 14, 15])}]
        expect return 1
        """
    command = [
        str(BUILD / "skep"),
        "test",
        desk.write("a.skep", script),
        "--no-verify",
        "--engine=interp",
    ]
    done = subprocess.run(command, cwd=desk.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode in (1, 2) and " of 300 tests passed" in done.stdout
