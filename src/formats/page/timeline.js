// A lane for all threads and one for each of the busiest, which show when their samples fell and
// when those of the search did. Dragging over them chooses a range of time.
"use strict";
/* global change, data, element, NODES, functionOf, series, tracks, focusing, findMatches */
/* global markSubtrees, timeRange, chosenGroup, amount, themeColour, prepareCanvas */
/* exported drawLanes, drawRange, dragRange, adjustRange */

const LANE_PIXELS = 16;
const TOP_LANE_PIXELS = 40;
const AXIS_PIXELS = 14;
const MOST_LANES = 100;
const BIN_PIXELS = 2;

// The layers of a lane, from the bottom up. A stack that does not count has none.
const LAYERS = ["match", "work", "wait"];

function layersOfStacks() {
  const { kept } = focusing();
  const blocked = data.functions.findIndex(([name]) => name === "[blocked]");
  const layers = markSubtrees(findMatches().nodes, new Uint8Array(NODES).fill(1), 0);
  for (let node = 0; node < NODES; ++node) {
    if (!kept[node]) layers[node] = LAYERS.length;
    else if (layers[node] === 1 && functionOf[node] === blocked) layers[node] = 2;
  }
  return layers;
}

/** @param {Float64Array} samples @param {Uint8Array} layers @param {number} count */
function sumBins(samples, layers, count) {
  const bins = new Float64Array(3 * count);
  const [span, { lasts }] = [data.duration / count, series()];
  for (let i = 0; i < samples.length; i += 3) {
    const [layer, start] = [layers[samples[i]], samples[i + 2]];
    if (layer === 3) continue;
    let bin = Math.floor(start / span);
    if (!lasts) bins[3 * bin + layer] += samples[i + 1];
    for (const end = start + samples[i + 1]; lasts && bin < count && bin * span < end; ++bin)
      bins[3 * bin + layer] += Math.min(end, (bin + 1) * span) - Math.max(start, bin * span);
  }
  return bins;
}

/** @param {Float64Array} bins */
function tallest(bins) {
  let most = 0;
  for (let i = 0; i < bins.length; i += 3)
    most = Math.max(most, bins[i] + bins[i + 1] + bins[i + 2]);
  return most;
}

/**
 * @param {CanvasRenderingContext2D} brush @param {Float64Array} bins
 * @param {number} bottom @param {number} scale @param {number} width Of a bin.
 */
function paintLane(brush, bins, bottom, scale, width) {
  const floors = new Float64Array(bins.length / 3).fill(bottom);
  LAYERS.forEach((name, layer) => {
    brush.fillStyle = themeColour(name);
    for (let bin = 0; bin < floors.length; ++bin) {
      if (bins[3 * bin + layer] === 0) continue;
      const height = Math.max(bins[3 * bin + layer] * scale, 0.6);
      brush.fillRect(Math.floor(bin * width), (floors[bin] -= height), Math.ceil(width), height);
    }
  });
}

/** @param {CanvasRenderingContext2D} brush @param {number} width */
function paintAxis(brush, width) {
  const least = (data.duration * 80) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((each) => each * power >= least) || 10);
  brush.font = "10px system-ui, sans-serif";
  brush.fillStyle = themeColour("faint");
  for (let time = 0; time < data.duration; time += step) {
    const x = Math.round((width * time) / data.duration);
    brush.fillRect(x, 0, 1, AXIS_PIXELS - 2);
    brush.fillText(`${Number((time / 1e6).toPrecision(6))} s`, x + 3, 10);
  }
}

