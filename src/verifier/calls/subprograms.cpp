// Calls of subprograms and callbacks, and returns from them.
//
// A static function is walked anew for each call, in a frame pushed on the caller's state. A global
// one is not entered at all; see global_functions.h.
//
// A callback may run any number of times. So the helper's call forks: one path goes on without it,
// and the other walks it and comes back to the call, until pruning finds nothing new. Older kernels
// walk it just once. An asynchronous callback, such as a timer's, starts from a state of its own.

#include <algorithm>

#include "verifier/calls/calls.h"
#include "verifier/calls/global_functions.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

Frame& push_frame(const Path& path, State& state, std::uint32_t function) {
  const std::size_t most = path.has(Feature::kSixteenCallFrames) ? 16 : 8;
  if (state.frames.size() == most)
    throw Rejection{
        .cause = fmt::format("calls nest more than {} deep", most),
        .advice = "inline some of them; recursion is not allowed",
        .diagnostic = with_error(E2BIG, "the call stack of {} frames is too deep", most + 1)};
  return state.frames.emplace_back(make_frame(function, state.frames.size(), path.slot));
}

void pass(Frame& callee, const Callback& callback, Role role) {
  std::ranges::copy(callback.arguments, &callee.registers[1]);
  callee.role = role;
  callee.results = callback.results;
}

void check_callback_result(Path& path) {
  const Interval<std::int64_t> allowed = path.now.top().results;
  const Register& result = path.read(0);
  if (!path.has(Feature::kIteratingCallbacks) && !result.is_scalar())
    blame(denied("R0 not a scalar value"), 0, advice::kNone, "a callback must return a number");
  if (path.has(Feature::kPreciseCallbackRetval)) path.mark_precise(0);
  if (!result.is_scalar() || !allowed.covers(result.value.whole.sign))
    blame(invalid("At callback return the register R0 should have been in [{}, {}]", allowed.min,
                  allowed.max),
          0, advice::kNone, "this callback must return a number from {} to {}", allowed.min,
          allowed.max);
}

void exit_callback(Path& path, Pruner& pruner) {
  check_callback_result(path);
  check_callback_references(path);
  const std::uint32_t call_site = path.now.top().call_site;
  path.now.frames.pop_back();
  const bool repeats = path.has(Feature::kIteratingCallbacks);
  path.next = repeats ? call_site : call_site + 1;
  if (repeats) pruner.widen(path.now, call_site, pruner.depth());
}

}  // namespace

void step_subprogram_call(Path& path, Instruction call) {
  const std::size_t function = path.subject.program.function_at(call.target(path.slot));
  if (path.subject.is_global(function)) {
    call_global_function(path, function);
    return;
  }
  push_frame(path, path.now, function);
  Frame& caller = path.now.frames.end()[-2];
  Frame& callee = path.now.top();
  for (std::uint8_t r = 0; r <= kArgumentCount; ++r) {
    if (r != 0) callee.registers[r] = caller.registers[r];
    if (r != 0) callee.marks[r] = caller.marks[r];
    caller.registers[r] = {};
    caller.marks[r].written = true;
  }
  path.next = call.target(path.slot);
}

void call_back(Path& path, std::uint32_t function, const Callback& callback) {
  const std::uint32_t start = path.subject.program.functions[function].first_slot;
  if (!path.has(Feature::kIteratingCallbacks)) {
    pass(push_frame(path, path.now, function), callback, Role::kCallback);
    path.next = start;
    return;
  }
  State& round = path.fork(start);
  ++round.loop_rounds;
  ++round.top().rounds;
  pass(push_frame(path, round, function), callback, Role::kCallback);
  path.now.top().rounds = 0;
}

void call_back_async(Path& path, std::uint32_t function, const Callback& callback, bool may_sleep) {
  State state{.frames = {make_frame(function, 0, kNoSlot)}, .may_sleep = may_sleep};
  path.async_callbacks.insert(function);
  pass(state.top(), callback, Role::kAsyncCallback);
  state.top().generation = path.now.frames[0].generation + 1;
  path.fork_apart(std::move(state), path.subject.program.functions[function].first_slot);
}

std::uint32_t return_to_caller(State& state) {
  const Frame& callee = state.top();
  Frame& caller = state.frames.end()[-2];
  caller.registers[0] = callee.registers[0];
  caller.marks[0] = callee.marks[0];
  const std::uint32_t next = callee.call_site + 1;
  state.frames.pop_back();
  return next;
}

void step_exit(Path& path, Pruner& pruner) {
  const Frame& frame = path.now.top();
  if (path.now.lock.is_held && !path.has(Feature::kSubprogCallsUnderLock) &&
      frame.role != Role::kCallback)
    check_nothing_held(path, "the exit");
  if (path.now.frames.size() == 1) {
    check_nothing_left(path);
    path.has_ended = true;
    if (frame.role == Role::kAsyncCallback) {
      check_callback_result(path);
    } else if (frame.subprogram == 0 ||
               frame.subprogram == path.subject.find_exception_callback()) {
      check_program_result(path, 0);
    } else {
      check_global_result(path);
    }
  } else if (path.at(0).is(Kind::kPtrToStack)) {
    blame(invalid("cannot return stack pointer to the caller"), 0, advice::kNone,
          "a function cannot return a pointer to the stack");
  } else if (frame.role == Role::kCallback) {
    exit_callback(path, pruner);
  } else {
    path.next = return_to_caller(path.now);
  }
}

}  // namespace skep::verifier
