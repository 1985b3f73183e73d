#!/usr/bin/env python3
"""Write bpf(2)'s numbers and structs from a kernel's BTF.

usage: generate_uapi.py BTF [FOLDER]

BTF is the newest kernel's, as `scripts/in-guest --btf VERSION` gives it. FOLDER is src/uapi by
default. Each member of `union bpf_attr` becomes a struct of its own. Padding gets a name, and a
union's widest member comes first, so that `{}` zeroes every byte: the kernel refuses stray ones.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Type = dict[str, Any]

HEADING = "// Written by tools/generate_uapi.py from Linux's BTF. Do not edit.\n"
ENUMS = ["bpf_cmd", "bpf_map_type", "bpf_prog_type", "bpf_attach_type", "bpf_link_type"]
# Each stands for the nameless enum that it is in.
FLAGS = ["BPF_ANY", "BPF_F_NO_PREALLOC", "BPF_RINGBUF_BUSY_BIT"]
STRUCTS = ["bpf_map_info", "bpf_prog_info", "bpf_btf_info", "bpf_link_info"]
# Our names for the nameless members of bpf_attr, by a field that only that one has.
REQUESTS = {
    "map_type": "map_create",
    "key": "map_elem",
    "prog_type": "prog_load",
    "pathname": "obj",
    "attach_bpf_fd": "prog_attach",
    "next_id": "get_id",
    "btf": "btf_load",
}


class Btf:
    def __init__(self, path: str) -> None:
        dump = subprocess.check_output(["bpftool", "--json", "btf", "dump", "file", path])
        self.types: dict[int, Type] = {each["id"]: each for each in json.loads(dump)["types"]}
        self.structs: list[str] = []
        self.checks: list[str] = []

    def find(self, name: str) -> Type:
        """A type by its name, or an enum by that of a value."""
        for each in self.types.values():
            values = [value["name"] for value in each.get("values", [])]
            if name in [each["name"], *values] and ("members" in each or values):
                return each
        sys.exit(f"this BTF has no {name}")

    def type_of(self, user: Type) -> Type:
        found = self.types[user["type_id"]]
        return self.type_of(found) if found["kind"] in ("TYPEDEF", "CONST", "VOLATILE") else found

    def size(self, of: Type) -> int:
        if of["kind"] == "ARRAY":
            return int(of["nr_elems"]) * self.size(self.type_of(of))
        return int(of["size"])

    def spell(self, of: Type, name: str) -> str:
        """The C++ type of a field. A struct is defined first, under this name."""
        if of["kind"] == "ARRAY":
            return f"std::array<{self.spell(self.type_of(of), name)}, {of['nr_elems']}>"
        if of["kind"] == "STRUCT":
            self.define(of, name)
            return name
        if of["name"] == "char":
            return "char"
        return f"std::{'' if of['encoding'] == 'SIGNED' else 'u'}int{8 * of['size']}_t"

    def declare(self, member: Type, owner: str) -> list[str]:
        of = self.type_of(member)
        if of["kind"] == "UNION":
            choices = sorted(of["members"], key=lambda each: -self.size(self.type_of(each)))
            lines = [line for each in choices for line in self.declare(each, owner)]
            return ["union {", *(f"  {line}" for line in lines), "};"]
        name = member["name"] if member["name"] != "(anon)" else of["members"][0]["name"]
        spelled = self.spell(of, f"{owner}_{name}")
        if bits := member.get("bitfield_size"):
            return [f"{spelled} {name} : {bits};", f"{spelled} spare : {8 * of['size'] - bits};"]
        return [f"{spelled} {name};"]

    def define(self, struct: Type, name: str) -> None:
        lines: list[str] = []
        end = 0
        for member in [*struct["members"], None]:
            start = member["bits_offset"] // 8 if member else struct["size"]
            if start != end:
                lines.append(f"std::array<std::uint8_t, {start - end}> padding_{end};")
            if not member:
                break
            lines += self.declare(member, name)
            end = start + self.size(self.type_of(member))
            if member["name"] != "(anon)" and "bitfield_size" not in member:
                self.checks.append(f"offsetof({name}, {member['name']}) == {start}")
        self.checks.append(f"sizeof({name}) == {struct['size']}")
        body = "".join(f"  {line}\n" for line in lines)
        self.structs.append(f"struct {name} {{\n{body}}};\n")

    def define_requests(self) -> None:
        for member in self.find("bpf_attr")["members"]:
            request = self.type_of(member)
            name = member["name"]
            if name == "(anon)":
                fields = [field["name"] for field in request["members"]]
                names = [REQUESTS[field] for field in fields if field in REQUESTS]
                if len(names) != 1:
                    sys.exit(f"REQUESTS needs one name for the member of bpf_attr with {fields}")
                name = names[0]
            self.define(request, f"{name}_attr")


def write_enum(enum: Type) -> str:
    name = "" if enum["name"] == "(anon)" else enum["name"] + " "
    values = [each for each in enum["values"] if not each["name"].startswith("__")]
    # bpftool extends the sign of a value whose top bit is set.
    rows = "".join(f"  {each['name']} = {each['val'] % 2**32},\n" for each in values)
    return f"enum {name}: std::uint32_t {{\n{rows}}};\n"


def wrap(start: str, parts: list[str]) -> str:
    body = "\n".join(parts)
    return (
        f"{HEADING}{start}\n// clang-format off\n// NOLINTBEGIN\nnamespace skep::uapi {{\n\n"
        f"{body}\n}}  // namespace skep::uapi\n// NOLINTEND\n"
    )


def main(path: str, folder: str = str(Path(__file__).resolve().parents[1] / "src/uapi")) -> None:
    btf = Btf(path)
    enums = [write_enum(btf.find(name)) for name in ENUMS + FLAGS]
    btf.define_requests()
    for name in STRUCTS:
        btf.define(btf.find(name), name)
    checks = "".join(f"static_assert({check});\n" for check in btf.checks)
    files = {
        "numbers.h": wrap("#pragma once\n\n#include <cstdint>\n", enums),
        "structs.h": wrap("#pragma once\n\n#include <array>\n#include <cstdint>\n", btf.structs),
        "structs.cpp": wrap('#include "uapi/structs.h"\n\n#include <cstddef>\n', [checks]),
    }
    for name, text in files.items():
        Path(folder, name).write_text(text)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
