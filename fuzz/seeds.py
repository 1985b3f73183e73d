#!/usr/bin/env python3
"""Write a folder of valid inputs for each fuzz target: seeds.py BUILD FOLDER"""

import gzip
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TINY = """
static inline int twice(volatile int* n) { if (*n > 3) __builtin_trap(); return *n * 2; }
__attribute__((noinline)) int step(volatile int n) {
  char b[n]; b[0] = twice(&n); return step(n + 1) + b[0]; }
void _start(void) { step(1); }
"""
CASES = """
test all
  clock 1s, 2ms
  helper bpf_trace_printk returns -1, 2
  helper bpf_get_current_comm writes arg1 __u32 = 7
  context {"ingress_ifindex": 1}
  map services = [{"key": {"port": 1}, "value": {"hex": "01000000000000000200000000000000"}}]
  map services[{"port": 1}] absent
  packet eth src=02:00:00:00:00:01 / vlan / ipv6 dst=::1 / icmpv6 / hex 00ff / zeroes 3
  run 2
  set closed_port_drops = 1
  expect calls bpf_trace_printk = 0
  expect context {"rx_queue_index": 0}
  expect event services struct traffic = {}
  expect fault "null"
"""


def read_sections(image: bytes) -> dict[str, bytes]:
    (table,), (count, names) = struct.unpack_from("<Q", image, 40), struct.unpack_from(
        "<HH", image, 60
    )
    headers = [struct.unpack_from("<I20xQQ", image, table + 64 * i) for i in range(count)]
    return {
        image[headers[names][1] + name :].split(b"\0")[0].decode(): image[offset : offset + size]
        for name, offset, size in headers
    }


def shrink_core(core: bytes) -> bytes:
    """Keep the notes and the end of each segment, so that a mutation lands where it matters."""
    (count,) = struct.unpack_from("<H", core, 56)
    (table,) = struct.unpack_from("<Q", core, 32)
    head, body = bytearray(core[:32] + struct.pack("<QQ", 64, 0) + core[48:60] + bytes(4)), b""
    for index in range(count):
        kind, flags, offset, address, _, size, memory, _ = struct.unpack_from(
            "<IIQQQQQQ", core, table + 56 * index
        )
        cut = max(0, size - 8192) if kind == 1 else 0
        place = 64 + 56 * count + len(body)
        head += struct.pack(
            "<IIQQQQQQ", kind, flags, place, address + cut, 0, size - cut, memory - cut, 1
        )
        body += core[offset + cut : offset + size]
    return bytes(head) + body


def make_seeds(build: Path, scratch: Path) -> dict[str, list[bytes]]:
    def run(*command: str | Path, output: str) -> bytes:
        subprocess.run(
            command, cwd=scratch, check=True, capture_output=True, env={"PATH": "/usr/bin"}
        )
        return (scratch / output).read_bytes()

    skep = build / "skep"
    paths = [
        *(
            build / f"tests/{source.name[:-6]}.o"
            for source in (ROOT / "tests/programs").glob("*.c")
        ),
        build / "examples/firewall.o",
    ]
    # Linking drops the debug information that nothing reads.
    objects = {
        path.stem: run(skep, "link", path, "-o", "linked.o", output="linked.o") for path in paths
    }
    sections = {name: read_sections(image) for name, image in objects.items()}
    cases = [
        case
        for path in sorted((ROOT / "tests").glob("*/*/*.txt"))
        for case in path.read_text().split("=== ")[1:]
    ]
    sources = [case.partition("\n")[2].partition("---")[0].encode() for case in cases]

    (scratch / "tiny.c").write_text(TINY)
    compile_tiny = [
        "gcc",
        "-O1",
        "-g",
        "-nostdlib",
        "-static",
        "-Wl,-N,--eh-frame-hdr",
        "tiny.c",
        "-o",
        "tiny",
    ]
    extras: list[list[str]] = [["-fno-asynchronous-unwind-tables"], ["-gz"], ["-Wa,--gsframe"], []]
    natives = [run(*compile_tiny, *flags, output="tiny") for flags in extras]
    core = run("gdb", "-q", "-nx", "-batch", "-ex=run", "-ex=gcore core", "tiny", output="core")
    (scratch / "small").write_bytes(shrink_core(core))
    pprof, folded = (
        run(skep, "profile", "--core", "small", "-o", name, output=name)
        for name in ("a.pb.gz", "a.folded")
    )
    workloads = [read_sections(path.read_bytes()) for path in sorted(build.glob("bench/*.o"))]
    return {
        "object": list(objects.values()),
        "btf": [each[".BTF"] for each in sections.values()],
        "co_re": [sections["relocations"][".BTF"]],
        "assembly": sources,
        "engines": [each["xdp"] for each in [*sections.values(), *workloads] if "xdp" in each],
        "test_file": [(ROOT / "examples/firewall.skep").read_bytes(), CASES.encode()],
        "unwind_tables": natives,
        "core_file": [shrink_core(core)],
        "profile": [pprof, gzip.decompress(pprof), folded],
    }


def main() -> None:
    build, folder = (Path(each).resolve() for each in sys.argv[1:])
    (folder / "scratch").mkdir(parents=True, exist_ok=True)
    seeds = make_seeds(build, folder / "scratch")
    for source in seeds["assembly"]:
        done = subprocess.run(
            [build / "skep-fuzz-replay", "--assemble"],
            input=source,
            capture_output=True,
            check=True,
        )
        seeds["engines"].append(done.stdout)
    for target, inputs in seeds.items():
        (folder / target).mkdir(exist_ok=True)
        for number, data in enumerate(inputs):
            (folder / target / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
