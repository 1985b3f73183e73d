"""Verifies, runs, tests and attaches BPF programs, in the Linux kernel or without it."""

from ._engine import Call, Engine, EngineKind, test
from ._errors import Error, Fault, NotFound, Refused
from ._instance import Globals, Instance
from ._map import Map
from ._native import version
from ._object import Object, Verdict
from ._pins import open_pin
from ._program import Link, Program, Result, Runner, packet

__all__ = [
    "Call",
    "Engine",
    "EngineKind",
    "Error",
    "Fault",
    "Globals",
    "Instance",
    "Link",
    "Map",
    "NotFound",
    "Object",
    "Program",
    "Refused",
    "Result",
    "Runner",
    "Verdict",
    "open_pin",
    "packet",
    "test",
    "version",
]
