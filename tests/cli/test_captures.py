"""Captures as people have them: merged, gzipped, cut short and live."""

import gzip
import json
import os
import random
import signal
import struct
import subprocess
from typing import Any

import pytest
from harness import BUILD, Desk, pcap, pcapng

PASS = "ENTRY { return XDP_PASS; }"
IP = bytes.fromhex("450000140000000040fd0000c0000201c0000202")
FRAME = bytes(12) + b"\x08\x00" + IP
FRAMES = [FRAME + bytes([number]) * number for number in range(1, 7)]
ETHERNET, RAW, COOKED, WIRELESS = 1, 101, 113, 105


class Section:
    """Writes the blocks of a pcapng section."""

    def __init__(self, order: str = "<") -> None:
        self.order = order
        self.data = b""
        self.block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)

    def block(self, kind: int, layout: str, *fields: int, tail: bytes = b"") -> "Section":
        body = struct.pack(self.order + layout, *fields) + tail + bytes(-len(tail) % 4)
        length = struct.pack(self.order + "I", len(body) + 12)
        self.data += struct.pack(self.order + "I", kind) + length + body + length
        return self

    def interface(self, link: int, snapshot: int = 0, clock: int = 6, offset: int = 0) -> "Section":
        return self.block(1, "HHIHHB3xHHq", link, 0, snapshot, 9, 1, clock, 14, 8, offset)

    def packet(self, interface: int, data: bytes, ticks: int = 0) -> "Section":
        time = divmod(ticks, 1 << 32)
        return self.block(6, "5I", interface, *time, len(data), len(data), tail=data)


def read_pcap(data: bytes) -> list[tuple[int, int, bytes]]:
    records, at = [], 24
    while at < len(data):
        seconds, fraction, length, _ = struct.unpack_from("<4I", data, at)
        records.append((seconds, fraction, data[at + 16 :][:length]))
        at += 16 + length
    return records


def run_on(desk: Desk, capture: bytes, *flags: str) -> tuple[Any, str]:
    done = desk.skep("run", "a.o", "--pcap", desk.write("in", capture), "--json", *flags)
    return json.loads(done.stdout), done.stderr


def test_each_interface_has_its_own_link_and_clock(desk: Desk) -> None:
    desk.compile("a", PASS)
    cooked = bytes(6) + b"\2\0\0\0\0\7\0\0\x08\0" + IP
    first = Section().interface(ETHERNET, 65535).interface(RAW, 262144, clock=9, offset=100)
    first.packet(1, IP, 5_000_000_007).packet(0, FRAME, 3_000_002)
    first.block(4, "I", 0).block(0x40000BAD, "I", 1, tail=bytes(300_000))
    first.interface(WIRELESS).packet(2, bytes(40)).block(2, "HH4I", 1, 0, 0, 8, 20, 20, tail=IP)
    second = Section(">").interface(RAW, clock=0x80 | 10).interface(COOKED, offset=-1)
    second.block(3, "I", 20, tail=IP).packet(0, IP, 1536).packet(1, cooked, 2_000_000)
    result, notice = run_on(desk, first.data + second.data, "--out", "out")
    assert read_pcap(desk.read("out")) == [
        (105, 7, FRAME),
        (3, 2000, FRAME),
        (100, 8, FRAME),
        (0, 0, FRAME),
        (1, 500_000_000, FRAME),
        (1, 0, bytes(6) + b"\2\0\0\0\0\7\x08\0" + IP),
    ]
    assert (result["runs"], result["skipped"]) == (6, 1)
    assert notice == "skep: in: skipped 1 packet of 802.11, which is not Ethernet or IP\n"


@pytest.fixture(params=["1", "2"])
def threads(request: pytest.FixtureRequest) -> str:
    if int(request.param) > len(os.sched_getaffinity(0)):
        pytest.skip("there is only one CPU")
    return str(request.param)


