#!/usr/bin/env python3
"""Profile a real program in each language, and compare the top functions with a peer's.

A function's share is that of the samples in which it is the innermost of the language's own.
Completeness leaves out the first second. The peer watches the same run as the kernel engine does.
Arguments choose languages. py-spy, rbspy, dotnet, luajit (with luacheck), erl and elixir are used
if they are on the PATH. So are these builds, under these names: python3t (free-threaded), php-zts
(threaded), ruby-stripped (3.3 or later), ruby-static (that, without libruby), mksh-musl (linked
with musl) and perl-i386 (32-bit).
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from toolchains import SKEP, compile_csharp

Counts = Counter[str]
TOP = 10
PARSE_PHP = """<?php require "PhpParser/autoload.php";
if ($argc > 1) { $peer = new ExcimerProfiler; $peer->setEventType(EXCIMER_CPU);
  $peer->setPeriod(0.002); $peer->start(); }
$parser = (new PhpParser\\ParserFactory)->create(PhpParser\\ParserFactory::PREFER_PHP7);
for ($i = 0; $i < 30; $i++) foreach (glob("/usr/share/php/PhpParser/{,*/}*.php", GLOB_BRACE) as $f)
  (new PhpParser\\PrettyPrinter\\Standard)->prettyPrint($parser->parse(file_get_contents($f)));
if ($argc > 1) file_put_contents("peer", $peer->getLog()->formatCollapsed());
"""
FORMAT_POD = """use Pod::Text;
for my $file ((glob("/usr/share/perl/5.*.*/{,*/,*/*/}*.pm")) x 3) {
  my $pod = Pod::Text->new; $pod->output_string(\\my $text); $pod->parse_file($file) }
