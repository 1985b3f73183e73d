// The state of the view, which lives in the URL's fragment, and the controls and keys that change
// it. Each part of the page is drawn again only when what it shows has changed.
"use strict";
/* global data, element, isDifference, cached, percent, amount, escapePattern, series, tracks */
/* global tally, focusing, findMatches, chosenGroup, timeRange, rootCall */
/* global drawGraph, drawCursor, showDetail, placeAt, zoomTo, zoomOut, moveCursor, nextMatch */
/* global COLUMNS, chosenFunction, drawTable, drawAbout, moveInTable, sortBy, nextSort */
/* global followWidest, drawLanes, drawRange, dragRange, adjustRange */
/* exported start, themeColour, prepareCanvas */

const BLANK = {
  ...{ q: "", focus: "", hide: "", ignore: "", inverted: "", shares: "" },
  ...{ event: "", thread: "", from: "", to: "", zoom: "", at: "", fn: "" },
  ...{ sort: "", theme: "", panel: "" },
};
const state = { ...BLANK };

/** The text boxes' ids. */
const PATTERNS = /** @type {const} */ ({
  q: "search",
  focus: "focus",
  hide: "hide",
  ignore: "ignore",
});
const PATTERN_NAMES = /** @type {(keyof PATTERNS)[]} */ (Object.keys(PATTERNS));

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (state.theme ? state.theme === "dark" : prefersDark.matches);

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {string} id @param {number} width @param {number} height */
function prepareCanvas(id, width, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById(id));
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
  const brush = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  brush.scale(devicePixelRatio, devicePixelRatio);
  return brush;
}

function drawControls() {
  document.documentElement.classList.toggle("dark", isDark());
  for (const name of PATTERN_NAMES) {
    if (element(PATTERNS[name]).value !== state[name]) element(PATTERNS[name]).value = state[name];
  }
  element("inverted").checked = state.inverted !== "";
  element("shares").checked = state.shares !== "";
  element("event").value = `${data.series.indexOf(series())}`;
  element("group").value = chosenGroup() < 0 ? "" : `${chosenGroup()}`;
  element("side").hidden = state.panel !== "";

  const { total } = tally().now;
  const found = findMatches().nodes.reduce((sum, node) => sum + total[node], 0);
  const share = percent(found, total[0]);
  element("found").textContent =
    state.q && (isDifference ? `${share} match` : `${amount(found)} match (${share})`);
  const whole = tracks().reduce((sum, track) => sum + track.total, 0);
  const [from, to] = timeRange().map((time) => (Math.min(time, data.duration) / 1e6).toFixed(3));
  const range = state.from || state.to ? `, from ${from} s to ${to} s` : "";
  const isPart = data.mode === "together" && total[0] !== whole;
  element("shown").textContent = isPart ? `Showing ${percent(total[0], whole)}${range}` : "";
}

/** @param {string} id */
const viewport = (id) => [element(id).clientWidth, element(id).clientHeight, element(id).scrollTop];

const redrawLanes = cached(
  () => [tracks(), focusing(), state.q && findMatches(), isDark(), innerWidth],
  drawLanes
);
const redrawAbout = cached(() => [tally(), state.fn, innerWidth], drawAbout);
const redrawTable = cached(
  () => [tally(), state.q, state.sort, state.fn, ...viewport("list")],
  drawTable
);
const redrawGraph = cached(
  () => [rootCall(), state.zoom, state.q, state.shares, isDark(), ...viewport("scroller")],
  drawGraph
);

function draw() {
  drawControls();
  if (data.duration) redrawLanes();
  if (data.duration) drawRange();
  if (!state.panel) redrawAbout();
  if (!state.panel) redrawTable();
  redrawGraph();
  drawCursor();
}

/** A fragment that names nothing is a search. */
function readUrl() {
  const fragment = location.hash.slice(1);
  const given = new URLSearchParams(
    fragment.split("=")[0] in BLANK && fragment.includes("=") ? fragment : `q=${fragment}`
  );
  for (const name of /** @type {(keyof BLANK)[]} */ (Object.keys(BLANK)))
    state[name] = given.get(name) || "";
  draw();
}

