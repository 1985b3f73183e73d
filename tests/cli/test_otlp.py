"""Exporting, to collectors that these tests run on loopback."""

import json
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from harness import BUILD, CACHE, Desk
from profiling import running

OTLP_PYTHON = CACHE / "otlp/bin/python"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("no_proxy", "*")


@contextmanager
def scripted(*replies: tuple[int, str, bytes]) -> Iterator[tuple[str, list[float]]]:
    """Gives each status, Retry-After and body in turn, and then the last for ever."""
    times: list[float] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            status, wait, body = replies[min(len(times), len(replies) - 1)]
            times.append(time.monotonic())
            self.send_response(status)
            self.send_header("Retry-After", wait)
            self.send_header("Content-Type", "application/x-protobuf")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", times
        finally:
            server.shutdown()


@pytest.mark.skipif(not OTLP_PYTHON.exists(), reason="scripts/install-otlp has not been run")
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_official_definitions_decode_all_of_it_after_an_outage(
    desk: Desk, shapes: Path, protocol: str, scheme: str
) -> None:
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    desk.tool(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519" if protocol == "http" else "rsa:2048",
        "-nodes",
        *subject,
        "-keyout",
        "key",
        "-out",
        "cert",
    )
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = str(reserved.getsockname()[1])
        flags = f"--otlp {scheme}://127.0.0.1:{port} --otlp-protocol {protocol} --otlp-interval 0.2"
        flags += " --otlp-header token=a=b --otlp-ca cert"
        receiver = [
            str(Path(__file__).with_name("otlp_receiver.py")),
            protocol,
            port,
            *["cert", "key"] * (scheme == "https"),
        ]
        with running(
            desk, BUILD / "skep", "profile", *flags.split(), "--", shapes, "plain", "2000"
        ) as skep:
            assert skep.stderr and any("will be sent again" in line for line in skep.stderr)
            with running(desk, OTLP_PYTHON, *receiver) as collector:
                notices = skep.stderr.read()
                collector.terminate()
                samples = [json.loads(line) for line in collector.communicate()[0].splitlines()]
    assert f"skep: {sum(each['samples'] for each in samples)} samples sent, 0 dropped" in notices
    busiest = max(samples, key=lambda each: int(each["samples"]))
    assert re.match("_start;.*;main;plain;leaf;spin", busiest["stack"])
    assert busiest["process.executable.path"] == str(shapes) and busiest["process.pid"] > 1
    assert busiest["token"] == "a=b" and "thread.name" in busiest["keys"]


def test_a_collector_that_asks_for_a_pause_gets_it(desk: Desk, shapes: Path) -> None:
    with scripted((429, "2", b""), (200, "", b"\n\x07\x08\x01\x12\x03odd")) as (url, times):
        notices = desk.skep("profile", "--otlp", url, "--", shapes, "plain").stderr
    assert len(times) == 2 and times[1] - times[0] >= 2
    assert "rejected 1 of a request's profiles: odd" in notices


def test_a_refusal_is_not_tried_again(desk: Desk, shapes: Path) -> None:
    with scripted((400, "", b"")) as (url, times):
        notices = desk.error("profile", "--otlp", url, "--", shapes, "plain")
    assert len(times) == 1 and "HTTP status 400" in notices and "nothing reached" in notices


@pytest.mark.parametrize(
    ("code", "body", "cause"),
    [(400, b"\x12\x08no quota", "400: no quota"), (200, bytes(5 << 20), "over 4 MiB")],
    ids=["explained", "endless"],
)
def test_a_bad_reply_is_told_and_final(
    desk: Desk, shapes: Path, code: int, body: bytes, cause: str
) -> None:
    with scripted((code, "", body)) as (url, times):
        assert cause in desk.error("profile", "--otlp", url, "--", shapes, "plain")
    assert len(times) == 1


def test_a_full_queue_counts_what_it_drops(desk: Desk, shapes: Path) -> None:
    with scripted((503, "2", b""), (200, "", b"")) as (url, times):
        flags = ["--otlp", url, "--otlp-interval", "0.1", "--otlp-queue", "2"]
        notices = desk.skep("profile", *flags, "--", shapes, "plain", "1000").stderr
    assert re.search(r"[1-9]\d* samples sent, [1-9]\d* dropped", notices)


def test_a_header_cannot_smuggle_another(desk: Desk) -> None:
    with scripted((200, "", b"")) as (url, times):
        message = desk.error("profile", "--otlp", url, "--otlp-header", "a=b\r\nc: d", "--", "true")
    assert "line break" in message and not times