"""
LINT_LUA = """local files = {}
local sources = package.searchpath("luacheck.parser", package.path):gsub("parser", "*")
for path in io.popen("ls " .. sources):lines() do files[#files + 1] = path end
while os.clock() < 8 do require("luacheck").check_files(files) end
"""
COMPILE_ERLANG = """Made = fun(N) -> {ok, Tokens, _} = erl_scan:string(lists:flatten(
  io_lib:format("f~w(L) -> [case X of {A, <<B:8, _/binary>>} -> A + B; #{k := V} -> V * ~w end "
    "|| X <- L].", [N, N]))),
  element(2, erl_parse:parse_form(Tokens)) end,
Forms = [{attribute, 1, module, m} | lists:map(Made, lists:seq(1, 300))],
[{ok, m, _} = compile:forms(Forms, [export_all]) || _ <- lists:seq(1, 10)], halt()."""
FORMAT_ELIXIR = """line = "def f(a, %{b: c}) when a > 1, do: Enum.map(c, &(&1 + a))\\n"
text = String.duplicate(line, 500)
for _ <- 1..200, do: Code.format_string!(text)"""
UNPARSE_PYTHON = """import ast, inspect, threading
def work(text=inspect.getsource(inspect)):
    for _ in range(20): ast.unparse(ast.parse(text))
for _ in range(4): threading.Thread(target=work).start()
"""
COUNT_WORDS = """set -f; for round in $(seq 40); do while read -r line; do
  for word in $line; do case ${word//[!a-z]/} in *ing|re*) ((count += ${#word} * round));; esac
done; done </usr/lib/python3.11/_pydecimal.py; done
"""
CSHARP_CLASS = """class C# { System.Collections.Generic.List<int> all = new();
  public string F(int n) { for (int i = 0; i < n; i++) all.Add(i * #);
    return $"{all.Where(x => x > n).Select(x => (x, n)).OrderBy(p => p.x).Count()}"; } }
"""


def output_of(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def last_name(function: str) -> str:
    """Peers differ in how they give a function's owner."""
    return re.split(r"[.:]", function.split(" (")[0])[-1]


def count_innermost(path: Path, own: str, unseen: str = "^$") -> Counts:
    """Of folded stacks. `own` matches the frames of the language."""
    counts = Counts()
    for line in path.read_text(errors="replace").splitlines():
        stack, _, count = line.rpartition(" ")
        if re.search(unseen, stack):
            continue
        for frame in [each for each in stack.split(";") if re.search(own, each)][-1:]:
            counts[last_name(frame.split(" - ")[0])] += int(count)
    return counts


def read_flight_record(folder: Path) -> Counts:
    text = output_of(
        folder, *"jfr print --events jdk.ExecutionSample --stack-depth 1 peer.jfr".split()
    )
    return Counts(last_name(each) for each in re.findall(r"stackTrace = \[\n\s+([^(]+)\(", text))


def read_v8_profile(folder: Path) -> Counts:
    nodes = json.loads((folder / "peer").read_text())["nodes"]
    counts = Counts()
    for node in nodes:
        if node["callFrame"]["url"]:
            name = node["callFrame"]["functionName"] or "<anonymous>"
            counts[last_name(name)] += node.get("hitCount", 0)
    return counts


def read_go_profile(folder: Path) -> Counts:
    counts = Counts()
    text = output_of(folder, *"go tool pprof -top -nodefraction=0 -unit=ms peer".split())
    for spent, name in re.findall(r"^ *(\d+)ms(?: +\S+){4} +(\S+)", text, re.MULTILINE):
        counts[last_name(name)] += int(spent)
    return counts


def read_nytprof(folder: Path) -> Counts:
    (folder / "peer").write_text(output_of(folder, "nytprofcalls", "nytprof.out"))
    return count_innermost(folder / "peer", "^(?!.*CORE:)")


def read_perf_map(folder: Path) -> Counts:
    text = output_of(folder, *"perf script -i peer -F ip,sym".split())
    return Counts(last_name(each) for each in re.findall(r"::([^(]+)\(", text))


@dataclass
class Case:
    program: str
    command: list[str]
    own: str = ""  # Matches the language's own frames, in our folded stacks.
    peer: str = ""
    with_peer: Sequence[str] = ()
    read_peer: Callable[[Path], Counts] = lambda _: Counts()
    unseen: str = "^$"  # Matches our stacks in code that the peer gives to no function.


def list_cases_without_peers(folder: Path) -> dict[str, Case]:
    (folder / "lint.lua").write_text(LINT_LUA)
    (folder / "words.sh").write_text(COUNT_WORDS)
    rdoc = "require 'rdoc/rdoc'; RDoc::RDoc.new.document(%w[-q --dry-run --ri] + ARGV)"
    documents = ["-e", rdoc, *glob("/usr/lib/ruby/3*/r*")]
    cases = {
        "LuaJIT": Case("luacheck", ["luajit", "lint.lua"]),
        "Erlang": Case("its compiler", ["erl", "-noshell", "-eval", COMPILE_ERLANG]),
        "Elixir": Case("its formatter", ["elixir", "-e", FORMAT_ELIXIR]),
        "free-threaded Python": Case("ast, on four threads", ["python3t", "-c", UNPARSE_PYTHON]),
        "threaded PHP": Case(
            "PHP-Parser", ["php-zts", "-d", "include_path=/usr/share/php", "parse.php"]
        ),
        "stripped Ruby": Case("rdoc", ["ruby-stripped", *documents]),
        "static Ruby": Case("rdoc", ["ruby-static", *documents]),
        "musl": Case("mksh", ["mksh-musl", "words.sh"]),
        "32-bit x86": Case("perl", ["perl-i386", "pod.pl"]),
    }
    return {name: case for name, case in cases.items() if shutil.which(case.command[0])}


def list_cases(folder: Path) -> dict[str, Case]:
    (folder / "parse.php").write_text(PARSE_PHP)
    (folder / "pod.pl").write_text(FORMAT_POD)
    with zipfile.ZipFile("/usr/lib/jvm/default-java/lib/src.zip") as sources:
        wanted = [each for each in sources.namelist() if each.startswith("java.xml/")]
        sources.extractall(folder, wanted)
    black = ["/usr/bin/python3", "-m", "black", "-q", "--diff", "/usr/lib/python3.11/_pydecimal.py"]
    rdoc = [
        "/usr/bin/ruby",
        "/usr/bin/rdoc",
        "-q",
        "--dry-run",
        "--ri",
        *glob("/usr/lib/ruby/3*/r*"),
    ]
    javac = ["-d", "classes", "-nowarn", "-Xlint:none", *(f for f in wanted if f.endswith(".java"))]
    tsc = str(Path("/usr/bin/tsc").resolve())
    check = [tsc, "--noEmit", "--allowJs", "--checkJs", f"{Path(tsc).parents[1]}/lib/tsc.js"]
    gofmt = ["-l", output_of(folder, "go", "env", "GOROOT").strip() + "/src/cmd/"]
    flight = "-J-XX:StartFlightRecording=filename=peer.jfr,jdk.ExecutionSample#period=2ms"
    cases = {
        "Python": Case(
            "black", black, r"\.py:", "py-spy",
            [*"py-spy record -r 499 --nonblocking -f raw -o peer --".split(), *black],
            lambda at: count_innermost(at / "peer", r"\.py:"),
        ),
        "Ruby": Case(
            "rdoc", rdoc, r"\.rb:", "rbspy",
            [*"rbspy record --silent -r 499 --format collapsed -f peer --raw-file raw --".split(),
             *rdoc],
            lambda at: count_innermost(at / "peer", r"^(?!.*c function).*\.rb:"),
        ),
        "Perl": Case(
            "Pod::Text", ["perl", "pod.pl"], r"\.p[lm]:", "NYTProf",
            ["env", "NYTPROF=stmts=0:calls=1:slowops=0", "perl", "-d:NYTProf", "pod.pl"],
            read_nytprof,
        ),
        "PHP": Case(
            "PHP-Parser", ["php", "parse.php"], r"^[^{]*\.php:", "Excimer",
            ["php", "parse.php", "peer"], lambda at: count_innermost(at / "peer", "^[^{/]"),
        ),
        "Java": Case(
            "javac", ["/usr/bin/javac", *javac], r"\.java:", "flight recorder",
            ["/usr/bin/javac", flight, *javac], read_flight_record, r"[^)]$",
        ),
        "Node": Case(
            "tsc", ["/usr/bin/node", *check], r"\(.*:\d+\)$", "--cpu-prof",
            ["/usr/bin/node", "--cpu-prof", "--cpu-prof-name=peer", *check], read_v8_profile,
            "Heap::CollectGarbage|reallyExit|ReallyExit",
        ),
        "Go": Case(
            "gofmt", ["gofmt", *gofmt], r"^(?!.*_\[k\]$)", "runtime/pprof",
            ["gofmt", "-cpuprofile=peer", *gofmt], read_go_profile,
        ),
    }  # fmt: skip
    if shutil.which("dotnet"):
        classes = "".join(CSHARP_CLASS.replace("#", str(each)) for each in range(4000))
        (folder / "A.cs").write_text("using System.Linq;\n" + classes)
        csc = [*compile_csharp(folder, "A"), "-target:library"]
        perf = "perf record -q -e cpu-clock:u -F 499 -o peer -- env DOTNET_PerfMapEnabled=1"
        settings = "DOTNET_EnableWriteXorExecute=0 DOTNET_ReadyToRun=0"
        with_perf = [*perf.split(), *settings.split(), *csc]
        cases[".NET"] = Case("csc", csc, r"\.dll\)$", "perf map", with_perf, read_perf_map, "[^)]$")
    return cases | list_cases_without_peers(folder)


def measure_completeness(case: Case, engine: str, folder: Path) -> str:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(case.command, cwd=folder, stdout=quiet, stderr=quiet) as target:
        time.sleep(1)
        command = [SKEP, "profile", "--engine", engine, "-F", "499", "-p", str(target.pid)]
        limit = [] if case.peer else ["-d", "6"]
        done = subprocess.run(
            [*command, *limit, "-o", "ours"], cwd=folder, capture_output=True, text=True
        )
        target.kill()
    found = re.search(r"(\S+) of stacks complete", done.stderr)
    if not found:
        raise SystemExit(done.stderr)
    return found[1]


def compare_with_peer(case: Case, folder: Path) -> str:
    if not case.peer or not shutil.which(case.with_peer[0]):
        return " | "
    output_of(folder, SKEP, "profile", "-F", "499", "-o", "ours.folded", "--", *case.with_peer)
    ours = count_innermost(folder / "ours.folded", case.own, case.unseen)
    theirs = case.read_peer(folder)
    tops = [{name for name, _ in each.most_common(TOP)} for each in (ours, theirs)]
    overlap = sum(min(ours[name] / ours.total(), theirs[name] / theirs.total()) for name in ours)
    for each in (ours, theirs):
        shares = (f"{name} {count / each.total():.1%}" for name, count in each.most_common(TOP))
        print("  ", ", ".join(shares), file=sys.stderr)
    return f"{len(tops[0] & tops[1])} | {overlap:.0%}"


def main(folder: Path) -> None:
    print("| | program | complete, kernel | jit | peer | of its top ten | shares in common |")
    print("|---|---|--:|--:|---|--:|--:|")
    for language, case in list_cases(folder).items():
        if language in sys.argv[1:] or len(sys.argv) == 1:
            rates = " | ".join(
                measure_completeness(case, each, folder) for each in ("kernel", "jit")
            )
            agreement = compare_with_peer(case, folder)
            print(
                f"| {language} | {case.program} | {rates} | {case.peer} | {agreement} |", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
