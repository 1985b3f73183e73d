#!/usr/bin/env python3
"""Compare `bpftool feature probe` under `skep exec` with the same command on real kernels."""

import argparse
import shutil
import subprocess
import sys

from kernel_scores import ROOT, run_under_skep, skip

LEAST_AGREEMENT = 0.99


def read_findings(output: str) -> set[str]:
    """A helper's line counts together with the heading that names its program type."""
    findings = set()
    heading = ""
    for line in filter(None, output.splitlines()):
        if not line.startswith("\t"):
            heading = line
        findings.add(heading + line if line.startswith("\t") else line)
    return findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=["5.10", "6.12"])
    arguments = parser.parse_args()
    bpftool = shutil.which("bpftool") or shutil.which("bpftool", path="/usr/sbin")
    if bpftool is None:
        return skip("there is no bpftool; run: apt-get install bpftool")
    command = [bpftool, "feature", "probe", "kernel"]
    status = 0
    for kernel in arguments.kernels:
        in_guest = [str(ROOT / "scripts/in-guest"), kernel, "--", *command]
        guest = subprocess.run(in_guest, capture_output=True, text=True, check=False)
        if guest.returncode != 0:
            return skip(f"Linux {kernel} did not run: {guest.stderr.strip()}")
        real, ours = read_findings(guest.stdout), read_findings(run_under_skep(kernel, command))
        for line in sorted(real ^ ours):
            print(f"only {'Linux' if line in real else 'skep'}: {line}")
        print(f"{kernel}: {len(real & ours)} of {len(real | ours)} lines agree")
        if len(real & ours) < LEAST_AGREEMENT * len(real | ours):
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