function drawLanes() {
  const width = element("lanes").clientWidth;
  const ranked = Array.from(tracks()).sort((a, b) => b.total - a.total);
  const shown = ranked.length > 1 ? ranked.slice(0, MOST_LANES) : [];
  // Bins that are finer than the samples would be a comb.
  const densest = Math.max(1, ...ranked.slice(0, 9).map((track) => track.samples.length / 3));
  const count = Math.ceil(
    Math.min(width / BIN_PIXELS, series().lasts ? width : Math.max(densest / 2, 60))
  );
  const [layers, all] = [layersOfStacks(), new Float64Array(3 * count)];
  /** @type {Float64Array[]} */
  const lanes = [];
  for (const { samples } of ranked) {
    const bins = sumBins(samples, layers, count);
    for (let i = 0; i < all.length; ++i) all[i] += bins[i];
    if (lanes.length < shown.length) lanes.push(bins);
  }
  const brush = prepareCanvas("heat", width, TOP_LANE_PIXELS + lanes.length * LANE_PIXELS);
  paintAxis(brush, width);
  paintLane(
    brush,
    all,
    TOP_LANE_PIXELS - 2,
    (TOP_LANE_PIXELS - AXIS_PIXELS - 2) / tallest(all),
    width / count
  );
  const scale = (LANE_PIXELS - 3) / Math.max(...lanes.map(tallest));
  const unpainted = new Set(lanes.keys());
  const paintInSight = () => {
    for (const i of unpainted) {
      const bottom = TOP_LANE_PIXELS + (i + 1) * LANE_PIXELS - 1;
      if (bottom > element("timeline").scrollTop + innerHeight / 4 + LANE_PIXELS) break;
      paintLane(brush, lanes[i], bottom, scale, width / count);
      unpainted.delete(i);
    }
  };
  element("timeline").onscroll = paintInSight;
  paintInSight();
  element("names").textContent = "";
  for (const { group, total } of [{ group: -1, total: 0 }, ...shown]) {
    const button = element("names").appendChild(document.createElement("button"));
    button.textContent = data.groups[group] || "All threads";
    button.title = group < 0 ? "" : `${data.groups[group]}: ${amount(total)}`;
    button.value = group < 0 ? "" : `${group}`;
    button.tabIndex = -1;
    button.onclick = () => change({ thread: button.value });
  }
}

/** @param {number} from @param {number} to */
function drawRange(from = timeRange()[0], to = timeRange()[1]) {
  const range = element("range");
  range.hidden = from <= 0 && to >= data.duration;
  range.style.left = `${(100 * from) / data.duration}%`;
  range.style.right = `${100 * Math.max(0, 1 - to / data.duration)}%`;
  for (const button of Array.from(element("names").querySelectorAll("button")))
    button.classList.toggle("chosen", button.value === `${chosenGroup()}`);
}

/** @param {number} from @param {number} to */
function chooseRange(from, to) {
  /** @param {number} time */
  const seconds = (time) => `${Math.round(time) / 1e6}`;
  change({ from: from > 0 ? seconds(from) : "", to: to < data.duration ? seconds(to) : "" });
}

/** @param {PointerEvent} press */
function dragRange(press) {
  const lanes = element("lanes");
  const { left, width } = lanes.getBoundingClientRect();
  /** @param {PointerEvent} event */
  const span = (event) =>
    [press.clientX, event.clientX]
      .map((x) => data.duration * Math.min(1, Math.max(0, (x - left) / width)))
      .sort((a, b) => a - b);
  lanes.setPointerCapture(press.pointerId);
  lanes.onpointermove = (event) => drawRange(span(event)[0], span(event)[1]);
  lanes.onpointerup = (event) => {
    lanes.onpointermove = lanes.onpointerup = null;
    const [from, to] = Math.abs(event.clientX - press.clientX) < 3 ? [0, Infinity] : span(event);
    chooseRange(from, to);
  };
}

/** @param {number} shift In lengths of the range. @param {number} factor Of its length. */
function adjustRange(shift, factor) {
  if (!data.duration) return;
  const [from, to] = timeRange().map((time) => Math.min(time, data.duration));
  const length = Math.min(Math.max((to - from) * factor, 10), data.duration);
  const start = Math.max(
    0,
    Math.min((from + to - length) / 2 + shift * length, data.duration - length)
  );
  chooseRange(start, start + length);
}
