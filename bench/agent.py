#!/usr/bin/python3
"""Measure a whole-system agent's memory, in a guest, while processes come and go.

Servers in six languages run throughout. Each round starts a few short processes in the cgroup of a
new pod, one of them from a file and with a build id that were never seen before.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from toolchains import SKEP

# Each works for a moment every few seconds.
SERVERS = [
    ["/usr/bin/python3", "-Sc", "import time\nwhile 1: sum(range(200000)); time.sleep(5)"],
    ["perl", "-e", "while (1) { $x++ for 1..50000; sleep 5 }"],
    ["ruby", "--disable-gems", "-e", "loop { 50000.times.sum; sleep 5 }"],
    ["php", "-nr", "for (;; sleep(5)) for ($i = 0; $i < 300000; ++$i);"],
    ["node", "-e", "setInterval(() => JSON.stringify(Array(20000).fill({a: 1})), 5000)"],
    ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "Server"],
]
JAVA = """class Server { public static void main(String[] words) throws Exception {
  for (;; Thread.sleep(5000)) for (int i = 0; i < 20000; ++i) String.valueOf(i).hashCode(); } }"""

SMALL = [
    ["/usr/bin/gzip", "-9c", "/usr/bin/gzip"],
    ["/usr/bin/sha512sum", "/usr/bin/bash"],
    ["/usr/bin/dash", "-c", "i=0; while [ $i -lt 900 ]; do i=$((i + 1)); done"],
    ["/usr/bin/xz", "-0c", "/usr/bin/gzip"],
    ["/usr/bin/bash", "-c", "for ((i = 0; i < 900; ++i)); do :; done"],
]
LARGE = [
    ["/usr/bin/perl", "-e", "$x++ for 1..200000"],
    ["/usr/bin/python3", "-Sc", "sum(range(900000))"],
    ["/usr/bin/gofmt", "/usr/lib/go/src/fmt/print.go"],
]


class Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object, **__: object) -> None:
        pass


def disguise(program: str, copy: Path) -> None:
    note = re.escape(b"\x14\0\0\0\3\0\0\0GNU\0")
    image = Path(program).read_bytes()
    copy.write_bytes(re.sub(b"(?s)(?<=%b).{20}" % note, lambda _: os.urandom(20), image, count=1))
    copy.chmod(0o755)


def run_round(number: int) -> None:
    container = os.urandom(32).hex()
    cgroup = Path(f"/sys/fs/cgroup/cri-containerd-{container}.scope")
    log = Path(f"/var/log/containers/job-{number}_batch_main-{container}.log")
    copy = Path(f"/run/program-{number}")
    choices = LARGE if number % 16 == 0 else SMALL
    program, *words = choices[number % len(choices)]
    cgroup.mkdir()
    log.touch()
    disguise(program, copy)
    script = f'echo 0 >{cgroup}/cgroup.procs; "$@" | wc -c'
    subprocess.run(["sh", "-c", script, "-", copy, *words], check=True, stdout=subprocess.DEVNULL)
    copy.unlink()
    log.unlink()
    cgroup.rmdir()


def add_up(field: str, *texts: str) -> int:
    return sum(map(int, re.findall(rf"(?m)^{field}:\s+(\d+)", "".join(texts))))


def measure(pid: int) -> list[float]:
    """In MB: resident, in the kernel, both, and the most ever resident. Then its open files."""
    status = Path(f"/proc/{pid}/status").read_text()
    # The guest has no maps or programs but the agent's.
    listings = [subprocess.check_output(["bpftool", "-j", kind]) for kind in ("map", "prog")]
    kernel = sum(each["bytes_memlock"] for text in listings for each in json.loads(text))
    files = list(Path(f"/proc/{pid}/fd").iterdir())
    # Perf's buffers may be resident too, and then count twice.
    maps = Path(f"/proc/{pid}/maps").read_text()
    for start, end in re.findall(r"(?m)^(\w+)-(\w+) .*\[perf_event\]", maps):
        kernel += int(end, 16) - int(start, 16)
    resident, peak = (1024 * add_up(field, status) for field in ("VmRSS", "VmHWM"))
    return [each / 1e6 for each in (resident, kernel, resident + kernel, peak)] + [len(files)]


def main(seconds: float, rest: float, rows: int) -> int:
    Path("/var/log/containers").mkdir(exist_ok=True)
    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{collector.server_port}"
    agent = subprocess.Popen(
        ["./skep", "profile", "--all", "--engine=kernel", "-F19", "--otlp", url]
    )
    for server in SERVERS:
        subprocess.Popen(server)
    print("| seconds | rounds | resident | in the kernel | both | peak resident | open files |")
    print("|--:" * 7 + "|")
    start, numbers = time.monotonic(), itertools.count(1)
    for row in range(1, rows + 1):
        for number in numbers:
            run_round(number)
            time.sleep(rest)
            if time.monotonic() > start + seconds * row / rows:
                break
        *sizes, files = measure(agent.pid)
        cells = [f"{time.monotonic() - start:.0f}", number, *(f"{s:.1f}" for s in sizes), files]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    agent.send_signal(signal.SIGTERM)
    return agent.wait()


def start_guest(seconds: float) -> int:
    limits = ["--memory", "3G", "--timeout", f"{seconds + 300:.0f}"]
    in_guest = [str(Path(SKEP).parents[1] / "scripts/in-guest"), *limits, "6.12", "--"]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(SKEP, folder)
        Path(folder, "Server.java").write_text(JAVA)
        subprocess.run(["javac", "Server.java"], cwd=folder, check=True)
        return subprocess.call([*in_guest, os.path.abspath(__file__), *sys.argv[1:]], cwd=folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=120)
    parser.add_argument("--rest", type=float, default=0, help="seconds between rounds")
    parser.add_argument("--rows", type=int, default=6)
    given = parser.parse_args()
    if not Path("/run/job").exists():
        sys.exit(start_guest(given.seconds))
    sys.exit(main(given.seconds, given.rest, given.rows))
