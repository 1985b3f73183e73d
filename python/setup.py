"""Builds libskep.so from the checkout around this folder, and puts it in the package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup  # type: ignore[import]
from setuptools.command.build_ext import build_ext  # type: ignore[import]

ROOT = Path(__file__).resolve().parents[1]


class BuildLibrary(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        folder = ROOT / "build-python"
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DSKEP_COMMAND=OFF", "-DSKEP_TESTS=OFF"]
        subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, *options], check=True)
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["ninja", "-C", folder, "-j", jobs, "skep_shared"], check=True)
        package = Path(self.get_ext_fullpath("skep.libskep")).parent
        package.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "libskep.so.0", package)


setup(
    version=re.findall(r"project\(skep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    ext_modules=[Extension("skep.libskep", [])],
    cmdclass={"build_ext": BuildLibrary},
)
