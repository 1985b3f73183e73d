#!/usr/bin/env python3
"""Add a version of a language's runtime to its table of offsets.

usage: record_offsets.py LANGUAGE VERSION COMPILER_FLAG...

The types come from the headers that the flags lead to. The language's
fields.txt has the lines that include those, and then a name on each line with the ways to
say it, of which the first that works is taken. `Type.field` is an offset, and a colon a space.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

LANGUAGES = Path(__file__).resolve().parents[1] / "src/profiler/languages"
HEADING = "# Written by tools/record_offsets.py."


def spell(way: str) -> str:
    kind, _, field = way.replace(":", " ").partition(".")
    return f"(long)&(({kind} *)0)->{field}" if field else kind


def evaluate(types: str, fields: list[list[str]]) -> dict[str, str]:
    asks = (f'-ex=printf "{name}=%ld\\n", {spell(way)}' for name, *ways in fields for way in ways)
    command = ["gdb", "-q", "-nx", "-batch", "-ex=list main", *asks, types]
    answers = subprocess.run(command, capture_output=True, text=True).stdout
    values: dict[str, str] = {}
    for name, value in re.findall(r"(\w+)=(\d+)$", answers, re.MULTILINE):
        values.setdefault(name, value)
    return values


def main(language: str, version: str, *flags: str) -> None:
    lines = (LANGUAGES / language / "fields.txt").read_text().splitlines()
    fields = [line.split() for line in lines if not line.startswith("#")]
    with tempfile.TemporaryDirectory() as folder:
        includes = [line for line in lines if line.startswith("#")]
        Path(folder, "probe.c").write_text("\n".join([*includes, "int main() {}\n"]))
        debugging = [
            "-g3",
            "-w",
            "-fno-eliminate-unused-debug-types",
            "-shared",
            "-fPIC",
            f"{folder}/probe.c",
        ]
        subprocess.run(["gcc", *debugging, *flags, "-o", f"{folder}/probe.o"], check=True)
        values = evaluate(f"{folder}/probe.o", fields)
    table = LANGUAGES / language / "offsets.txt"
    rows = dict(row.split(" ", 1) for row in table.read_text().splitlines()[1:])
    rows[version] = " ".join(f"{name}={value}" for name, value in values.items())
    order = sorted(rows, key=lambda each: [*map(int, re.findall(r"\d+", each)), len(each)])
    table.write_text("".join([f"{HEADING}\n", *(f"{each} {rows[each]}\n" for each in order)]))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
