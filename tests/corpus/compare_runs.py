#!/usr/bin/env python3
"""Run corpus programs on our engines and in a real kernel, and compare all that they leave.

usage: compare_runs.py VERSION

It needs the corpus built. Packet programs get filled maps and varied traffic; the
tail-call programs get their program arrays filled, and their tracers attached.
"""

import json
import os
import random
import shlex
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from compare_loads import CORPUS, ROOT

SKEP = str(ROOT / "build/skep")
os.environ.setdefault("SKEP_COMPILE_AFTER", "0")  # It is compiled code that is compared.
TCP, UDP = 6, 17
MACS = [f"02:00:00:00:00:0{number}" for number in range(4)]
IPV4 = [f"10.0.0.{number}" for number in range(4)]
IPV6 = [f"fd00::{number}" for number in range(4)]
PORTS = [0, 53, 80]

# A name, the arguments of `skep run`, and what --maps holds.
Scenario = tuple[str, list[str], dict[str, Any]]


def make_packet(chance: random.Random) -> bytes:
    is_ipv6 = chance.random() < 0.4
    protocol = chance.choice([TCP, TCP, UDP, UDP, 58 if is_ipv6 else 1, 47])
    ports = struct.pack(">HH", chance.choice(PORTS), chance.choice(PORTS))
    if protocol == TCP:
        flags, urgent = chance.choice([0x5002, 0x5010]), chance.choice([0, 123])
        body = ports + struct.pack("<II", 1, 2) + struct.pack(">HHH", flags, 9, 0)
        body += struct.pack("<H", urgent)
    elif protocol == UDP:
        body = ports + struct.pack(">HH", 8, 0)
    else:
        body = bytes([chance.choice([0, 2, 3, 8, 128]), chance.choice([0, 4])]) + bytes(6)
    body += chance.randbytes(chance.choice([0, 0, 30, 90]))
    addresses = b"".join(ip_address(chance.choice(IPV6 if is_ipv6 else IPV4)).packed for _ in "sd")
    if is_ipv6:
        header = struct.pack(">HIHBB", 0x86DD, 6 << 28, len(body), protocol, 64)
    else:
        fragment = chance.choice([0, 0, 0, 0x4000, 0x2000])
        header = struct.pack(
            ">HBBHHHBBH", 0x800, 0x45, 0, 20 + len(body), 0, fragment, 64, protocol, 0
        )
    macs = b"".join(bytes.fromhex(chance.choice(MACS).replace(":", "")) for _ in "ds")
    tag = b"\x81\x00\x00\x07" if chance.random() < 0.1 else b""
    start = macs + tag + header + addresses
    return start + body[: chance.choice([len(body)] * 9 + [3])]


def make_capture(packets: list[bytes]) -> bytes:
    records = (struct.pack("<IIII", 0, 0, len(each), len(each)) + each for each in packets)
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(records)


def padded(address: str) -> bytes:
    return ip_address(address).packed.ljust(16, b"\0")


def raw(data: bytes) -> dict[str, str]:
    return {"hex": data.hex()}


def balancer_maps(ring_entries: int) -> dict[str, Any]:
    services = [
        padded(address) + struct.pack(">HHB3x", port, 0, protocol)
        for address, port, protocol in [
            (IPV4[1], 80, TCP),
            (IPV4[2], 0, UDP),
            (IPV6[1], 80, TCP),
            (IPV6[2], 53, UDP),
        ]
    ]
    reals = [padded(IPV4[3]) + bytes(4), padded(IPV6[3]) + b"\1\0\0\0", padded(IPV4[0]) + bytes(4)]
    return {
        "vip_map": [
            {"key": raw(key), "value": {"vip_num": number}} for number, key in enumerate(services)
        ],
        "ch_rings": {str(index): index % len(reals) for index in range(ring_entries)},
        "reals": {str(index): raw(real) for index, real in enumerate(reals)},
        "ctl_array": {str(index): {"value": 1} for index in range(3)},
    }


def list_packet_scenarios() -> Iterator[Scenario]:
    source, destination, tcp, udp = 1, 2, 4, 8
    filters = {
        "filter_ports": {str(80 << 8): destination | tcp, str(53 << 8): source | udp},
        "filter_ipv4": {IPV4[1]: source, IPV4[2]: destination},
        "filter_ipv6": [{"key": raw(padded(IPV6[1])), "value": source | destination}],
        "filter_ethernet": [{"key": {"hex": "020000000001"}, "value": source}],
    }
    traffic = ["--pcap", "traffic.pcap"]
    for path in sorted(CORPUS.glob("xdp/xdpfilt_*.o")):
        names = [each["name"] for each in inspect(path)["maps"]]
        yield path.stem, [str(path), *traffic], {k: v for k, v in filters.items() if k in names}
    yield "test_pkt_access", [selftest("test_pkt_access"), *traffic], {}
    yield "test_l4lb", [selftest("test_l4lb"), *traffic], balancer_maps(24)
    for name in ("balancer_ingress_v4", "balancer_ingress_v6"):
        arguments = [selftest("test_xdp_noinline"), "--prog", name, *traffic]
        yield name, arguments, balancer_maps(3000)
    for program in inspect(Path(selftest("fexit_bpf2bpf")))["programs"]:
        tracer = f"{selftest('fexit_bpf2bpf')}:{program['name']}"
        yield program["name"], [selftest("test_pkt_access"), "--attach", tracer, *traffic], {}


