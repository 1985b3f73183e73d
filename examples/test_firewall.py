"""Tests an XDP program with pytest, without root."""

from collections.abc import Iterator
from pathlib import Path

import pytest
import skep

XDP_DROP, XDP_PASS = 1, 2


@pytest.fixture(scope="session")
def compiled() -> skep.Object:
    made = skep.Object.compile(Path(__file__).with_name("firewall.bpf.c"), "-mcpu=v2")
    made.set("closed_port", 23)
    return made


@pytest.fixture(params=["jit", "interp"])
def firewall(compiled: skep.Object, request: pytest.FixtureRequest) -> Iterator[skep.Instance]:
    with compiled.load(request.param) as instance:
        yield instance


def test_passes_web_traffic_one_hop_older(firewall: skep.Instance) -> None:
    result = firewall.program().run(skep.packet("ipv4 ttl=64 / tcp dport=80"))
    assert result.value == XDP_PASS
    assert result.packet == skep.packet("ipv4 ttl=63 / tcp dport=80")
    assert firewall.map("services").items() == [
        ({"protocol": "TCP", "port": 80}, {"packets": 1, "bytes": 40})
    ]


def test_drops_the_closed_port(firewall: skep.Instance) -> None:
    result = firewall.program().run(skep.packet("ipv4 src=192.0.2.7 / tcp dport=23"))
    assert result.value == XDP_DROP
    assert result.printed == ["192.0.2.7 tried port 23"]
    assert firewall.globals["closed_port_drops"] == 1


def test_counts_drops_from_a_blocked_network(firewall: skep.Instance) -> None:
    network = {"prefix_bits": 24, "address": "203.0.113.0"}
    firewall.map("blocked")[network] = 0
    assert firewall.program().run(skep.packet("ipv4 src=203.0.113.9 / tcp")).value == XDP_DROP
    assert firewall.map("blocked")[network] == 1


@pytest.mark.parametrize("kernel", ["5.10", "6.12"])
def test_loads_on_the_kernels_that_we_ship_to(compiled: skep.Object, kernel: str) -> None:
    verdict = compiled.verify(kernel=kernel)
    assert verdict.passed, verdict.message
