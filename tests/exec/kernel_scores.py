"""What the scripts share that score `skep exec --kernel` against a real kernel's answers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKEP = ROOT / os.environ.get("SKEP_BUILD", "build") / "skep"
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
os.environ.setdefault("SKEP_COMPILE_AFTER", "0")  # The scores are of compiled code.


def skip(reason: str) -> int:
    print(f"skipped: {reason}")
    return 0


def share_kernel_files(kernel: str, cache: Path) -> None:
    """Another user cannot read our cache, and would get the running kernel's configuration."""
    ours = Path(os.environ.get("SKEP_CACHE", Path.home() / ".cache/skep"))
    (cache / "bundles").mkdir()
    for bundle in ours.glob(f"bundles/{kernel}.*.kernel"):
        shutil.copy(bundle, cache / "bundles")
    for folder in (cache, cache / "bundles"):
        os.chown(folder, NOBODY, NOBODY)


def run_under_skep(kernel: str, command: list[str]) -> str:
    """Returns its standard output. It never runs as root."""
    line = [str(SKEP), "exec", "--kernel", kernel, "--", *command]
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            share_kernel_files(kernel, Path(folder))
            line = [*AS_NOBODY, "env", f"SKEP_CACHE={folder}", *line]
        result = subprocess.run(
            line, capture_output=True, text=True, errors="replace", cwd=folder, check=False
        )
    if not result.stdout:
        raise SystemExit(f"{command[0]} printed nothing: {result.stderr.strip()}")
    return result.stdout
