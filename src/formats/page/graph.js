// Draws the flame graph. Only the rows near the screen are laid out. Boxes with room for a label
// are elements, and the many thinner ones are painted.
"use strict";
/* global state, change, data, element, isDifference, percent, amount, findMatches, rootCall */
/* global partsOf, restOf, fit, colour, themeColour, prepareCanvas */
/* exported drawGraph, drawCursor, showDetail, placeAt, zoomTo, zoomOut, moveCursor, nextMatch */

const ROW_PIXELS = 18;
const LABEL_PIXELS = 16;
const REST_PIXELS = 150;
const SPARE_ROWS = 8;

/**
 * A place is named by its path: the ids of the calls that lead to it from the root.
 * @typedef {{call: Call, parent: Place | null, row: number, left: number, width: number,
 *            isCut?: boolean}} Place
 */

/** @type {Place[][]} */
let placeRows = [];
let zoomedRow = 0;

/** @param {Place} place */
function pathOf(place) {
  const ids = [];
  for (; place.parent; place = place.parent) ids.push(place.call.id);
  return ids.reverse().join("_");
}

/** @param {string} path */
const idsIn = (path) => (path === "" ? [] : path.split("_").map(Number));

/**
 * Inverted, a large program has thousands of slivers in its first row. So there the widest parts
 * share nearly all the room, to scale among themselves, and the rest get one short box.
 * @param {Call[]} parts @param {number} width @returns How many are shown, and at what scale.
 */
function enlargeWidest(parts, width) {
  const room = width - Math.min(REST_PIXELS, width / 4);
  let [count, sum] = [0, 0];
  while (count < parts.length && (parts[count].value * room) / (sum + parts[count].value) >= 36)
    sum += parts[count++].value;
  return { count, scale: room / sum };
}

/** @param {Place} parent */
function placeParts(parent) {
  const narrowest = state.inverted ? 6 : 1;
  const parts = parent.width < narrowest ? [] : partsOf(parent.call);
  let scale = parent.width / parent.call.value;
  let count = parts.findIndex((part) => part.value * scale < narrowest);
  if (count < 0) count = parts.length;
  // Zooming in on the rest must bring some of it to light.
  if (parent.row === zoomedRow && count < parts.length) {
    const widest = enlargeWidest(parts, parent.width);
    if ((state.inverted || count === 0) && widest.scale > scale && widest.count < parts.length)
      ({ count, scale } = widest);
  }
  const calls = parts.slice(0, count);
  if (count < parts.length) calls.push(restOf(parent.call, count));
  /** @type {Place[]} */
  const places = [];
  let left = parent.left;
  for (const call of calls) {
    const width = Math.min(call.value * scale, parent.left + parent.width - left);
    const isCut = width < call.value * scale - 1;
    if (width >= 1) places.push({ call, parent, row: parent.row + 1, left, width, isCut });
    left += width;
  }
  return places;
}

/** @param {number} width @returns Whether there are more rows than were laid out. */
function layOut(width) {
  /** @type {Place} */
  let place = { call: rootCall(), parent: null, row: 0, left: 0, width };
  placeRows = [[place]];
  for (const id of idsIn(state.zoom)) {
    const call =
      id < 0 ? restOf(place.call, -1 - id) : partsOf(place.call).find((part) => part.id === id);
    if (!call || call.value === 0) break;
    place = { call, parent: place, row: place.row + 1, left: 0, width };
    placeRows.push([place]);
  }
  zoomedRow = place.row;
  const { scrollTop, clientHeight } = element("scroller");
  const inSight = Math.ceil((scrollTop + clientHeight) / ROW_PIXELS);
  const wanted = Math.max(inSight, zoomedRow, idsIn(state.at).length) + SPARE_ROWS;
  for (let row = [place]; placeRows.length < wanted; placeRows.push(row)) {
    const open = row.filter((each) => each.call.id >= 0 || each.row === zoomedRow);
    row = /** @type {Place[]} */ ([]).concat(...open.map(placeParts));
    if (row.length === 0) return false;
  }
  return true;
}

/** @param {Call} call */
function nameOf(call) {
  return call.id < 0 ? `${partsOf(call).length} more` : data.functions[call.id][0];
}

/** @param {Call} call */
function describe(call) {
  const root = rootCall();
  const file = call.id < 0 ? "" : data.functions[call.id][2];
  const share = percent(call.value, root.value);
  const value = isDifference
    ? `${percent(call.before, root.before)}, now ${share}`
    : `${amount(call.value)}, ${share}`;
  return `${nameOf(call)}${file && ` (${file})`}: ${value}`;
}

