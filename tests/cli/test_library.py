"""What gets installed: the libraries, their examples, and the manuals."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, Desk


def test_the_symbols_are_those_of_the_list_and_the_header(desk: Desk) -> None:
    listed = re.findall(r"(skep_\w+);", (ROOT / "src/api/libskep.map").read_text())
    table = desk.tool("nm", "--defined-only", "--extern-only", BUILD / "libskep.a")
    declared = re.findall(
        r"^\w[\w *]* (skep_\w+)\(", (ROOT / "include/skep/skep.h").read_text(), re.M
    )
    assert sorted(re.findall(r" T ([a-z]\w*)$", table, re.M)) == sorted(listed) == sorted(declared)
    table = desk.tool("nm", "--defined-only", "--dynamic", BUILD / "libskep.so")
    exported = [line.split()[2] for line in table.splitlines() if " A SKEP_" not in line]
    assert sorted(re.sub(r"@@SKEP_[\d.]+$", ";", each) for each in exported) == sorted(
        f"{name};" for name in listed
    )


def test_the_header_is_plain_c(desk: Desk) -> None:
    header = ROOT / "include/skep/skep.h"
    assert desk.tool("cc", "-std=c99", "-pedantic-errors", "-fsyntax-only", "-xc", header) == ""


def test_the_examples(desk: Desk) -> None:
    assert "PASSED  ] 4 tests" in desk.tool(BUILD / "firewall-test")
    assert desk.tool(BUILD / "firewall-run") == "returned 2; port 80 has had 40 bytes\n"
    command = [BUILD / "filter-host", BUILD / "examples/filter.o"]
    done = subprocess.run(command, input="one\n!two\n", capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("one\n", "dropped: !two\n1 dropped\n")


def test_the_python_package() -> None:
    if "libasan" in subprocess.check_output(["ldd", BUILD / "libskep.so"], text=True):
        pytest.skip("Python is not built with the sanitizers")
    places = {"PYTHONPATH": str(ROOT / "python"), "SKEP_LIBRARY": str(BUILD / "libskep.so")}
    command = [sys.executable, "-m", "pytest", "tests/python", "examples/test_firewall.py"]
    subprocess.run(command, cwd=ROOT, env=os.environ | places, check=True)


def test_bash_completes_commands_and_flags(desk: Desk) -> None:
    desk.write("completions", desk.skep("manual", "bash").stdout)
    ask = '. ./completions; COMP_WORDS=(skep "$@"); COMP_CWORD=$#; _skep; echo "${COMPREPLY[@]}"'
    assert desk.tool("bash", "-c", ask, "-", "ve") == "verify\n"
    assert desk.tool("bash", "-c", ask, "-", "test", "--j") == "--junit\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_can_read_their_completions(desk: Desk, shell: str) -> None:
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    desk.write("completions", desk.skep("manual", shell).stdout)
    assert desk.tool(shell, "-n", "completions") == ""


def test_the_man_page_has_every_flag(desk: Desk) -> None:
    page = desk.skep("manual", "man").stdout.replace("\\-", "-")
    for command in re.findall(r"^  ([a-z]+) ", desk.skep("--help").stdout, re.M):
        part = page.split(f".SS skep {command}\n")[1].split(".SS")[0]
        flags = re.findall(r"^  \S*?(--[a-z-]+)", desk.skep(command, "--help").stdout, re.M)
        assert flags and all(flag in part for flag in flags)


def test_each_fuzz_target_takes_its_seeds(desk: Desk) -> None:
    desk.tool(ROOT / "fuzz/seeds.py", BUILD, "inputs")
    targets = [each for each in (desk.folder / "inputs").iterdir() if each.name != "scratch"]
    assert len(targets) == 9
    for folder in targets:
        answers = desk.tool(BUILD / "skep-fuzz-replay", folder.name, *folder.iterdir()).split()
        assert answers.count("taken") > len(answers) * 0.8, folder.name
