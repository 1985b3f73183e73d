"""Looking at a stored profile, and at a live one."""

import gzip
import json
import os
import pty
import re
import select
import subprocess
import termios
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from harness import BUILD, Desk
from recording import Sample, recording, shop

PARSE, RENDER, SAVE = "main;parse;copy", "main;render;render", "main;save;copy"


def folded(desk: Desk, path: str, *flags: str) -> dict[str, int]:
    lines = desk.skep("report", path, "--format", "folded", *flags).stdout.splitlines()
    return {line.rpartition(" ")[0]: int(line.split()[-1]) for line in lines}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-e cpu", {PARSE: 50, RENDER: 30, SAVE: 20}),
        ("-e cpu --from 4 --to 5500ms", {PARSE: 10, RENDER: 5}),
        ("-e off-cpu --from 3s --to 0.1m", {"main;save;sync": 3_000_000}),
        ("--from 4.9 --to 5", {PARSE: 10_000, "main;save;sync;[blocked]": 100_000}),
        ("-e alloc", {"main;parse": 3 << 20}),
        ("-e cpu --thread ^w", {PARSE: 50, RENDER: 30}),
        ("-e cpu --thread 11 --process shop", {SAVE: 20}),
        ("-e cpu --label pod=store", {SAVE: 20}),
        ("-e cpu --focus copy --ignore ^sa", {PARSE: 50}),
        ("-e cpu --hide parse|save|render", {"main;copy": 70, "main": 30}),
        ("-e cpu --hide .", {"[hidden]": 100}),
        ("--process 11", {}),
    ],
)
def test_filters_choose_samples(desk: Desk, flags: str, expected: dict[str, int]) -> None:
    desk.skep("report", desk.write("shop", shop()), "-o", "again.pprof")
    for path in ("shop", "again.pprof"):
        assert folded(desk, path, *flags.split()) == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-e lock", "no event lock, only wall, cpu, off_cpu, alloc"),
        ("--from soon", "such as 1.5s"),
        ("--from nan", "such as 1.5s"),
        ("--from 2 --to 1", "is not after"),
        ("--focus (", "( is not a regular expression"),
        ("--label pod", "NAME=REGEX"),
        ("--format png", "the formats are"),
        ("-o a.json", ".speedscope.json"),
        ("--source-dir nowhere", "no such folder"),
    ],
)
def test_bad_flags_are_explained(desk: Desk, flags: str, cause: str) -> None:
    assert cause in desk.error("report", desk.write("shop", shop()), *flags.split())


def test_a_recording_keeps_its_times_and_its_summary(desk: Desk, shapes: Path) -> None:
    script = f"{shapes} plain; {shapes} realigned"
    said = desk.skep("profile", "-F", "499", "-o", "a.pprof", "--", "sh", "-c", script).stderr
    assert desk.skep("report", "a.pprof").stdout.splitlines()[0] in said
    desk.skep("report", "a.pprof", "--focus", "^(plain|realigned)$", "-o", "a.firefox.json")
    first, second = (each["samples"]["time"] for each in load(desk, "a.firefox.json")["threads"])
    assert len(set(first)) > 1 and first[-1] < second[0]
    early = folded(desk, "a.pprof", "--to", f"{(first[-1] + second[0]) / 2}ms")
    assert any(";plain" in each for each in early) and not any(
        "realigned" in each for each in early
    )
    desk.skep("report", "a.pprof", "--no-times", "-o", "small.pprof")
    assert folded(desk, "small.pprof") == folded(desk, "a.pprof")
    assert "have no times" in desk.error("report", "small.pprof", "--from", "1")


def load(desk: Desk, name: str) -> Any:
    return json.loads(desk.read(name))


def test_other_tools_files_are_read(desk: Desk) -> None:
    samples = [Sample("main;grow", (2, 4096)), Sample("", (1, 1024))]
    desk.write("heap", gzip.compress(recording("inuse_objects/count inuse_space/bytes", samples)))
    text = desk.skep("report", "heap").stdout
    assert text.startswith("5.0 KiB\n") and re.search(r"80.0% +80.0% +grow", text)
    assert folded(desk, "heap", "-e", "inuse_objects") == {"main;grow": 2}
    stacks = {"a;run (b.py:3);read_[k]": 7, "a": 2}
    desk.write("a.folded", "".join(f"{stack} {count}\n" for stack, count in stacks.items()))
    desk.skep("report", "a.folded", "-o", "a.pprof")
    assert folded(desk, "a.folded") == folded(desk, "a.pprof") == stacks
    assert re.search(r"7 +77.78%.* read", desk.tool("go", "tool", "pprof", "-top", "a.pprof"))


