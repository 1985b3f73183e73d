"""What the scripts share that score `skep exec --kernel` against a real kernel's answers."""

import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKEP = ROOT / os.environ.get("SKEP_BUILD", "build") / "skep"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def skip(reason: str) -> int:
    print(f"skipped: {reason}")
    return 0


def run_under_skep(kernel: str, command: list[str]) -> str:
    """Returns its standard output. It never runs as root."""
    line = [*(AS_NOBODY if os.geteuid() == 0 else []), str(SKEP), "exec", "--kernel", kernel, "--"]
    result = subprocess.run(
        line + command,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=tempfile.gettempdir(),
        check=False,
    )
    if not result.stdout:
        raise SystemExit(f"{command[0]} printed nothing: {result.stderr.strip()}")
    return result.stdout
