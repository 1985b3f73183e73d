"""LuaJIT's frames, in its interpreter and in its traces."""

import os

import pytest
from harness import Desk
from profiling import PAUSE, Stacks, each_installed, profile

# As in test_languages.py, `größe` spins, and is reached in several ways. None is a tail call.
SCRIPT = """local function größe(limit)
  local x = 1
  while os.clock() < limit do for i = 1, 99999 do x = (x * 3 + i) % 1021 end end
end
local function spin() größe(os.clock() + 0.15) end
local M = {}
function M.deep(n) if n > 1 then M.deep(n - 1) else spin() end end
M.cross = function(n) if n > 1 then string.gsub(n - 1, ".+",
  function(m) M.cross(m + 0) end) else spin() end end
local function lazy(...) coroutine.yield(); spin() end
function M:guarded() pcall(spin) end
local magic = setmetatable({}, {__index = function() spin() end})
local ffi = require "ffi"
ffi.cdef "int usleep(int); void qsort(void*, size_t, size_t, int (*)(void*, void*));"
local function compare() spin(); return 0 end
größe(0.1); ffi.C.usleep(arg[1] * 1e6)
M.deep(400); M.cross(30); M:guarded(); local _ = magic.x
local resume = coroutine.wrap(lazy); resume(1, 2); resume()
ffi.C.qsort(ffi.new "int[2]", 2, 4, compare)
"""
# One trace holds all three functions, and calls libm from the innermost.
INLINED = """local function inner(x)
  if x < 0 then return 0 end
  local y = math.tan(x); if y == 12345 then return 1 end; return y end
local function outer(x)
  return inner(x) + 1 end
local sum = 0
while os.clock() < 0.6 do for i = 1, 99999 do sum = sum + outer(i) end end
"""
each_luajit = each_installed("luajit")


def frame(name: str, line: int) -> str:
    return rf"{name} \(script:{line}\);"


def assert_whole(stacks: Stacks, leaf: str) -> None:
    assert stacks.count(f"(incomplete|has gone).*{leaf}") <= 0.02 * stacks.count(leaf)


@pytest.mark.parametrize("tier", ["-joff", "-jon"])
@each_luajit
def test_each_way_of_calling_is_followed(
    desk: Desk, sampler: list[str], program: str, tier: str
) -> None:
    stacks = profile(desk, *sampler, "--", program, tier, desk.write("script", SCRIPT), PAUSE)
    native = r"([^;(]+;)*"
    crossing = frame("M.cross", 8) + native + frame("<anonymous>@script:9", 9)
    for callers in (
        frame("main chunk", 17) + f"({frame('M.deep', 7)}){{400}}",
        frame("main chunk", 17) + f"({crossing}){{29}}" + frame("M.cross", 9),
        frame("main chunk", 17) + frame("M:guarded", 11),
        frame("main chunk", 17) + frame("__index", 12),
        frame("main chunk", 18) + frame("lazy", 10),
        frame("main chunk", 19) + f"{native}[^;]*sort[^;]*;{native}" + frame("compare", 15),
    ):
        whole = f"^_start;{native}{callers}{frame('spin', 5)}{frame('größe', 3)[:-1]}"
        assert stacks.count(whole) > 0.08 * stacks.count("spin") > 5, callers
    assert_whole(stacks, "spin")


@each_luajit
def test_a_traces_inlined_functions_are_shown(desk: Desk, sampler: list[str], program: str) -> None:
    stacks = profile(desk, *sampler, "--", program, desk.write("script", INLINED))
    callers = frame("main chunk", 7) + frame("outer", 5) + r"inner \(script:[23]\);"
    assert (
        stacks.count(f"{callers}.*(tan|libm)") > 0.9 * stacks.count("main chunk.*(tan|libm)") > 10
    )


@each_luajit
def test_a_chunk_that_names_a_pipe_is_not_read(desk: Desk, program: str) -> None:
    os.mkfifo(desk.folder / "pipe")
    chunk = "local function f() while os.clock() < 0.5 do for i = 1, 1e6 do end end end f()"
    stacks = profile(desk, "--", program, "-e", f"loadstring([[{chunk}]], '@pipe')()")
    assert stacks.count(r"<anonymous>@pipe:1 \(pipe:1\)") > 10
