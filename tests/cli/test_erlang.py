"""The frames of Erlang and Elixir. SKEP_RUNTIMES lists programs named erl and elixir."""

import pytest
from harness import Desk
from profiling import PAUSE, each_installed, profile

LONG_NAME = "long" * 20  # Long atoms are stored in another way.
# `größe` spins in compiled code, and `hash` in a function in C.
MODULE = f"""-module(script). -export([main/0]).
'größe'(0, X) -> X; 'größe'(N, X) -> 'größe'(N - 1, (X * 3 + N) band 1023).
spin() -> 'größe'(100000000, 1) + 1.
ping(0) -> spin() + 1; ping(N) -> pong(N - 1) + 1.
pong(N) -> ping(N) + 1.
down(0) -> spin() + 1; down(N) -> down(N - 1) + 1.
{LONG_NAME}() -> try spin() catch _ -> 0 end.
hash(_, 0) -> 0; hash(L, N) -> erlang:phash2(L), hash(L, N - 1).
main() -> timer:sleep(round({PAUSE} * 1000)), ping(200), down(5000), {LONG_NAME}(),
  hash(lists:seq(1, 500), 60000), halt().
"""
ELIXIR = f"""defmodule Demo.Work do
  def spin(0, x), do: x
  def spin(n, x), do: spin(n - 1, rem(x * 3 + n, 1021))
  def run, do: Enum.map([1], fn x -> spin(60_000_000, x) + 1 end)
end
Process.sleep(round({PAUSE} * 1000)); Task.await(Task.async(&Demo.Work.run/0), :infinity)
"""


def frame(name: str, line: int) -> str:
    return rf"script:{name} \(script.erl:{line}\);"


@pytest.mark.parametrize("flags", ["+S 1", "+S 1 +JPperf map"])
@each_installed("erl")
def test_erlang_is_followed(desk: Desk, sampler: list[str], program: str, flags: str) -> None:
    desk.write("script.erl", MODULE)
    desk.tool(program, "-noshell", "-eval", "{ok, _} = compile:file(script), halt().")
    stacks = profile(
        desk, *sampler, "--", program, *flags.split(), "-noshell", "-s", "script", "main"
    )
    leaf = frame("spin/0", 3) + "script:größe/2"
    for callers in (
        f"({frame('ping/1', 4)}{frame('pong/1', 5)}){{200}}{frame('ping/1', 4)}",
        f"({frame('down/1', 6)}){{2}}",
        frame(f"{LONG_NAME}/0", 7),
    ):
        whole = rf"^[^;]*;init:[^;]*;(init:[^;]*;)*{frame('main/0', 9)}{callers}{leaf}"
        assert stacks.count(whole) > 0.15 * stacks.count("größe") > 5, callers
    in_c = frame("main/0", 10) + frame("hash/2", 8) + "[^(]+$"
    assert stacks.count(in_c) > 0.8 * stacks.count("hash/2") > 10
    assert stacks.count("(incomplete|has gone).*script:") <= 0.02 * stacks.count("script:")


@each_installed("elixir")
def test_elixirs_functions_have_their_own_names(
    desk: Desk, sampler: list[str], program: str
) -> None:
    stacks = profile(desk, *sampler, "--", program, desk.write("script.exs", ELIXIR))
    whole = (
        r"^[^;]*;(proc_lib:|Task\.).*;Enum\.-map/2-[^;]*enum.ex:\d+\);"
        r"Demo.Work.-run/0-fun-0-/1 \([^;]*script.exs:4\);Demo.Work.spin/2"
    )
    assert stacks.count(whole) > 0.95 * stacks.count("Demo.Work.spin") > 10