def test_gzipped_files_may_be_joined(desk: Desk, threads: str) -> None:
    desk.compile("a", PASS)
    chance = random.Random(1)
    plain = pcap([FRAME + chance.randbytes(chance.randrange(3000)) for _ in range(500)])
    packed = gzip.compress(plain[:10]) + gzip.compress(b"") + gzip.compress(plain[10:]) + bytes(9)
    result, notice = run_on(desk, packed, "--out", "out", "--threads", threads)
    assert desk.read("out") == plain and not result["truncated"] and not notice


def test_records_may_span_the_pieces_that_are_read(desk: Desk, threads: str) -> None:
    desk.compile("a", PASS)
    chance = random.Random(3)
    sizes = chance.choices([0, 50, 1400, 65_400, 70_000, 200_000], [9, 9, 9, 1, 1, 1], k=300)
    tails = [chance.randbytes(size) for size in sizes]
    merged = Section().interface(RAW)
    for tail in tails:
        merged.block(3, "I", len(IP + tail), tail=IP + tail)
    frames = [FRAME + tail for tail in tails]
    for capture in [pcap(frames), merged.data, gzip.compress(merged.data, compresslevel=0)]:
        run_on(desk, capture, "--out", "out", "--threads", threads)
        assert [frame for _, _, frame in read_pcap(desk.read("out"))] == frames
    whole = pcap([FRAME + bytes((128 << 10) - 24 - 16 - len(FRAME))])
    for extra in (b"", b"\0"):
        result, _ = run_on(desk, whole + extra, "--threads", threads)
        assert (result["runs"], result["truncated"]) == (1, bool(extra))


def test_batches_report_what_single_runs_do(desk: Desk, threads: str) -> None:
    """The program counts each flow's packets that came in order. --out runs them one at a time."""
    source = """
    __u32 turns[256];
    ENTRY {
      __u8 *data = (void *)(long)ctx->data;
      if (data + 40 > (__u8 *)(long)ctx->data_end) return 1000;
      if (data[36] == (__u8)turns[data[29]]) turns[data[29]]++;
      data[0] = 0xee;
      return bpf_redirect(data[29] + 1, 0) + data[37];
    }"""
    desk.compile("a", source)
    chance = random.Random(4)
    turns, records = [0] * 256, [pcap([])]
    for _ in range(40_000):
        flow, kind = chance.randrange(256), chance.randrange(200)
        frame = (
            FRAME[:29] + bytes([flow]) + FRAME[30:] + bytes([0, 0, turns[flow] % 256, kind, 0, 0])
        )
        frame = frame[:5] if kind < 2 else frame
        turns[flow] += kind >= 2
        records.append(struct.pack("<4I", 0, 0, len(frame), len(frame) + (kind % 7 == 0)) + frame)
    capture = b"".join(records) + struct.pack("<4I", 0, 0, 1, 1) + b"\0"
    batched, notice = run_on(desk, capture, "--threads", threads)
    single = run_on(desk, capture, "--out", "out")
    assert ({**batched, "ns_per_run": 0}, notice) == ({**single[0], "ns_per_run": 0}, single[1])
    assert batched["globals"]["turns"] == turns and len(batched["retvals"]) == 198

    damaged = desk.write("in", capture + b"\xff" * 16)
    assert "packet 40002: " in desk.error("run", "a.o", "--pcap", damaged, "--threads", threads)


def test_a_fault_in_a_batch_names_its_packet(desk: Desk, threads: str) -> None:
    desk.compile("a", "ENTRY { return ((char *)(long)ctx->data)[20]; }")
    frames = [n.to_bytes(6, "big") + bytes(10 if n in (7000, 7003) else 20) for n in range(9000)]
    frames[6990] = b"runt"
    flags = ["--pcap", desk.write("in", pcap(frames)), "--no-verify", "--threads", threads]
    assert "on packet 7001 of in" in desk.error("run", "a.o", *flags, status=1)


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_cut_capture_gives_its_whole_packets(desk: Desk, write: Any) -> None:
    desk.compile("a", PASS)
    start, whole = len(write(FRAMES[:-1])), write(FRAMES)
    for end in [start, start + 1, start + 11, start + 16, start + 30, len(whole) - 1]:
        result, notice = run_on(desk, whole[:end], "--out", "out")
        assert [frame for _, _, frame in read_pcap(desk.read("out"))] == FRAMES[:-1]
        assert result["runs"] == 5
        assert result["truncated"] == ("truncated" in notice) == (end != start)
    packed = gzip.compress(whole, compresslevel=0)
    for missing, runs in [(4, 6), (20, 5)]:
        result, notice = run_on(desk, packed[:-missing])
        assert result["runs"] == runs and result["truncated"] and f"{runs} packets" in notice


