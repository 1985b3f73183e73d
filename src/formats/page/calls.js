// The boxes of the flame graph. A box is a call: the nodes of the tree that have the same functions
// on the way to them. Its parts are found only when they are to be drawn, so the cost of a view
// depends on what is on the screen, and an inverted tree is never built whole.
"use strict";
/* global state, ALL, NODES, callers, functionOf, ends, cached, hiding, focusing, tally */
/* exported rootCall, partsOf, restOf */

/**
 * `entries` has three numbers for each node: itself, its value and its old value. A call whose `id`
 * is negative stands for its parent's parts from number `-1 - id` on, which are too narrow.
 * @typedef {{id: number, value: number, before: number, entries: number[], parts?: Call[]}} Call
 */

/** @param {number} id @returns {Call} */
const makeCall = (id) => ({ id, value: 0, before: 0, entries: [] });

/** @typedef {(node: number, value: number, before: number) => void} Visit */

/** @type {(Call | undefined)[]} */
const callOfFunction = new Array(ALL + 1).fill(undefined);

/** @param {(visit: Visit) => void} walk @returns The nodes as calls, the widest first. */
function gather(walk) {
  /** @type {Call[]} */
  const calls = [];
  walk((node, value, before) => {
    if (value === 0 && before === 0) return;
    let call = callOfFunction[functionOf[node]];
    if (!call) calls.push((call = callOfFunction[functionOf[node]] = makeCall(functionOf[node])));
    call.value += value;
    call.before += before;
    call.entries.push(node, value, before);
  });
  for (const call of calls) callOfFunction[call.id] = undefined;
  return calls.sort((a, b) => b.value - a.value || a.id - b.id);
}

/** @param {number[]} entries @param {Visit} visit */
function visitCallees(entries, visit) {
  const [{ visible }, { now, before }] = [hiding(), tally()];
  for (let i = 0; i < entries.length; i += 3) {
    for (let node = entries[i] + 1; node < ends[entries[i]]; ++node) {
      if (visible[node] !== node) continue;
      visit(node, now.total[node], before.total[node]);
      node = ends[node] - 1;
    }
  }
}

/** @param {number[]} entries @param {Visit} visit */
function visitCallers(entries, visit) {
  const { visible } = hiding();
  for (let i = 0; i < entries.length; i += 3) {
    const caller = visible[callers[entries[i]]];
    if (caller !== 0) visit(caller, entries[i + 1], entries[i + 2]);
  }
}

/** @param {Call} call */
function partsOf(call) {
  if (!call.parts) {
    call.parts = gather((visit) =>
      (state.inverted ? visitCallers : visitCallees)(call.entries, visit)
    );
    call.entries = [];
  }
  return call.parts;
}

/** @param {Call} call @param {number} first @returns {Call} */
function restOf(call, first) {
  const rest = { ...makeCall(-1 - first), parts: partsOf(call).slice(first) };
  for (const part of rest.parts) {
    rest.value += part.value;
    rest.before += part.before;
  }
  return rest;
}

/** Under it are the functions in focus, or else the outermost, or if inverted the innermost. */
const rootCall = cached(
  () => [tally(), state.inverted],
  () => {
    const { now, before } = tally();
    const parts = gather((visit) => {
      if (state.focus) {
        for (const node of focusing().roots) visit(node, now.total[node], before.total[node]);
      } else if (state.inverted) {
        for (let node = 1; node < NODES; ++node) visit(node, now.own[node], before.own[node]);
      } else {
        visitCallees([0, 0, 0], visit);
      }
    });
    return /** @type {Call} */ ({
      ...makeCall(ALL),
      value: now.total[0],
      before: before.total[0],
      parts,
    });
  }
);
