"""Makes pprof files whose every sample is known."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from protobuf import field, varint

START_NS = 1_700_000_000 * 10**9


class Sample(NamedTuple):
    stack: str  # "main;parse@a.c:12", from the root.
    values: tuple[int, ...]
    seconds: float | None = None
    labels: tuple[tuple[str, str | int], ...] = ()


def recording(types: str, samples: Iterable[Sample], seconds: int = 0) -> bytes:
    """`types` is as in "samples/count cpu/nanoseconds"."""
    strings = {"": 0}
    tables: list[bytes] = []

    def text(number: int, value: str) -> bytes:
        return field(number, strings.setdefault(value, len(strings)))

    @functools.cache
    def location(frame: str) -> bytes:
        name, _, place = frame.partition("@")
        file, _, line = place.partition(":")
        number = len(tables) + 1
        tables.append(
            field(5, field(1, number) + text(2, name) + text(4, file))
            + field(4, field(1, number) + field(4, field(1, number) + field(2, int(line or 0))))
        )
        return varint(number)

    @functools.cache
    def stack(frames: str) -> bytes:
        return field(1, b"".join(location(each) for each in frames.split(";")[::-1] if each))

    def label(name: str, value: str | int) -> bytes:
        content = text(2, value) if isinstance(value, str) else field(3, value)
        return field(3, text(1, name) + content)

    @functools.cache
    def rest(values: tuple[int, ...], labels: tuple[tuple[str, str | int], ...]) -> bytes:
        return field(2, b"".join(map(varint, values))) + b"".join(label(*each) for each in labels)

    kinds = [each.split("/") for each in types.split()]
    parts = [field(1, text(1, name) + text(2, unit)) for name, unit in kinds]
    for frames, values, at, labels in samples:
        time = b"" if at is None else label("timestamp_ns", START_NS + round(at * 1e9))
        parts.append(field(2, stack(frames) + rest(values, labels) + time))
    parts += [field(9, START_NS), field(10, seconds * 10**9), *tables]
    return b"".join(parts + [field(6, each.encode()) for each in strings])


def thread(name: str, tid: int) -> tuple[tuple[str, str | int], ...]:
    return (("process", "shop"), ("pid", 10), ("thread", name), ("tid", tid))


def shop() -> bytes:
    """Ten seconds. One thread parses, then renders. Another waits from 2 s to 6 s, then saves."""
    web, disk = thread("web", 10), (*thread("disk", 11), ("pod", "store-1"))
    busy, waits = (1, 10**7, 0, 10**7, 0), (1, 0, 4 * 10**9, 4 * 10**9, 0)
    samples = [Sample("main@a.c:2;parse@a.c:9;copy", busy, i / 10, web) for i in range(50)]
    samples += [Sample("main@a.c:3;render;render", busy, 5 + i / 10, web) for i in range(30)]
    samples += [Sample("main@a.c:4;save;copy", busy, 8 + i / 10, disk) for i in range(20)]
    samples += [Sample("main@a.c:4;save;sync", waits, 2, disk)]
    samples += [Sample("main@a.c:2;parse@a.c:8", (0, 0, 0, 0, 3 << 20), 1, web)]
    types = "samples/count cpu/nanoseconds off_cpu/nanoseconds wall/nanoseconds alloc/bytes"
    return recording(types, samples, 10)
