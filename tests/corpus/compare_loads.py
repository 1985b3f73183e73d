#!/usr/bin/env python3
"""Load the corpus's accepted programs in a real kernel, and compare with its records.

usage: compare_loads.py VERSION

It needs the shared folder beside the checkout, and its corpus built. It prints each
program that failed or was counted differently, and then a total for each set.
"""

import csv
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CORPUS = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep")) / "corpus"


def read_accepted(version: str) -> dict[tuple[str, str], str]:
    lines = (SHARED / f"corpus/verdicts-{version}.tsv").read_text().splitlines()[1:]
    rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    return {
        (row["object"], row["program"]): row["processed_insns"]
        for row in rows
        if row["verdict"] == "accept"
    }


def load(version: str, objects: list[str]) -> dict[tuple[str, str], tuple[str, str]]:
    guest = [str(ROOT / "scripts/in-guest"), "--timeout", "3000", "--memory", "3G", version, "--"]
    command = [*guest, str(ROOT / "build/skep-load-all"), *(f"{name}.o" for name in objects)]
    output = subprocess.check_output(command, cwd=CORPUS, text=True, errors="replace")
    rows = (line.split("\t") for line in output.splitlines())
    return {(path.removesuffix(".o"), name): (count, why) for path, name, count, why in rows}


def main(version: str) -> None:
    accepted = read_accepted(version)
    loaded = load(version, sorted({name for name, _ in accepted}))
    totals: Counter[str] = Counter()
    agreed: Counter[str] = Counter()
    for (name, program), recorded in accepted.items():
        count, why = loaded.get((name, program), ("", "not found"))
        group = name.split("/")[0]
        totals[group] += 1
        if count == recorded:
            agreed[group] += 1
        else:
            print(f"{name}\t{program}\t{why or f'processed {count}, not {recorded}'}")
    for group, total in totals.items():
        print(f"{version} {group}: {agreed[group]} of {total}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
