"""Threads, and the names and listings of compiled code."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Desk, pcap

FIREWALL = BUILD / "examples/firewall.o"
SLOW = """volatile __u64 sink;
ENTRY { for (int i = 0; i < 5000; i++) sink += i; return 2; }"""
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")


@two_cpus
def test_threads_leave_what_one_does_in_the_same_order(desk: Desk, engine: list[str]) -> None:
    desk.tool(ROOT / "examples/make_traffic.py", "in.pcap", "5000")
    flags = [
        "--pcap",
        "in.pcap",
        "--maps",
        f"{ROOT}/examples/blocked.json",
        "--omit-dropped",
        *engine,
    ]
    one, two = (desk.run(FIREWALL, *flags, "--threads", n, "--out", n) for n in "12")
    assert desk.read("1") == desk.read("2")
    for field in ("runs", "retvals", "retval", "data_out"):
        assert one[field] == two[field]
    assert one["maps"]["blocked"] == two["maps"]["blocked"]


@two_cpus
def test_both_ways_of_a_flow_share_a_thread(desk: Desk) -> None:
    desk.compile("cpu", "ENTRY { return bpf_get_smp_processor_id(); }")

    def spread(ports: list[tuple[int, int]]) -> int:
        start = bytes(12) + bytes.fromhex("0800 45000000 00000000 4011 0000 0a000001 0a000001")
        packets = [start + bytes([0, a, 0, b, 0, 8, 0, 0]) for a, b in ports]
        return len(
            desk.run("cpu.o", "--pcap", desk.write("in", pcap(packets)), "--threads=2")["retvals"]
        )

    assert spread([(port, 80) for port in range(50)]) == 2
    assert all(spread([(port, 80), (80, port)]) == 1 for port in range(8))


@two_cpus
def test_threads_blame_the_first_packet_that_faults(desk: Desk) -> None:
    desk.compile("past", "ENTRY { return ((char *)(long)ctx->data)[20]; }")
    packets = [
        number.to_bytes(6, "big") + bytes(20 if number < 3000 else 10) for number in range(6000)
    ]
    flags = ["--pcap", desk.write("in", pcap(packets)), "--no-verify", "--threads=2", "--out=out"]
    assert "on packet 3001 of in" in desk.error("run", "past.o", *flags, status=1)
    assert not (desk.folder / "out").exists()


def test_machine_code_is_shown_under_its_source(desk: Desk) -> None:
    desk.compile("a", "volatile __u32 n;\nENTRY {\nreturn __builtin_bswap32(n);\n}")
    assert re.search(
        r"a.c:3: return __builtin_bswap32\(n\);\n(?:[^;].*\n)*? +bswap ",
        desk.skep("inspect", "a.o", "--jit").stdout,
    )


def test_a_profile_names_compiled_code_and_unwinds_it(desk: Desk, sampler: list[str]) -> None:
    command = [f"{BUILD}/skep", "run", desk.compile("slow", SLOW), "--repeat", "100000"]
    desk.skep("profile", *sampler, "-F", "500", "-o", "out.folded", "--", *command)
    assert re.search(r"^_start;.*;skep_enter_bpf;entry \d", desk.read("out.folded").decode(), re.M)


def test_perf_gets_a_map(desk: Desk) -> None:
    process = subprocess.Popen(
        [BUILD / "skep", "run", FIREWALL, "--perf-map"], stdout=subprocess.DEVNULL
    )
    assert process.wait() == 0
    path = Path(f"/tmp/perf-{process.pid}.map")
    text = path.read_text()
    path.unlink()
    assert re.search(r"^[0-9a-f]+ [0-9a-f]+ firewall$", text, re.M)