def test_a_filtered_file_can_be_filtered_again(desk: Desk) -> None:
    desk.skep("report", desk.write("a", "f;g 2\n"), "--hide", ".", "-o", "b.pprof")
    assert "100.0%  [hidden]" in desk.skep("report", "b.pprof", "--hide", ".").stdout


def test_svg_is_well_formed_and_to_scale(desk: Desk) -> None:
    desk.skep("report", desk.write("a", 'main;<a&"b> 30\nmain;c 10\n'), "-o", "a.svg")
    boxes = ElementTree.fromstring(desk.read("a.svg")).findall("{*}g")
    widths = {box[0].text: float(box[1].attrib["width"]) for box in boxes}
    assert widths['<a&"b> (30 samples, 75.00%)'] == 3 * widths["c (10 samples, 25.00%)"]


def test_speedscope_has_each_thread_in_order_of_time(desk: Desk) -> None:
    done = desk.skep("report", desk.write("shop", shop()), "--format", "speedscope")
    file = json.loads(done.stdout)
    names = [frame["name"] for frame in file["shared"]["frames"]]
    profiles = {each["name"].partition(" (")[0]: each for each in file["profiles"]}
    web = profiles["cpu: web 10"]
    assert [";".join(names[i] for i in stack) for stack in web["samples"]] == [PARSE, RENDER]
    assert (web["weights"], web["endValue"]) == ([50, 30], 80)
    assert profiles["alloc: web 10"]["unit"] == "bytes"


def test_the_firefox_profiler_gets_weights_and_lines(desk: Desk) -> None:
    done = desk.skep("report", desk.write("shop", shop()), "-o", "a.firefox.json")
    assert "holds one event, and has wall" in done.stderr
    disk = next(each for each in load(desk, "a.firefox.json")["threads"] if each["tid"] == 11)
    samples, frames = disk["samples"], []
    assert (samples["time"][0], samples["weight"][0]) == (2000, 4000)
    stack = samples["stack"][0]
    while stack is not None:
        frame = disk["stackTable"]["frame"][stack]
        name = disk["funcTable"]["name"][disk["frameTable"]["func"][frame]]
        frames.append((disk["stringArray"][name], disk["frameTable"]["line"][frame]))
        stack = disk["stackTable"]["prefix"][stack]
    assert frames == [("[blocked]", None), ("sync", None), ("save", None), ("main", 4)]


def test_source_is_read_only_from_the_chosen_folders(desk: Desk) -> None:
    inner = Desk(desk.folder / "inner")
    inner.folder.mkdir()
    desk.write("outer.c", "OUTER TEXT")
    inner.write("near.c", "NEAR TEXT\n\n\n\nFAR TEXT")
    inner.write(".env", "SECRET TEXT")
    inner.write("moved.c", "MOVED TEXT")
    (inner.folder / "link.c").symlink_to("../outer.c")
    files = ["near.c", ".env", "/build/moved.c", "../outer.c", "link.c", desk.folder / "outer.c"]
    inner.write("a", recording("a/count", [Sample(f"f@{each}:1", (1,)) for each in files]))

    def embedded(*flags: str) -> set[str]:
        page = inner.skep("report", "a", "--format", "html", "-o", "-", *flags).stdout
        return set(re.findall(r"(\w+) TEXT", page))

    assert embedded() == {"NEAR"}
    assert embedded("--source-dir", ".") == {"NEAR", "MOVED"}
    assert embedded("--no-source") == set()


SPIN = ["sh", "-c", "while :; do :; done"]


def test_top_prints_tables_to_a_pipe(desk: Desk, shapes: Path) -> None:
    text = desk.skep("top", "--interval", "0.1", "-F", "499", "--", shapes, "plain").stdout
    assert text.count("FUNCTION") > 1 and re.search(r"% +spin\n", text)
    assert "--dump" in desk.error("top", "--dump", "-p", str(os.getpid()))


def test_top_answers_keys_and_restores_the_terminal() -> None:
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", str(BUILD / "skep"), "top", "--interval", "0.2", "-d", "60"]
    top = subprocess.Popen([*command, "--", *SPIN], stdin=theirs, stdout=theirs)

    def expect(pattern: bytes) -> None:
        seen = b""
        while not re.search(pattern, seen):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)

    expect(rb"\*SELF +TOTAL +FUNCTION")
    os.write(ours, b"st")
    expect(rb"\*TOTAL +THREAD[^%]*100.0% +100.0% +sh \d+")
    os.write(ours, b"q")
    expect(rb"\x1b\[\?1049l")
    assert top.wait(60) == 0 and termios.tcgetattr(theirs)[3] & termios.ECHO
    os.close(ours)
    os.close(theirs)
