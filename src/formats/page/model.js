// The data that flame_page.cpp writes, and what it adds up to in the current view.
//
// Stacks are the nodes of one tree, numbered in preorder, so the nodes under `n` are those from
// `n + 1` to `ends[n]`. Every sum is then one pass over typed arrays, and a pass counts recursion
// once by ignoring a function until the end of the node where it was last counted.
"use strict";
/* global state */
/* exported element, isDifference, percent, amount, findMatches, sumByLine, tally, neighbours */

/** @param {string} id */
function element(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * @typedef {{group: number, count: number, samples: string}} Track
 * @typedef {{name: string, unit: string, lasts: boolean, tracks: Track[]}} Series
 * @type {{title: string, summary: string, mode: string, duration: number, groups: string[],
 *         functions: string[][], sources: string[], text: Object<string, string>,
 *         frameCount: number, frames: string, stackCount: number, stacks: string,
 *         series: Series[]}}
 */
const data = JSON.parse(element("data").textContent || "");
const isDifference = data.mode === "difference";

/** @param {string} text @param {number} count */
function unpack(text, count) {
  const letters = new TextEncoder().encode(text);
  const numbers = new Float64Array(count);
  for (let i = 0, at = 0; i < count; ++i) {
    let number = 0;
    for (let scale = 1, digit = 32; digit > 31; scale *= 32) {
      digit = letters[at++] - 63;
      if (digit < 0) digit = 29;
      number += (digit & 31) * scale;
    }
    numbers[i] = number;
  }
  return numbers;
}

/**
 * Makes a value again only when what it depends on has changed.
 * @template T @param {() => unknown[]} inputs @param {() => T} make @returns {() => T}
 */
function cached(inputs, make) {
  /** @type {{inputs: unknown[], value: T} | undefined} */
  let last;
  return () => {
    const now = inputs();
    if (!last || last.inputs.some((each, i) => each !== now[i]))
      last = { inputs: now, value: make() };
    return last.value;
  };
}

/** Each frame is its function, its source and its line. */
const frameTable = unpack(data.frames, 3 * data.frameCount);

// The root has a function of its own, after the others.
const ALL = data.functions.push(["all", "note", ""]) - 1;
const NODES = data.stackCount;
const [callers, frameOf, functionOf, ends] = [0, 0, 0, 0].map(() => new Int32Array(NODES));

// These are filled again for each view, as fresh memory costs more than the sums do. A difference
// has two of each.
const scratch = (isDifference ? [0, 1] : [0]).map(() => ({
  values: new Float64Array(NODES),
  own: new Float64Array(NODES),
  total: new Float64Array(NODES),
}));
const visibleNodes = new Int32Array(NODES);

function readTree() {
  const packed = unpack(data.stacks, 2 * NODES);
  for (let node = NODES - 1; node > 0; --node) {
    const caller = (callers[node] = node - packed[2 * node]);
    frameOf[node] = packed[2 * node + 1];
    functionOf[node] = frameTable[3 * frameOf[node]];
    ends[node] = Math.max(ends[node], node + 1);
    ends[caller] = Math.max(ends[caller], ends[node]);
  }
  functionOf[0] = ALL;
  ends[0] = NODES;
}
readTree();

const series = () => data.series[Number(state.event)] || data.series[0];

/** A track's samples are each a node, a value and a time. */
const tracks = cached(
  () => [series()],
  () =>
    series().tracks.map(({ group, count, samples: text }) => {
      const samples = unpack(text, 3 * count);
      let total = 0;
      for (let i = 0, time = 0; i < samples.length; i += 3) {
        total += samples[i + 1];
        samples[i + 2] = time += samples[i + 2];
      }
      return { group, samples, total };
    })
);

/** @param {number} value @param {number} total */
function percent(value, total) {
  return `${((100 * value) / (total || 1)).toFixed(1)}%`;
}

/** @param {number} value */
function amount(value, unit = series().unit) {
  if (unit === "nanoseconds" && value >= 1000) [value, unit] = [value / 1000, "µs"];
  if (value === 1 && unit === "samples") return "1 sample";
  /** @type {[number, string[]]} */
  const [step, names] = unit === "µs" ? [1000, ["ms", "s"]] : [1024, ["KiB", "MiB", "GiB"]];
  if ((unit !== "µs" && unit !== "bytes") || value < step) return `${Math.round(value)} ${unit}`;
  const power = Math.min(Math.floor(Math.log(value) / Math.log(step)), names.length);
  return `${(value / step ** power).toFixed(2)} ${names[power - 1]}`;
}

/** @param {string} text */
function escapePattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/**
 * Flags the functions that a regular expression finds. Names are full of brackets and stars, so
 * its plain text is looked for too.
 * @param {string} text
 */
function flagFunctions(text, options = "") {
  const flags = new Uint8Array(ALL + 1);
  if (text === "") return flags;
  let pattern = new RegExp(escapePattern(text), options);
  try {
    pattern = new RegExp(`${new RegExp(text).source}|${pattern.source}`, options);
  } catch (error) {
    // It is half typed, or plain text.
  }
  for (let i = 0; i < ALL; ++i) flags[i] = Number(pattern.test(data.functions[i][0]));
  return flags;
}

/** @param {Uint8Array} flags Of functions. @returns The outermost nodes that have one. */
function findOutermost(flags) {
  const nodes = [];
  for (let node = 1; node < NODES; ++node) {
    if (flags[functionOf[node]] === 0) continue;
    nodes.push(node);
    node = ends[node] - 1;
  }
  return nodes;
}

/** @param {number[]} nodes @param {Uint8Array} flags @param {number} value */
function markSubtrees(nodes, flags, value) {
  for (const node of nodes) flags.fill(value, node, ends[node]);
  return flags;
}

/** @param {Uint8Array} hidden */
function findVisible(hidden) {
  for (let node = 1; node < NODES; ++node)
    visibleNodes[node] =
      hidden[functionOf[node]] * visibleNodes[callers[node]] +
      (1 - hidden[functionOf[node]]) * node;
  return { hidden, visible: visibleNodes };
}

/** Which functions are hidden, and for each node the nearest that is not: itself or a caller. */
const hiding = cached(
  () => [state.hide],
  () => findVisible(flagFunctions(state.hide))
);

/** The nodes in focus, and a flag for each stack that counts. */
const focusing = cached(
  () => [state.focus, state.ignore],
  () => {
    const roots = state.focus ? findOutermost(flagFunctions(state.focus)) : [];
    const kept = markSubtrees(state.focus ? roots : [0], new Uint8Array(NODES), 1);
    if (state.ignore) markSubtrees(findOutermost(flagFunctions(state.ignore)), kept, 0);
    return { roots, kept };
  }
);

/** The functions that the search finds, and the outermost nodes of theirs. */
const findMatches = cached(
  () => [state.q, hiding()],
  () => {
    const { hidden } = hiding();
    const flags = flagFunctions(state.q, "i").map((flag, i) => (hidden[i] ? 0 : flag));
    return { flags, nodes: state.q ? findOutermost(flags) : [] };
  }
);

/** In microseconds. */
function timeRange() {
  if (!data.duration) return [0, Infinity];
  return [1e6 * Number(state.from) || 0, 1e6 * Number(state.to) || Infinity];
}

function chosenGroup() {
  if (data.groups[Number(state.thread || NaN)] !== undefined) return Number(state.thread);
  return data.mode === "apart" ? 0 : -1;
}

/** @param {number} group Or -1 for all. @param {Float64Array} values Of each stack. */
function sumSamples(group, values) {
  values.fill(0);
  const [from, to] = timeRange();
  const add = series().lasts && (from > 0 || to < Infinity) ? addOverlaps : addSamples;
  for (const track of tracks()) {
    if (group < 0 || track.group === group) add(track.samples, from, to, values);
  }
}

/** @type {(samples: Float64Array, from: number, to: number, values: Float64Array) => void} */
const addSamples = (samples, from, to, values) => {
  for (let i = 0; i < samples.length; i += 3) {
    const time = samples[i + 2];
    if (time >= from && time < to) values[samples[i]] += samples[i + 1];
  }
};

/** @type {typeof addSamples} */
const addOverlaps = (samples, from, to, values) => {
  for (let i = 0; i < samples.length; i += 3) {
    const time = samples[i + 2];
    values[samples[i]] += Math.max(0, Math.min(time + samples[i + 1], to) - Math.max(time, from));
  }
};

/**
 * The loops over all nodes have few branches, and so the engine need not compile them again when a
 * filter is first used.
 * @param {typeof scratch[0]} sums @param {Int32Array} visible @param {Uint8Array} kept
 */
function sumNodes({ values, own, total }, visible, kept) {
  own.fill(0);
  total.fill(0);
  for (let node = NODES - 1; node > 0; --node) {
    own[visible[node]] += kept[node] * values[node];
    total[callers[node]] += total[node] += own[node];
  }
  total[0] += own[0] += kept[0] * values[0];
}

/** @param {typeof scratch[0]} sums @param {Uint8Array} hidden */
function sumFunctions({ own, total }, hidden) {
  const functions = { own: new Float64Array(ALL + 1), total: new Float64Array(ALL + 1) };
  const countedUntil = new Int32Array(ALL + 1);
  for (let node = 0; node < NODES; ++node) {
    const id = functionOf[node];
    functions.own[id] += own[node];
    if (node < countedUntil[id]) continue;
    countedUntil[id] = ends[node];
    functions.total[id] += (1 - hidden[id]) * total[node];
  }
  return functions;
}

const sampled = cached(
  () => [tracks(), chosenGroup(), state.from, state.to],
  () =>
    scratch.map((sums, i) => {
      sumSamples(isDifference ? 1 - i : chosenGroup(), sums.values);
      return sums;
    })
);

/** What is shown, and in a difference what it was. */
const tally = cached(
  () => [sampled(), hiding(), focusing()],
  () => {
    const [now, before] = sampled().map((sums) => {
      sumNodes(sums, hiding().visible, focusing().kept);
      return { ...sums, functions: sumFunctions(sums, hiding().hidden) };
    });
    return { now, before: before || now };
  }
);

/** @param {number} id @returns A function's callers and callees, with their values. */
function neighbours(id) {
  const [{ visible }, { total }] = [hiding(), tally().now];
  const sums = [new Float64Array(ALL + 1), new Float64Array(ALL + 1)];
  const countedUntil = [new Int32Array(ALL + 1), new Int32Array(ALL + 1)];
  /** @param {number} side @param {number} other @param {number} node */
  const count = (side, other, node) => {
    if (node < countedUntil[side][other]) return;
    countedUntil[side][other] = ends[node];
    sums[side][other] += total[node];
  };
  for (let node = 1; node < NODES; ++node) {
    if (total[node] === 0 || visible[node] !== node) continue;
    const caller = functionOf[visible[callers[node]]];
    if (functionOf[node] === id && caller !== ALL) count(0, caller, node);
    if (caller === id) count(1, functionOf[node], node);
  }
  return sums;
}

/** @param {number} id @returns A function's values by line, in the order of its sources. */
function sumByLine(id) {
  const { own, total } = tally().now;
  /** @type {Map<number, Record<"source" | "line" | "own" | "total" | "end", number>>} */
  const byFrame = new Map();
  for (let node = 1; node < NODES; ++node) {
    if (functionOf[node] !== id || total[node] === 0) continue;
    const frame = frameOf[node];
    let sums = byFrame.get(frame);
    if (!sums) {
      const [source, line] = frameTable.subarray(3 * frame + 1, 3 * frame + 3);
      byFrame.set(frame, (sums = { source, line, own: 0, total: 0, end: 0 }));
    }
    sums.own += own[node];
    if (node < sums.end) continue;
    sums.end = ends[node];
    sums.total += total[node];
  }
  const lines = Array.from(byFrame.values()).filter((each) => each.line > 0);
  return lines.sort((a, b) => a.source - b.source || a.line - b.line);
}
