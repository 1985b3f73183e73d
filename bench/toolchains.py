"""What the languages' benchmarks share."""

import json
import shutil
from pathlib import Path

SKEP = str(Path(__file__).resolve().parents[1] / "build/skep")


def compile_csharp(folder: Path, name: str) -> list[str]:
    """The command that makes NAME.dll of NAME.cs. It calls the compiler itself, to stay offline."""
    home = Path(shutil.which("dotnet") or "").resolve().parent
    framework = max(home.glob("shared/Microsoft.NETCore.App/*"))
    options = {
        "framework": {"name": framework.parent.name, "version": framework.name},
        "configProperties": {"System.Globalization.Invariant": True},
    }
    (folder / f"{name}.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    libraries = ["Private.CoreLib", "Runtime", "Console", "Linq", "Collections"]
    return [
        *("env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "dotnet", "exec"),
        str(max(home.glob("sdk/*/Roslyn/bincore/csc.dll"))),
        *(f"-r:{framework}/System.{each}.dll" for each in libraries),
        *("-nologo", "-optimize", f"-out:{name}.dll", f"{name}.cs"),
    ]
