#!/usr/bin/env python3
"""Compare skep's loader with libbpf, on each program that libbpf loads on a kernel.

The programs are those of the corpus and the production objects, in the shared folder beside the
checkout, which must be built and fetched. Each difference is listed, and then a total for each set.

instructions: both loaders relocate for that kernel's BTF and talk to a stand-in for bpf(2), which
    shows what they would submit. The libbpf is that of the corpus's Linux source.
guest: skep loads them in that kernel, which must process as many instructions as it did for libbpf.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SHARED = Path(os.environ.get("SKEP_SHARED", ROOT.parent / "shared"))
CACHE = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep"))
CORPUS = CACHE / "corpus"
LOADER = Path(os.environ.get("SKEP_BUILD", ROOT / "build")).resolve() / "skep-load-all"
IN_GUEST = ROOT / "scripts/in-guest"
ATTRIBUTES = ["type", "attach type", "flags", "attach BTF id", "func info", "line info"]
NOT_COMPARABLE = "libbpf cannot load it unaided"

Key = tuple[str, str]  # An object's path in the cache, and a program.


@dataclass
class Outcome:
    figure: str  # The processed instructions; or "untyped", if libbpf had to be given a type.
    refusal: str
    request: list[str]  # The attributes, and then the instructions.


def read_table(path: Path) -> Iterator[dict[str, str]]:
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)


def read_accepted(version: str, pattern: str) -> dict[Key, str]:
    """The instructions that the kernel processed for libbpf."""
    return {
        (f"{folder}/{row['object']}.o", row["program"]): row["processed_insns"]
        for folder in ("corpus", "production")
        for row in read_table(SHARED / folder / f"verdicts-{version}.tsv")
        if row["verdict"] == "accept" and re.search(pattern, f"{folder}/{row['object']}")
    }


def with_flags(objects: Iterable[str]) -> list[str]:
    rows = read_table(SHARED / "production/objects.tsv")
    flags = {f"production/{row['object']}.o": row["flags"].split() for row in rows}
    return [word for path in objects for word in (*flags.get(path, []), path)]


def load(command: list[str | Path], preload: Path | None = None) -> dict[Key, Outcome]:
    environment = {**os.environ, "LD_PRELOAD": str(preload)} if preload else None
    output = subprocess.check_output(
        command, cwd=CACHE, env=environment, text=True, errors="replace"
    )
    outcomes = {}
    request: list[str] = []
    for fields in (line.split("\t") for line in output.splitlines()):
        if fields[0] != "LOAD":
            outcomes[fields[0], fields[1]] = Outcome(fields[2], fields[3], request)
            request = []
        elif fields[1] == "4":  # The others are probes, or come along with a struct_ops map.
            request = fields[2:]
    return outcomes


def build_peers(folder: Path) -> tuple[Path, Path]:
    stand_in, peer = folder / "stand-in.so", folder / "libbpf-each"
    compile_c: list[str | Path] = ["cc", "-O1", "-D_LARGEFILE64_SOURCE", "-D_FILE_OFFSET_BITS=64"]
    shared = ["-shared", "-fPIC", "-lz"]
    subprocess.check_call([*compile_c, HERE / "stand_in_kernel.c", *shared, "-o", stand_in])
    tools = CACHE / "corpus-work/linux/tools"
    includes = [f"-I{tools}/{name}" for name in ("lib/bpf", "include", "include/uapi")]
    wrapped = re.findall(r"__wrap_(\w+)", (HERE / "libbpf_each.c").read_text())
    wraps = [f"-Wl,--wrap={name}" for name in wrapped]
    sources = [HERE / "libbpf_each.c", *(tools / "lib/bpf").glob("*.c")]
    subprocess.check_call([*compile_c, *includes, *sources, *wraps, "-lelf", "-lz", "-o", peer])
    return stand_in, peer


def find_difference(ours: Outcome, theirs: Outcome | None) -> str:
    if ours.refusal:
        return ours.refusal
    if theirs is None or not theirs.request:
        return f"{NOT_COMPARABLE}: {theirs.refusal if theirs else 'it is not listed'}"
    if len(ours.request) != len(theirs.request):
        return f"{len(ours.request) - len(theirs.request):+} instructions"
    for index, (mine, other) in enumerate(zip(ours.request, theirs.request)):
        slot = index - len(ATTRIBUTES)
        if mine != other and not (theirs.figure == "untyped" and slot < -2):
            place = ATTRIBUTES[index] if slot < 0 else f"instruction {slot}"
            return f"{place} is {mine}, not {other}"
    return ""


def compare_instructions(version: str, accepted: dict[Key, str]) -> Iterator[tuple[Key, str]]:
    types = subprocess.check_output([IN_GUEST, "--btf", version], text=True).strip()
    objects = sorted({path for path, _ in accepted})
    with tempfile.TemporaryDirectory() as scratch:
        stand_in, peer = build_peers(Path(scratch))
        symbols = Path(scratch, "kallsyms")
        copy: list[str | Path] = [IN_GUEST, version, "--", "cp", "/proc/kallsyms", symbols.name]
        subprocess.check_call(copy, cwd=scratch)
        ours = load([LOADER, "--target", types, symbols, *with_flags(objects)], stand_in)
        theirs = load([peer, types, symbols, *objects], stand_in)
    for key in accepted:
        other = theirs.get(key) or theirs.get((key[0], "*"))  # The latter if it did not open.
        yield key, find_difference(ours[key], other) if key in ours else "not found"


def compare_in_guest(version: str, accepted: dict[Key, str]) -> Iterator[tuple[Key, str]]:
    objects = with_flags(sorted({path for path, _ in accepted}))
    ours = load([IN_GUEST, "--timeout", "3000", "--memory", "3G", version, "--", LOADER, *objects])
    for key, recorded in accepted.items():
        outcome = ours.get(key, Outcome("", "not found", []))
        miscount = f"processed {outcome.figure}, not {recorded}"
        yield key, "" if outcome.figure == recorded else outcome.refusal or miscount


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("how", choices=["instructions", "guest"])
    parser.add_argument("version", help="a kernel, such as 6.12")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the objects' names")
    arguments = parser.parse_args()
    compare = compare_in_guest if arguments.how == "guest" else compare_instructions
    totals: dict[str, Counter[str]] = {}
    accepted = read_accepted(arguments.version, arguments.only)
    for (path, program), difference in compare(arguments.version, accepted):
        if difference:
            print(f"{path}\t{program}\t{difference}")
        kinds = {"": "same", NOT_COMPARABLE: "only skep loads"}
        kind = kinds.get(difference.partition(":")[0], "different")
        totals.setdefault(Path(path).parent.name, Counter())[kind] += 1
    for group, counts in totals.items():
        parts = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        print(f"{arguments.version} {group}: {counts.total()} programs, {parts}")
    return int(any(counts["different"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
