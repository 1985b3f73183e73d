#!/usr/bin/env python3
"""Measure what profiling each language costs at 99 Hz, beside py-spy and rbspy.

The measure is that of profiler.py: each target watches the clock, 30 calls deep, and prints its
median longest stall in a period. Arguments choose languages. Peers and dotnet are used if they are
on the PATH.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from toolchains import SKEP, compile_csharp

RUNS = 3
SOURCES = {
    "a.py": """from time import monotonic as now
def stall():
    last = now(); end = last + 1 / 99; longest = 0
    while last < end: before, last = last, now(); longest = max(longest, last - before)
    return longest
def deep(n): return deep(n - 1) if n else sorted(stall() for _ in range(300))[150]
print("stall", deep(30))
""",
    "a.rb": """def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
def stall(last = now, stop = last + 1.0 / 99, longest = 0)
  (before, last = last, now; longest = [longest, last - before].max) while last < stop
  longest
end
def deep(n) = n > 0 ? deep(n - 1) : Array.new(300) { stall }.sort[150]
puts "stall #{deep(30)}"
""",
    "a.pl": """use Time::HiRes 'time';
sub stall { my $last = time; my ($end, $longest) = ($last + 1 / 99, 0);
  while ($last < $end) { my $now = time; $longest = $now - $last if $now - $last > $longest;
    $last = $now } $longest }
sub deep { $_[0] ? deep($_[0] - 1) : (sort { $a <=> $b } map { stall() } 1 .. 300)[150] }
print "stall ", deep(30), "\\n";
""",
    "a.php": """<?php function stall() { $last = hrtime(true); $longest = 0;
  for ($end = $last + 1e9 / 99; $last < $end; $last = $now)
    $longest = max($longest, ($now = hrtime(true)) - $last);
  return $longest / 1e9; }
function deep($n) { if ($n) return deep($n - 1);
  $all = array_map("stall", range(1, 300)); sort($all); return $all[150]; }
echo "stall ", deep(30), "\\n";
""",
    "a.js": """function stall() { let last = performance.now(), longest = 0;
  for (let now, end = last + 1000 / 99; last < end; last = now)
    longest = Math.max(longest, (now = performance.now()) - last);
  return longest / 1000; }
const deep = n => n ? deep(n - 1) : Float64Array.from({length: 300}, stall).sort()[150];
console.log("stall", String(deep(30)));
""",
    "A.java": """class A { static long stall(long unused) { long last = System.nanoTime(), most = 0;
    for (long now, end = last + 10101010; last < end; last = now)
      most = Math.max(most, (now = System.nanoTime()) - last);
    return most; }
  static long deep(int n) { return n > 0 ? deep(n - 1)
    : java.util.stream.LongStream.range(0, 300).map(A::stall).sorted().toArray()[150]; }
  public static void main(String[] all) { System.out.println("stall " + deep(30) / 1e9); } }
""",
    "A.cs": """using System; using System.Diagnostics;
long Stall() { long last = Stopwatch.GetTimestamp(), longest = 0;
  for (long now, end = last + 10101010; last < end; last = now)
    longest = Math.Max(longest, (now = Stopwatch.GetTimestamp()) - last);
  return longest; }
long Deep(int n) { if (n > 0) return Deep(n - 1) | 1; var all = new long[300];
  for (int i = 0; i < 300; i++) all[i] = Stall(); Array.Sort(all); return all[150]; }
Console.WriteLine("stall " + Deep(30) / 1e9);
""",
    "a.go": """package main
import ("context"; "fmt"; "runtime/pprof"; "sort"; "time")
func stall() (longest float64) { last := time.Now()
  for end := last.Add(time.Second / 99); last.Before(end); { now := time.Now()
    if gap := now.Sub(last).Seconds(); gap > longest { longest = gap }; last = now }; return }
func deep(n int) float64 { if n > 0 { return deep(n - 1) }; all := make([]float64, 300)
  for i := range all { all[i] = stall() }; sort.Float64s(all); return all[150] }
func main() { pprof.Do(context.Background(), pprof.Labels("job", "bench"),
  func(context.Context) { fmt.Println("stall", deep(30)) }) }
""",
}
TARGETS = {
    "Python": ["/usr/bin/python3", "a.py"],
    "Ruby": ["/usr/bin/ruby", "a.rb"],
    "Perl": ["/usr/bin/perl", "a.pl"],
    "PHP": ["/usr/bin/php", "a.php"],
    "Java": ["/usr/bin/java", "A"],
    "Node": ["/usr/bin/node", "a.js"],
    ".NET": ["dotnet", "exec", "A.dll"],
    "Go": ["./a"],
}
PEERS = {
    "Python": "py-spy record -r 99 -o out.svg --".split(),
    "Ruby": "rbspy record --silent -r 99 -f out.svg --raw-file out.gz --".split(),
}


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """The stall's share of a period, and the seconds from the target's end to the profiler's."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdout=pipe, stderr=pipe, text=True) as child:
        assert child.stdout
        found = next(filter(None, (re.search(r"stall (\S+)", line) for line in child.stdout)), None)
        end = time.monotonic()
        errors = child.communicate()[1]
    if not found:
        raise SystemExit(errors)
    return 99 * float(found[1]), time.monotonic() - end


def compare(language: str, folder: Path) -> None:
    skep = [SKEP, "profile", "-F", "99", "-o", "out.html", "--engine"]
    profilers: list[list[str]] = [[], [*skep, "kernel", "--"], [*skep, "jit", "--"]]
    if language in PEERS and shutil.which(PEERS[language][0]):
        profilers.append(PEERS[language])
    rounds = [
        [measure(each + TARGETS[language], folder) for each in profilers] for _ in range(RUNS)
    ]
    runs = list(zip(*rounds))
    stalls = [f"{statistics.median(stall for stall, _ in each):.2%}" for each in runs]
    after = max(statistics.median(seconds for _, seconds in each) for each in runs[1:3])
    print(f"| {language} | {' | '.join([*stalls, ''][:4])} | {after:.2f} s |", flush=True)


def main(folder: Path) -> None:
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
    subprocess.run(["/usr/bin/javac", "A.java"], cwd=folder, check=True)
    subprocess.run(["go", "build", "-o", "a", "a.go"], cwd=folder, check=True)
    if shutil.which("dotnet"):
        subprocess.run(compile_csharp(folder, "A"), cwd=folder, check=True)
    print("| | none | kernel | jit | py-spy, rbspy | flame graph after |\n|---|" + "--:|" * 5)
    for language in sys.argv[1:] or TARGETS:
        if language != ".NET" or shutil.which("dotnet"):
            compare(language, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