def list_tail_call_scenarios() -> Iterator[Scenario]:
    for path in sorted(CORPUS.glob("selftests/tailcall*.o")):
        found = inspect(path)
        names = [each["name"] for each in found["programs"] if each["type"] == "sched_cls"]
        if not names:
            continue
        entry = next(name for name in names if not name.startswith("classifier_"))
        slots = {name[-1]: name for name in names if name != entry} or {"0": entry}
        is_initialised = path.stem.endswith(("hierarchy2", "hierarchy3"))
        maps = {} if is_initialised else {"jmp_table": slots}
        arguments = [str(path), "--prog", entry]
        yield path.stem, arguments, maps
        yield f"{path.stem}-empty", arguments, {}
        if "subprog_tail" not in [each["name"] for each in found["functions"]]:
            continue
        for kinds in (["fentry"], ["fexit"], ["fentry", "fexit"]):
            tracers = [f"--attach={selftest(f'tailcall_bpf2bpf_{kind}')}" for kind in kinds]
            yield "-".join([path.stem, *kinds]), arguments + tracers, maps
        tracer = f"--attach={selftest('tailcall_bpf2bpf_hierarchy_fentry')}:fentry={entry}"
        own = "jmp_table" if path.stem.endswith("hierarchy3") else "jmp_table#2"
        yield f"{path.stem}-hierarchy", [*arguments, tracer], {**maps, own: {"0": "fentry"}}


def selftest(name: str) -> str:
    return str(CORPUS / f"selftests/{name}.o")


def inspect(path: Path) -> Any:
    return json.loads(subprocess.check_output([SKEP, "inspect", path, "--json"]))


def write_script(scenarios: list[Scenario], engine: str) -> str:
    return "".join(
        shlex.join([SKEP, "run", *arguments, "--maps", f"{name}.json", "--engine", engine])
        + f" --json --out {name}.{engine}.out >{name}.{engine}.json\n"
        for name, arguments, _ in scenarios
    )


def read_outcome(folder: Path, name: str, engine: str) -> Any:
    text = (folder / f"{name}.{engine}.json").read_text()
    if not text:
        return None
    result = json.loads(text)
    for entry in result["maps"].get("lru_cache", []):
        del entry["value"]["atime"]
    maps = {key: sorted(map(json.dumps, entries)) for key, entries in result["maps"].items()}
    packets = (folder / f"{name}.{engine}.out").read_bytes()
    return {"retvals": result["retvals"], "globals": result["globals"], "packets": packets, **maps}


def compare(folder: Path, name: str) -> bool:
    expected = read_outcome(folder, name, "kernel")
    if expected is None:
        print(f"{name}: the kernel did not run it")
        return False
    differences = []
    for engine in ("jit", "interp"):
        found = read_outcome(folder, name, engine) or {}
        differences += [f"{engine} {key}" for key in expected if found.get(key) != expected[key]]
    summary = f"the same: {expected['retvals']} {expected['globals']}"
    print(f"{name}: {'DIFFERS in ' + ', '.join(differences) if differences else summary}")
    return not differences


def main(version: str) -> int:
    scenarios = [*list_packet_scenarios(), *list_tail_call_scenarios()]
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        packets = [make_packet(chance) for _ in range(2000)]
        (folder / "traffic.pcap").write_bytes(make_capture(packets))
        for name, _, maps in scenarios:
            (folder / f"{name}.json").write_text(json.dumps(maps))
        guest = [str(ROOT / "scripts/in-guest"), "--timeout", "900", "--cpus", str(os.cpu_count())]
        for engine in ("jit", "interp", "kernel"):
            (folder / "run").write_text(write_script(scenarios, engine))
            prefix = [*guest, version, "--"] if engine == "kernel" else []
            subprocess.run([*prefix, "sh", "run"], cwd=folder, check=False)
        same = sum(compare(folder, name) for name, _, _ in scenarios)
    print(f"{same} of {len(scenarios)} scenarios are the same on all three engines")
    return 0 if same == len(scenarios) else 1


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1]))