/** @param {Partial<typeof BLANK>} fields @param {boolean} isStep Whether Back undoes it. */
function change(fields, isStep = true) {
  // A path leads elsewhere in a graph of another shape.
  if (["inverted", "focus", "hide"].some((name) => name in fields)) {
    state.zoom = state.at = "";
    element("scroller").scrollTop = 0;
  }
  Object.assign(state, fields);
  draw();
  const url = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== ""))}`;
  if (url === (location.hash || "#")) return;
  if (isStep) history.pushState(null, "", url);
  else history.replaceState(null, "", url);
}

/** @param {"inverted" | "shares" | "panel"} name */
const toggle = (name) => change({ [name]: state[name] ? "" : "1" });
const toggleTheme = () => change({ theme: isDark() ? "light" : "dark" });
const resetView = () =>
  change({ ...BLANK, event: state.event, theme: state.theme, panel: state.panel });
const showKeys = () => /** @type {any} */ (element("help")).showModal();

/** @param {"focus" | "hide" | "ignore"} name @param {string} pattern Added, or taken out again. */
function togglePattern(name, pattern) {
  const others = `|${state[name]}|`.replace(`|${pattern}|`, "|").slice(1, -1);
  if (others !== state[name]) change({ [name]: others });
  else change({ [name]: name === "focus" || others === "" ? pattern : `${others}|${pattern}` });
}

/** @param {"focus" | "hide" | "ignore"} name */
function filterChosen(name) {
  if (chosenFunction() >= 0)
    togglePattern(name, `^${escapePattern(data.functions[chosenFunction()][0])}$`);
}

/** @param {string} id @param {number} step */
function cycle(id, step) {
  const select = /** @type {HTMLSelectElement} */ (document.getElementById(id));
  if (select.hidden) return;
  select.selectedIndex = (select.selectedIndex + step + select.length) % select.length;
  select.dispatchEvent(new Event("change"));
}

const isInTable = () => element("side").contains(document.activeElement);

function switchPane() {
  if (state.panel) toggle("panel");
  element(isInTable() ? "scroller" : "list").focus();
}

/** Takes back the first of these that is set. */
function backOut() {
  const steps = /** @type {const} */ ([["zoom"], ["q"], ["focus"], ["from", "to"], ["fn", "at"]]);
  const names = steps.find((step) =>
    step.some((/** @type {keyof BLANK} */ name) => state[name] !== "")
  );
  if (names) change(Object.assign({}, ...Array.from(names, (name) => ({ [name]: "" }))));
}

/**
 * Keys, what they do, and the action, which is given the key's place in its row.
 * @type {[string[], string, (which: number) => void][]}
 */
const KEYS = [
  [
    ["ArrowUp", "ArrowDown"],
    "Move in the graph or the table",
    (i) => (isInTable() ? moveInTable(2 * i - 1) : moveCursor(2 * i - 1, 0)),
  ],
  [
    ["ArrowLeft", "ArrowRight"],
    "Move along a row; in the table, to the widest caller or callee",
    (i) => (isInTable() ? followWidest(i) : moveCursor(0, 2 * i - 1)),
  ],
  [
    ["Enter"],
    "Zoom in; in the table, focus",
    () => (isInTable() ? filterChosen("focus") : zoomTo()),
  ],
  [["Backspace"], "Zoom out by one row", () => zoomOut()],
  [["Escape"], "Drop the zoom, then the search, the focus and the range", backOut],
  [["/"], "Search", () => element("search").select()],
  [["n", "N"], "Go to the next or the previous match", (i) => nextMatch(1 - 2 * i)],
  [["i"], "Invert", () => toggle("inverted")],
  [
    ["f"],
    "Focus on the function: its callees, or if inverted its callers",
    () => filterChosen("focus"),
  ],
  [["h"], "Hide the function, and give its cost to its callers", () => filterChosen("hide")],
  [["x"], "Ignore the stacks that have the function", () => filterChosen("ignore")],
  [["k"], "Hide the kernel", () => togglePattern("hide", "_\\[k]$|^\\[blocked]$")],
  [["t"], "Go between the graph and the table", switchPane],
  [
    ["s", "S"],
    "Sort by the next column, or reverse the order",
    (i) => (i === 0 ? nextSort() : sortBy(state.sort.replace("-", "") || COLUMNS[0])),
  ],
  [["e", "E"], "Show the next or the previous event", (i) => cycle("event", 1 - 2 * i)],
  [["g", "G"], "Show the next or the previous thread or program", (i) => cycle("group", 1 - 2 * i)],
  [["+", "-"], "Halve or double the range of time", (i) => adjustRange(0, i === 0 ? 0.5 : 2)],
  [["[", "]"], "Move the range earlier or later", (i) => adjustRange(i - 0.5, 1)],
  [["p"], "Put the table away, or bring it back", () => toggle("panel")],
  [["d"], "Dark or light", toggleTheme],
  [["0"], "Reset the view", resetView],
  [["?"], "Show these keys", showKeys],
];

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const isShortcut =
    (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || element("help").hasAttribute("open")) return;
  if (target.matches("input[type=search]")) {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    if (event.key === "Enter") event.preventDefault();
    if (event.key === "Escape") change({ [target.id === "search" ? "q" : target.id]: "" });
    element("scroller").focus();
    return;
  }
  if (target.matches(event.key === "Enter" ? "button" : "select") && event.key.length > 1) return;
  const row = KEYS.find(([keys]) => keys.includes(event.key));
  if (!row) return;
  event.preventDefault();
  row[2](row[0].indexOf(event.key));
}

function fillPage() {
  document.title = element("title").textContent = element("title").title = data.title;
  element("summary").textContent = data.summary;
  data.series.forEach(({ name }, i) => element("event").append(new Option(name, `${i}`)));
  if (data.mode !== "apart") element("group").append(new Option("All threads", ""));
  data.groups.forEach((name, i) => element("group").append(new Option(name, `${i}`)));
  element("event").hidden = data.series.length < 2;
  element("group").hidden = isDifference || (data.mode !== "apart" && data.groups.length < 2);
  element("colouring").hidden = !isDifference;
  element("timeline").hidden = !data.duration;
  for (const column of COLUMNS) {
    const heading = element("columns").appendChild(document.createElement("th"));
    heading.textContent = column[0].toUpperCase() + column.slice(1);
    heading.onclick = () => sortBy(column);
  }
  const arrows = new Map([
    ["ArrowUp", "↑"],
    ["ArrowDown", "↓"],
    ["ArrowLeft", "←"],
    ["ArrowRight", "→"],
  ]);
  for (const [keys, meaning] of KEYS) {
    const row = element("legend").appendChild(document.createElement("tr"));
    row.insertCell().textContent = keys.map((key) => arrows.get(key) || key).join("  ");
    row.insertCell().textContent = meaning;
  }
}

function listen() {
  for (const name of PATTERN_NAMES) {
    const input = element(PATTERNS[name]);
    input.oninput = () => change({ [name]: input.value }, state[name] === "");
  }
  element("event").onchange = () => change({ event: element("event").value });
  element("group").onchange = () => change({ thread: element("group").value });
  element("inverted").onchange = () => toggle("inverted");
  element("shares").onchange = () => toggle("shares");
  element("panel").onclick = () => toggle("panel");
  element("reset").onclick = resetView;
  element("theme").onclick = toggleTheme;
  element("keys").onclick = showKeys;
  element("help").onclick = () => /** @type {any} */ (element("help")).close();
  element("lanes").onpointerdown = dragRange;
  element("graph").onmousemove = element("graph").onclick = (event) => {
    const place = placeAt(event);
    if (place && event.type === "click") zoomTo(place);
    else if (place) showDetail(place.call);
  };
  element("side").onclick = (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest("tr");
    if (!row || !row.dataset.function) return;
    element("list").focus();
    if (event.detail === 2) filterChosen("focus");
    else change({ fn: row.dataset.function });
  };
  element("scroller").onscroll = element("list").onscroll = draw;
  window.onresize = prefersDark.onchange = draw;
  window.onpopstate = readUrl;
  document.onkeydown = pressKey;
}

function start() {
  fillPage();
  listen();
  readUrl();
  element("scroller").focus();
}
