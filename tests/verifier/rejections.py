#!/usr/bin/env python3
"""Fails if src/verifier has a message with which no text case is rejected.

Each call that ends the walk is found in the source, and its format becomes a pattern.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STRING = r'"(?:[^"\\]|\\.)*"'
# What comes between the call and its format: nothing, a slot, or a register and advice.
ARGUMENT = rf'(?:{STRING}|\([^()]*\)|[^,"()])+,'
# Before those may come Linux's diagnostic, which has calls up to four deep.
CALLS = rf'(?:{STRING}|[^"()])*'
for _ in range(3):
    CALLS = rf'(?:{STRING}|\({CALLS}\)|[^"()])*'
SAYS = r"(?:denied|invalid|with_error|diagnose_\w+|std::move(?=\(said))\("
DIAGNOSTIC = rf'(?:(?=[^,"]*{SAYS})(?:\({CALLS}\)|[^,"()])+,)?+'
ENDINGS = re.compile(
    rf"(?:\b(?:reject|give_up)\({DIAGNOSTIC}(?:Remedy::\w+,)?"
    rf"|\breject_at\({DIAGNOSTIC}{ARGUMENT}"
    rf"|\bblame\({DIAGNOSTIC}{ARGUMENT}{ARGUMENT}"
    rf"|\.cause\s*=\s*(?:fmt::format\()?)((?:\s*{STRING})+)"
)


# No case can lead to these.
BEYOND_CASES = {
    "{} has more than {} parameters": "clang compiles no such function for own_types.bpf.c",
    "this does not lead to the start of a function": "in a case, a call's target starts a function",
    "freplace came in Linux {}": "a case cannot name what it replaces; test_hooks.py has this",
}


def find_messages() -> dict[str, str]:
    """Each format, and the first place where it stands."""
    places: dict[str, str] = {}
    for path in sorted((ROOT / "src/verifier").rglob("*.cpp")):
        source = path.read_text()
        for found in ENDINGS.finditer(source):
            parts = re.findall(STRING, found[1])
            message = "".join(part[1:-1] for part in parts).replace('\\"', '"')
            line = source.count("\n", 0, found.start()) + 1
            places.setdefault(message, f"{path.relative_to(ROOT)}:{line}")
    places.pop("{}", None)  # It passes on another layer's message, and would match any cause.
    return places


def find_causes(runner: Path) -> set[str]:
    files = sorted((ROOT / "tests/verifier/cases").glob("*.cases"))
    listing = subprocess.run([runner, "list", *files], capture_output=True, text=True, check=True)
    return set(re.findall(r"^  [\d. ]+: (?:reject|unknown) (.*)$", listing.stdout, re.MULTILINE))


def main() -> int:
    messages = find_messages()
    causes = find_causes(ROOT / os.environ.get("SKEP_BUILD", "build") / "skep-verifier-cases")
    covered = missing = 0
    for message, place in messages.items():
        pattern = re.compile(".*".join(map(re.escape, re.split(r"\{[^}]*\}", message))))
        if any(map(pattern.fullmatch, causes)):
            covered += 1
        else:
            print(f"{place}: {message} ({BEYOND_CASES.get(message, 'NO CASE')})")
            missing += message not in BEYOND_CASES
    print(f"{covered} of {len(messages)} messages have a case")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
