#!/usr/bin/env python3
"""Profile programs of every runtime in one arm64 guest, on each engine, and check their stacks.

skep's start is the dearest part under emulation, so one run watches a whole group of programs.
Each has a name of its own, by which its stacks are told apart.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ROOT / "tests/targets"
KNOWN = ROOT.parent / "shared/targets"
FOREVER = "99999"
JAVA = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java"
BEAM = "$BINDIR/beam.smp -S 1 -sbwt none -- -root /usr/lib/erlang -bindir $BINDIR -- -noshell"
SIGNED = "-O2 -g -fomit-frame-pointer -pthread -mbranch-protection=standard".split()

SCRIPTS = {
    "queries.sql": """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
SELECT sum((SELECT count(DISTINCT printf('%x', value * i) || datetime('now'))
  FROM json_each('[3, 1, 4, 1, 5, 9, 2, 6]') ORDER BY 1)) FROM n;""",
    "unparse.py": """import ast, io, tokenize
text = open(ast.__file__).read()
while True: list(tokenize.generate_tokens(io.StringIO(ast.unparse(ast.parse(text))).readline))""",
    "parse.js": """const path = "/usr/share/nodejs/acorn/dist/acorn.js", acorn = require(path);
const text = require("fs").readFileSync(path, "utf8");
for (;;) JSON.stringify(acorn.parse(text, {ecmaVersion: 2020}));""",
    "Compile.java": """class Compile { public static void main(String[] arguments) {
  for (;;) com.sun.tools.javac.Main.compile(new String[] {"-d", "/tmp", "Compile.java"}); } }""",
    # Each way of reaching `spin` takes a fifth of the time.
    "ways.lua": """local ffi = require "ffi"
ffi.cdef "void qsort(void*, size_t, size_t, int (*)(void*, void*));"
local function inner(x) if x < 0 then return end
  local y = math.tan(x); if y == 12345 then return 1 end; return y, x end
local function spin() local sum = 0; for i = 1, 9999 do sum = sum + inner(i) end end
local function deep(n) if n > 1 then deep(n - 1) else spin() end end
local function cross() spin() end
local function lazy(...) while true do coroutine.yield(); spin() end end
local magic = setmetatable({}, {__index = function() pcall(spin) end})
local function compare() spin(); return 0 end
local resume, order = coroutine.wrap(lazy), ffi.cast("int (*)(void*, void*)", compare)
local function entry() deep(100); string.gsub("a", ".", cross); resume(1); local _ = magic.x
  ffi.C.qsort(ffi.new "int[2]", 2, 4, order) end
jit.off(entry); while true do entry() end""",
    "disassemble.lua": """local code = io.open("/usr/bin/luajit"):read(200000):sub(100001)