@pytest.mark.parametrize(
    "capture, cause",
    [
        (gzip.compress(pcap(FRAMES))[:-8] + bytes(8), "gzip data is damaged"),
        (gzip.compress(b"some text, which is long enough"), "not a pcap"),
        (b"\x28\xb5\x2f\xfd" + bytes(40), "zstdcat"),
        (pcap([])[:20], "only 20 bytes"),
        (Section().interface(ETHERNET).packet(1, FRAME).data, "packet 1: the file does not"),
        (Section().interface(ETHERNET).block(6, "5I", 0, 0, 0, 99, 99).data, "too short"),
        (Section().interface(ETHERNET, clock=20).data, "clock"),
        (Section().interface(WIRELESS).packet(0, FRAME).data, "802.11"),
        (pcapng(FRAMES)[:-4] + bytes(4), "packet 6: a block's two lengths"),
        (pcapng(FRAMES) + b"\xff" * 12, "packet 7: a block claims"),
    ],
    ids=range(10),
)
def test_damage_is_named(desk: Desk, capture: bytes, cause: str) -> None:
    message = desk.error("run", desk.compile("a", PASS), "--pcap", desk.write("in", capture))
    assert message.startswith("skep: in: ") and cause in message


def test_no_mutation_crashes_the_reader(desk: Desk) -> None:
    desk.compile("a", PASS)
    chance = random.Random(2)
    merged = Section().interface(RAW).interface(COOKED).block(3, "I", 20, tail=IP).packet(1, FRAME)
    for capture in [merged.data, pcap(FRAMES, link=COOKED)] * 40:
        mutant = bytearray(capture)
        mutant[chance.randrange(len(mutant))] = chance.choice([0, 1, 4, 0x80, 0xFF])
        command = [str(BUILD / "skep"), "run", "a.o", "--pcap", "-", "--out", "/dev/null"]
        done = subprocess.run(command, input=mutant, cwd=desk.folder, capture_output=True)
        assert done.returncode in (0, 2) and b"internal" not in done.stderr, mutant.hex()


@pytest.mark.parametrize(
    "ending, closes, flags",
    [(signal.SIGINT, True, []), (signal.SIGINT, False, []), (signal.SIGTERM, False, ["--threads"])],
)
def test_a_signal_ends_a_live_capture(
    desk: Desk, ending: signal.Signals, closes: bool, flags: list[str]
) -> None:
    desk.compile("a", "int seen; ENTRY { seen++; return XDP_PASS; }")
    flags = [f"{flag}={min(2, len(os.sched_getaffinity(0)))}" for flag in flags]
    # More than a pipe holds, so that skep is reading once this is written.
    frames = [FRAME + bytes(1000)] * 300
    with subprocess.Popen(
        [str(BUILD / "skep"), "run", "a.o", "--pcap", "-", "--out", "out", "--json", *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=desk.folder,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as skep:
        assert skep.stdin and skep.stdout
        skep.stdin.write(pcap(frames) + b"\1\2\3")
        skep.stdin.flush()
        skep.send_signal(ending)
        skep.send_signal(ending)
        if closes:
            skep.stdin.close()
        result = json.load(skep.stdout)
    assert skep.returncode == 0 and result["interrupted"]
    assert result["runs"] == result["globals"]["seen"] == 300
    assert desk.read("out") == pcap(frames)