/** @param {Call} call */
function showDetail(call) {
  const own = partsOf(call).reduce((left, part) => left - part.value, call.value);
  let more = state.inverted ? "" : `; ${percent(own, rootCall().value)} in itself`;
  if (isDifference) more = `; ${amount(call.before)}, now ${amount(call.value)}`;
  element("detail").textContent = describe(call) + more;
}

/** @param {Call} call @returns {boolean} */
function isMatch(call) {
  const { flags } = findMatches();
  return call.id < 0 ? partsOf(call).some((part) => flags[part.id] === 1) : flags[call.id] === 1;
}

/** @param {{left: number, width: number, row: number}} place */
const boxStyle = ({ left, width, row }) =>
  `left:${Math.round(left)}px;top:${row * ROW_PIXELS}px;` +
  `width:${Math.round(left + width) - Math.round(left)}px`;

/** @param {Place} place */
function makeBox(place) {
  const { call } = place;
  const box = document.createElement("p");
  box.className = `box${isMatch(call) ? " match" : ""}${place.row < zoomedRow ? " above" : ""}`;
  const share = place.isCut ? `: ${percent(call.value, rootCall().value)}` : "";
  box.textContent = fit(nameOf(call) + share, place.width - 4);
  if (place.isCut) box.classList.add("cut");
  box.title = describe(call);
  box.style.cssText = `${boxStyle(place)};background:${colour(call)}`;
  return box;
}

function cursorPlace() {
  let place = placeRows[0][0];
  for (const id of idsIn(state.at)) {
    const next = (placeRows[place.row + 1] || []).find(
      (each) => each.parent === place && each.call.id === id
    );
    if (!next) break;
    place = next;
  }
  return place;
}

function drawCursor() {
  const place = cursorPlace();
  element("cursor").hidden = place.row === 0;
  element("cursor").style.cssText = boxStyle(place);
  if (state.at) showDetail(place.call);
}

function drawGraph() {
  const { scrollTop, clientHeight } = element("scroller");
  const width = element("graph").clientWidth;
  const hasMore = layOut(width);
  const first = Math.max(0, Math.floor(scrollTop / ROW_PIXELS) - SPARE_ROWS);
  const count = Math.ceil(clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS;
  const rows = placeRows.slice(first, first + count);
  const brush = prepareCanvas("thin", width, rows.length * ROW_PIXELS);
  const [boxes, matchColour] = [document.createDocumentFragment(), themeColour("match")];
  element("thin").style.top = `${first * ROW_PIXELS}px`;
  for (const row of rows) {
    for (const place of row) {
      if (place.width >= LABEL_PIXELS) {
        boxes.append(makeBox(place));
        continue;
      }
      brush.fillStyle = isMatch(place.call) ? matchColour : colour(place.call);
      const gap = place.width > 3 ? 1 : 0.3;
      brush.fillRect(
        place.left,
        (place.row - first) * ROW_PIXELS,
        place.width - gap,
        ROW_PIXELS - 1
      );
    }
  }
  element("graph").style.height =
    `${placeRows.length * ROW_PIXELS + (hasMore ? clientHeight : 0)}px`;
  element("boxes").textContent = rootCall().value === 0 ? "There is nothing to show." : "";
  if (rootCall().value > 0) element("boxes").append(boxes);
}

/** @param {MouseEvent} event */
function placeAt(event) {
  const { left, top } = element("graph").getBoundingClientRect();
  const x = event.clientX - left;
  const row = placeRows[Math.floor((event.clientY - top) / ROW_PIXELS)] || [];
  return row.find((place) => x >= place.left && x < place.left + place.width);
}

/** @param {Place} place */
const choiceOf = (place) => ({
  at: pathOf(place),
  fn: place.row > 0 && place.call.id >= 0 ? `${place.call.id}` : "",
});

function zoomTo(place = cursorPlace()) {
  change({ ...choiceOf(place), zoom: pathOf(place) });
}

function zoomOut() {
  change({ zoom: pathOf(placeRows[Math.max(0, zoomedRow - 1)][0]) });
}

/** @param {Place | null | undefined} place */
function putCursor(place) {
  if (!place) return;
  change(choiceOf(place), false);
  drawCursor();
  element("cursor").scrollIntoView({ block: "nearest" });
}

/** @param {number} down @param {number} right */
function moveCursor(down, right) {
  const place = cursorPlace();
  const row = placeRows[place.row + down] || [];
  if (down < 0) putCursor(place.parent);
  else if (down > 0) putCursor(row.find((each) => each.parent === place));
  else putCursor(row[row.indexOf(place) + right]);
}

/** @param {number} step */
function nextMatch(step) {
  const all = /** @type {Place[]} */ ([]).concat(...placeRows);
  if (step < 0) all.reverse();
  const after = all.indexOf(cursorPlace()) + 1;
  putCursor([...all.slice(after), ...all.slice(0, after)].find((place) => isMatch(place.call)));
}