while true do local lines = {}
  require("jit.dis_x64").disass(code, 0, function(line) lines[#lines + 1] = line end)
  table.sort(lines, function(a, b) return a:sub(10) < b:sub(10) end) end""",
    "ways.erl": """-module(ways). -export([entry/0, compile/0]).
spin(0, X) -> X; spin(N, X) -> spin(N - 1, (X * 3 + N) band 1023).
ping(0) -> spin(3000000, 1) + 1; ping(N) -> pong(N - 1) + 1.
pong(N) -> ping(N) + 1.
guarded() -> try spin(1000000, 1) catch _ -> 0 end.
hash(_, 0) -> 0; hash(L, N) -> erlang:phash2(L), hash(L, N - 1).
entry() -> ping(50), guarded(), hash(lists:seq(1, 500), 200), entry().
compile() -> {ok, _, _} = compile:file("ways", [binary]), compile().""",
    "work.exs": """defmodule Work do
  def spin(0, x), do: x
  def spin(n, x), do: spin(n - 1, rem(x * 3 + n, 1021))
  def hot(x), do: spin(300_000, x) + 1
  def warm(x), do: spin(100_000, x) + 1
  def entry, do: (Enum.map([1], &(hot(&1) + warm(&1))); entry())
end
File.touch!("elixir.ready"); Task.await(Task.async(&Work.entry/0), :infinity)""",
}


# The group "commands": what each of these prints must match all of its patterns.
FOLDED = "./skep profile --format folded"
ASLEEP = "python3 -c 'import time\ndef f(): time.sleep(999)\nf()' & sleep 10"
TO_C = "main._Cfunc_through_c;runtime.cgocall;([^;]*;){1,3}through_c;"
TO_GO = "backInGo;crosscall2;runtime.cgocallback;([^;]*;){2,4}main.backInGo;([^;]*func1;)?"
COMMANDS = {
    "signals": (
        f"{FOLDED} --source ptrace -F 199 -- ./a.shapes signals 20000 && echo same",
        ["same"],
    ),
    "blocked": (
        f"{FOLDED} --engine jit --off-cpu -- ./a.shapes waits 30",
        ["(?m)^_start;.*waits;nap;", "(?m)^_start;.*waits;doze;"],
    ),
    "switches": (
        f"{FOLDED} --engine kernel --off-cpu -- ./a.shapes waits 30",
        ["(?m)^_start;.*waits;nap;", "(?m)^_start;.*waits;doze;"],
    ),
    "faults": (
        f"{FOLDED} --engine kernel -e page-faults -- ./a.events faults 300",
        ["(?m)^_start;.*;most;faults", "(?m)^_start;.*;rest;faults"],
    ),
    "jitfaults": (
        f"{FOLDED} --engine jit -e page-faults -- ./a.events faults 300",
        ["(?m)^_start;.*;most;faults", "(?m)^_start;.*;rest;faults"],
    ),
    "uprobe": (
        f"{FOLDED} -e uprobe:./a.events:probed -- ./a.events calls 20",
        ["(?m)^_start;.*;most;calls;probed 60$", "(?m)^_start;.*;rest;calls;probed 20$"],
    ),
    "cgo": (
        f"{FOLDED} --engine jit -- ./a.callback",
        [
            f"(?m)^runtime.goexit;.*main.outer;({TO_C}{TO_GO}){{18}}{TO_C}spin_in_c",
            f"(?m)^runtime.goexit;.*main.outer;({TO_C}{TO_GO}){{20}}main.leaf",
            f"(?m)^[^;]*;[^;]*;c_thread;through_c;{TO_GO}main.leaf",
        ],
    ),
    "epoll": (
        "/usr/bin/perl -e '$e = syscall(20, 0); $b = 1 x 16; syscall(22, $e, $b, 1, -1, 0, 0)' &"
        " sleep 5; ./skep profile --dump -p $!; sleep 1; kill $! && echo still waits",
        ["(?s)<main>.*_start.*still waits"],
    ),
    "labels": ("./skep profile --engine jit -o a.pprof -- ./a.stacks 5s; zcat a.pprof", ["größe"]),
    "dump": (f"/usr/bin/{ASLEEP}; ./skep profile --dump -p $!", [r"(?s)f +<string>:2.*_start"]),
    "core": (
        f"ulimit -c unlimited; /usr/bin/{ASLEEP}; kill -ABRT $!; wait $!;"
        " ./skep profile --core core --dump; rm core",
        [r"(?s)f +<string>:2.*_start"],
    ),
}


@dataclass
class Case:
    command: str
    build: list[str | Path] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)  # Of stacks that match, within 0.15.
    shows: list[str] = field(default_factory=list)  # Some stack matches each.
    lacks: list[str] = field(default_factory=list)  # No stack matches any.
    starts_slowly: bool = False  # It is left alone until it has made the file NAME.ready.


def known(name: str, command: str, *build: str | Path) -> Case:
    rows = [line.split("\t") for line in (KNOWN / "expected.tsv").read_text().splitlines()]
    own = {row[0].removeprefix(f"{name}."): row for row in rows if row[0].startswith(f"{name}.")}
    # Only these two do the same work, and so keep their shares under emulation.
    shares = {own[part][3]: float(own[part][4]) for part in ("hot", "warm")}
    return Case(f"{command} {FOREVER}", list(build), shares, [row[3] for row in own.values()])


def lua(flag: str) -> Case:
    native, line = "([^;(]+;)*", r" \(ways.lua:\d+\);"
    ways = [f"(deep{line}){{100}}", f"{native}cross{line}", f"lazy{line}", f"__index{line}"]
    ways += [f"{native}[^;]*sort[^;]*;{native}compare{line}"]
    start = f";_start;{native}main chunk{line}entry{line}"
    shares = {f"{start}{way}spin ": 0.2 for way in ways}
    return Case(f"/usr/bin/luajit {flag} ways.lua", [], shares, [f"inner{line}.*(tan|libm)"])


def erlang(name: str, function: str, shares: dict[str, float], *shows: str) -> Case:
    steps = f'compile:file(ways), file:write_file("{name}.ready", ""), ways:{function}()'
    return Case(f"{BEAM} -eval '{steps}'", [], shares, list(shows), starts_slowly=True)


def list_beams() -> dict[str, Case]:
    entry = r"init:.*;ways:entry/0 \(ways.erl:7\);"
    ping, pong = r"ways:ping/1 \(ways.erl:3\);", r"ways:pong/1 \(ways.erl:4\);"
    shares = {
        f"{entry}({ping}{pong}){{50}}{ping}ways:spin/2": 0.7,
        f"{entry}ways:guarded/0[^;]*;ways:spin/2": 0.23,
    }
    task = r"(proc_lib:|Task\.).*;Work.entry/0[^;]*;Enum\.-map/2-[^;]*;Work.-entry/0-fun-0-[^;]*;"
    elixir = f"{BEAM} -pa /usr/lib/elixir/lib/elixir/ebin -s elixir start_cli -extra work.exs"
    parts = {"hot": 0.75, "warm": 0.25}
    tasks = {f"{task}Work.{part}/1[^;]*;Work.spin/2": share for part, share in parts.items()}
    return {
        "erlang": erlang("erlang", "entry", shares, f"{entry}ways:hash/2[^;]*;[^(]+$"),
        "erlc": erlang("erlc", "compile", {}, "beam_ssa_opt:"),
        "elixir": Case(elixir, [], tasks, lacks=["Work.spin/2[^;]*;Work"], starts_slowly=True),
    }


def list_groups() -> dict[str, dict[str, Case]]:
    cxx, go = ["aarch64-linux-gnu-g++", *SIGNED], ["go", "build", "-o"]
    main = "runtime.goexit;runtime.main;main.main;"
    return {
        "native": {
            "native": known("native", "./a.native", *cxx, KNOWN / "native.cpp", "-o", "a.native"),
            "sqlite": Case("/usr/bin/sqlite3 :memory: '.read queries.sql'", shows=["sqlite3_step"]),
        },
        "go": {
            "go": known("go", "./a.target", *go, "a.target", KNOWN / "target.go"),
            "gostacks": Case(
                f"./a.stacks {FOREVER}s",
                [*go, "a.stacks", TARGETS / "stacks.go"],
                shows=[main + "time.Now;.*runtime.nanotime1", main + ".*runtime.systemstack;"],
            ),
            "gofmt": Case(
                "./a.gofmt -l $(yes parser.go | head -n 20000)",
                [*go, "a.gofmt", "cmd/gofmt"],
                shows=["go/printer"],
            ),
        },
        "interpreters": {
            "python": known("python", "/usr/bin/python3 target.py"),
            "unparse": Case("/usr/bin/python3 unparse.py", shows=[r"\(ast.py"]),
            "ruby": known("ruby", "/usr/bin/ruby --disable-gems target.rb"),
            "perl": known("perl", "/usr/bin/perl target.pl"),
            "php": known("php", "/usr/bin/php8.2 target.php"),
        },
        "java": {
            "java": known(
                "java", f"{JAVA} -XX:+UseG1GC Target", "javac", "-d", ".", KNOWN / "Target.java"
            ),
            "javac": Case(f"{JAVA} Compile", ["javac", "Compile.java"], shows=["tools.javac"]),
        },
        "node": {
            "node": known("node", "/usr/bin/node target.js"),
            "acorn": Case("/usr/bin/node parse.js", shows=[r"\(acorn.js"]),
        },
        "lua": {
            "bytecode": lua("-joff"),
            "traces": lua("-jon"),
            "disass": Case("/usr/bin/luajit disassemble.lua", shows=[r"\(dis_x86.lua"]),
        },
        "erlang": list_beams(),
    }


def run_tool(folder: Path, *command: str | Path, has_cgo: bool = False) -> None:
    for_go = {"GOARCH": "arm64", "CC": "aarch64-linux-gnu-gcc", "CGO_ENABLED": str(int(has_cgo))}
    subprocess.run(command, cwd=folder, env=os.environ | for_go, check=True)


def build(folder: Path, cases: list[Case]) -> None:
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text + "\n")
    for ending in ("py", "rb", "pl", "php", "js"):
        shutil.copy(KNOWN / f"target.{ending}", folder)
    go_root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    shutil.copy(f"{go_root}/src/go/parser/parser.go", folder)
    for case in cases:
        if case.build:
            run_tool(folder, *case.build)


def prepare_commands(folder: Path) -> str:
    """Returns their part of the guest's script."""
    for name in ("shapes", "events"):
        run_tool(folder, "aarch64-linux-gnu-gcc", *SIGNED, TARGETS / f"{name}.c", "-o", f"a.{name}")
    run_tool(folder, "go", "build", "-o", "a.stacks", TARGETS / "stacks.go")
    shutil.copytree(TARGETS / "callback", folder / "callback")
    (folder / "callback/go.mod").write_text("module callback\ngo 1.19\n")
    run_tool(
        folder / "callback", "go", "build", "-buildvcs=false", "-o", "../a.callback", has_cgo=True
    )
    lines = (f"echo {name}; ({each[0]}) >{name}.txt 2>&1\n" for name, each in COMMANDS.items())
    return "".join(lines)


def check_commands(folder: Path) -> bool:
    has_passed = True
    for name, (_, patterns) in COMMANDS.items():
        text = (folder / f"{name}.txt").read_text(errors="replace")
        missing = [each for each in patterns if not re.search(each, text)]
        print(f"{name:9}", f"lacks {missing}" if missing else "is right")
        has_passed = has_passed and not missing
    return has_passed


def write_group(group: str, cases: dict[str, Case], options: argparse.Namespace) -> str:
    """A program's name is that of the link by which it is run."""
    lines = ["pids="]
    for name, case in cases.items():
        program, _, rest = case.command.partition(" ")
        lines += [
            f"ln -s $(realpath {program}) /tmp/{name}",
            f"/tmp/{name} {rest} >/dev/null & pids=$pids${{pids:+,}}$!",
            "for task in /proc/$!/task/*; do renice -n 10 -p ${task##*/}; done",
        ]
        if case.starts_slowly:
            wait = f"until [ -e {name}.ready ] || ! kill -0 $!; do sleep 1; done"
            lines[-1:] = [wait, lines[-1], "kill -STOP $!"]
    is_quick = group in ("native", "lua", "erlang")
    lines.append(f"kill -CONT ${{pids//,/ }}; sleep {options.seconds * (1 if is_quick else 3)}")
    for engine in options.engines.split(","):
        lines.append(
            f"echo {group} on {engine}; ./skep profile --engine {engine} -p $pids -F 99"
            f" -d {options.seconds} -o {group}.{engine}.folded 2>&1 | grep ^skep"
        )
    return "\n".join([*lines, "kill -9 ${pids//,/ }; wait 2>/dev/null\n"])


def check(name: str, case: Case, folded: str) -> tuple[str, bool]:
    """A known target's shares are of its main thread, since a runtime has others too."""
    pairs = (line.rpartition(" ") for line in folded.splitlines() if line.startswith(f"{name};"))
    stacks = {stack: int(count) for stack, _, count in pairs if "[system time]" not in stack}

    def count(pattern: str) -> int:
        return sum(each for stack, each in stacks.items() if re.search(pattern, stack))

    whole = 1 - count(r"\[incomplete") / count("") if stacks else 0
    faults = ["too few are whole"] * (whole < 0.98)
    faults += [f"none shows {each}" for each in case.shows if not count(each)]
    faults += [f"some show {each}" for each in case.lacks if count(each)]
    own = count(r"\bentry\b") or 1
    faults += ["most lack the known frames"] * (bool(case.shares) and own < count("") / 2)
    for pattern, share in case.shares.items():
        if abs(count(pattern) / own - share) > 0.15:
            faults.append(f"{count(pattern) / own:.2f} and not {share} match {pattern}")
    return f"{count(''):5} samples, {whole:6.1%} whole  {'; '.join(faults)}", not faults


def main() -> int:
    groups = list_groups()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skep", type=Path)
    parser.add_argument("root", type=Path, help="Debian's unpacked packages")
    parser.add_argument("--groups", default=",".join([*groups, "commands"]))
    parser.add_argument("--engines", default="kernel,jit")
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--seconds", type=int, default=15)
    options = parser.parse_args()
    names = options.groups.split(",")
    chosen = {name: groups[name] for name in names if name != "commands"}
    folder = options.skep.resolve().parent / f"guest-{'-'.join(names)}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(options.skep, folder / "skep")
    build(folder, [case for cases in chosen.values() for case in cases.values()])
    script = "".join(write_group(group, cases, options) for group, cases in chosen.items())
    script += prepare_commands(folder) if "commands" in names else ""
    guest: list[str | Path] = [
        ROOT / "scripts/in-guest",
        *shlex.split("--arch arm64 --pauth --memory 3G --timeout 3600"),
    ]
    guest += ["--root", options.root.resolve(), "--with", ".", options.kernel, "--"]
    setting = "unset LANG NODE_EXTRA_CA_CERTS; export BINDIR=$(echo /usr/lib/erlang/erts-*/bin)"
    (folder / "run.sh").write_text(f"{setting}\n{script}true\n")
    subprocess.run([*guest, "sh", "run.sh"], cwd=folder, check=True)
    has_passed = "commands" not in names or check_commands(folder)
    for group, cases in chosen.items():
        for engine in options.engines.split(","):
            path = folder / f"{group}.{engine}.folded"
            for name, case in cases.items():
                text, is_right = check(name, case, path.read_text() if path.exists() else "")
                print(f"{name:9} {engine:7}{text}")
                has_passed = has_passed and is_right
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
