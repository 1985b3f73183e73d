"""Cases that other people wrote, which live beside the checkout. Without them these are skipped."""

import json
import re
import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, CORPUS, SHARED, Desk

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no folder ../shared")

# The objects, the return value, and some globals, as Linux 6.12 and later give them.
TAIL_CALLS: list[tuple[str, int, dict[str, int]]] = [
    ("self", 1, {"runs": 34}),
    ("subprog", 34, {"runs": 34, "resumed": 34}),
    ("global", 34, {"runs": 34, "resumed": 34}),
    ("subprog fentry-hop", 34, {"runs": 34, "entries": 34}),
    ("subprog fexit-hop", 34, {"runs": 34, "exits": 34, "returned": 561}),
    ("subprog fentry-hop fexit-hop", 34, {"runs": 34, "entries": 34, "exits": 34}),
    ("self fentry-entry", 1, {"runs": 34, "entries": 1}),
    ("subprog fentry-entry fexit-entry", 34, {"runs": 34, "entries": 1, "exits": 1}),
    ("self fentry-tail", 1, {"runs": 34, "entries": 34}),
    ("stub freplace", 41, {}),
    ("stub-tail freplace-tail", 11, {"spins": 33}),
    ("hierarchy", 1, {"runs": 34, "left_refused": 1, "right_refused": 34}),
    ("stack-224", 34, {"runs": 34}),
    ("stack-240", 34, {"runs": 34}),
]
for slot, retval in {"filled": 2, "wide": 2, "empty": 1, "beyond": 1}.items():
    TAIL_CALLS += [(f"const-{slot}", retval, {}), (f"var-{slot}", retval, {})]


@pytest.fixture(scope="module")
def tail_calls(tmp_path_factory: pytest.TempPathFactory) -> Desk:
    desk = Desk(tmp_path_factory.mktemp("tail-calls"))
    desk.tool(SHARED / "cases/tail-calls/build", ".")
    return desk


def test_conformance(ours: list[str]) -> None:
    rows = (SHARED / "conformance/encoded.tsv").read_text().splitlines()[1:]
    assert rows
    emulator = os.environ.get("SKEP_EMULATOR", "").split()
    for name, program, memory, result in (row.split("\t") for row in rows):
        command = [*emulator, str(BUILD / "skep-conformance-plugin"), memory, *ours]
        printed = subprocess.check_output(command, input=program, text=True)
        assert int(printed, 16) == int(result, 16), name


def test_object_cases(desk: Desk, engine: list[str]) -> None:
    report = desk.tool(SHARED / "tools/run-cases", BUILD / "skep", *engine)
    assert " 0 failed" in report


def test_tail_calls(tail_calls: Desk, engine: list[str]) -> None:
    for names, retval, counts in TAIL_CALLS:
        first, *tracers = names.split()
        # Older kernels count differently, and tracers go into a kernel only in a guest.
        if "kernel" in engine and (tracers or first in ("hierarchy", "stack-240")):
            continue
        flags = [f"--attach={tracer}.o" for tracer in tracers]
        result = tail_calls.run(f"{first}.o", "--prog", "entry", *flags, *engine)
        assert result["retval"] == retval, names
        assert counts.items() <= result["globals"].items(), names


@pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/tools/make-corpus has not been run")
def test_every_corpus_object_is_inspected_and_survives_linking(desk: Desk) -> None:
    def outline(path: str | Path) -> list[object]:
        found = json.loads(desk.skep("inspect", path, "--disasm", "--types", "--json").stdout)
        sizes = [(each["name"], each["insns"]) for each in found["programs"] + found["functions"]]
        return [sorted(sizes), found["maps"], sorted(map(json.dumps, found["globals"]))]

    for path in CORPUS.glob("*/*.o"):
        before = outline(path)
        # Half of a pair has undefined symbols.
        if not re.fullmatch(
            r"linked_.*[12]|test_subskeleton(_lib)?|test_usdt_multispec", path.stem
        ):
            desk.skep("link", path, "-o", "linked.o")
            assert outline("linked.o") == before, path
