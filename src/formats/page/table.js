// The table of functions, and the chosen one's callers, callees and source lines.
"use strict";
/* global state, change, data, element, isDifference, ALL, cached, percent, amount, findMatches */
/* global tally, neighbours, sumByLine, fit */
/* exported drawTable, drawAbout, moveInTable, nextSort, followWidest, sortBy */

const TABLE_ROW_PIXELS = 20;
const NEIGHBOURS_SHOWN = 30;
const COLUMNS = isDifference
  ? ["self", "total", "change", "function"]
  : ["self", "total", "function"];

function chosenFunction() {
  const id = Number(state.fn || NaN);
  return data.functions[id] && id !== ALL ? id : -1;
}

/** A column sorts its largest first, or names from A; a minus before it reverses that. */
function sortColumn() {
  return COLUMNS.find((name) => name === state.sort.replace("-", "")) || COLUMNS[0];
}

/** @param {string} column */
function sortBy(column) {
  change({ sort: column === (state.sort || COLUMNS[0]) ? `-${column}` : column });
}

function nextSort() {
  change({ sort: COLUMNS[(COLUMNS.indexOf(sortColumn()) + 1) % COLUMNS.length] });
}

const rankedFunctions = cached(
  () => [tally(), findMatches(), state.sort],
  () => {
    const [now, before, { flags }] = [
      tally().now.functions,
      tally().before.functions,
      findMatches(),
    ];
    const ids = [];
    for (let id = 0; id < ALL; ++id)
      if (now.total[id] + before.total[id] > 0 && (!state.q || flags[id])) ids.push(id);
    const column = sortColumn();
    let keys = column === "total" ? now.total : now.own;
    if (column === "change") keys = now.own.map((own, id) => own - before.own[id]);
    if (column === "function")
      ids.sort((a, b) => (data.functions[a][0] < data.functions[b][0] ? -1 : 1));
    else ids.sort((a, b) => keys[b] - keys[a] || now.total[b] - now.total[a]);
    return state.sort.startsWith("-") ? ids.reverse() : ids;
  }
);

/** @param {HTMLTableRowElement} row @param {number} value */
function addShare(row, value) {
  const cell = row.insertCell();
  if (value === 0) return;
  const share = percent(value, tally().now.total[0]);
  cell.textContent = share;
  cell.title = amount(value);
  cell.style.background = `linear-gradient(to left, var(--bar) ${share}, transparent 0)`;
}

/**
 * @param {HTMLTableSectionElement} body @param {number} id
 * @param {number[]} values @param {number} width
 */
function addFunction(body, id, values, width) {
  const row = body.insertRow();
  const [name, , file] = data.functions[id];
  row.dataset.function = `${id}`;
  for (const value of values) addShare(row, value);
  const cell = row.insertCell();
  cell.textContent = fit(name, width - 62 * values.length - 14);
  cell.title = name + (file && ` (${file})`);
  return row;
}

/** Only the rows in sight are elements. */
function drawTable() {
  const { scrollTop, clientHeight, clientWidth } = element("list");
  const [ids, { now, before }] = [rankedFunctions(), tally()];
  const count = Math.ceil(clientHeight / TABLE_ROW_PIXELS) + 4;
  const first = Math.max(
    0,
    Math.min(Math.floor(scrollTop / TABLE_ROW_PIXELS) - 2, ids.length - count)
  );
  const body = document.createElement("tbody");
  body.id = "rows";
  body.insertRow().style.height = `${first * TABLE_ROW_PIXELS}px`;
  for (const id of ids.slice(first, first + count)) {
    const values = [now.functions.own[id], now.functions.total[id]];
    const row = addFunction(body, id, values, clientWidth - (isDifference ? 62 : 0));
    row.classList.toggle("chosen", id === chosenFunction());
    const growth = values[0] - before.functions.own[id];
    if (!isDifference) continue;
    const [cell, sign] = [row.insertCell(2), growth > 0 ? "+" : "-"];
    cell.textContent = growth === 0 ? "" : sign + percent(Math.abs(growth), before.total[0]);
    cell.title = `${sign}${amount(Math.abs(growth))} in itself, as a share of the old total`;
  }
  body.insertRow().style.height = `${Math.max(0, ids.length - first - count) * TABLE_ROW_PIXELS}px`;
  element("rows").replaceWith(body);
  const order =
    state.sort.startsWith("-") !== (sortColumn() === "function") ? "ascending" : "descending";
  for (const [i, heading] of Array.from(element("columns").children).entries())
    heading.setAttribute("aria-sort", COLUMNS[i] === sortColumn() ? order : "none");
}

/** @param {number} step */
function moveInTable(step) {
  const [ids, list] = [rankedFunctions(), element("list")];
  const index = Math.max(0, Math.min(ids.indexOf(chosenFunction()) + step, ids.length - 1));
  if (ids.length === 0) return;
  const top = index * TABLE_ROW_PIXELS;
  list.scrollTop = Math.min(
    top,
    Math.max(list.scrollTop, top + 2 * TABLE_ROW_PIXELS - list.clientHeight)
  );
  change({ fn: `${ids[index]}` }, false);
}

/** @param {string} title @returns The body of a new table under that heading. */
function addSection(title, kind = "") {
  const [heading, table] = [document.createElement("h2"), document.createElement("table")];
  heading.textContent = heading.title = title;
  table.className = kind;
  element("about").append(heading, table);
  return table.createTBody();
}

/** @param {Float64Array} values By function. */
function rankNeighbours(values) {
  const ids = [];
  for (let id = 0; id < ALL; ++id) if (values[id] > 0) ids.push(id);
  return ids.sort((a, b) => values[b] - values[a]);
}

/** @param {number} side 0 for the chosen function's widest caller, and 1 for its widest callee. */
function followWidest(side) {
  const id = rankNeighbours(neighbours(chosenFunction())[side]).find(
    (each) => each !== chosenFunction()
  );
  if (id !== undefined) change({ fn: `${id}` });
}

/** @param {number} id */
function drawSource(id) {
  const lines = sumByLine(id);
  for (const source of new Set(lines.map((each) => each.source))) {
    const body = addSection(`Self and total by line of ${data.sources[source]}`, "source");
    const sampled = new Map(
      lines.filter((each) => each.source === source).map((each) => [each.line, each])
    );
    const shown = new Set(sampled.keys());
    for (const line of sampled.keys()) {
      for (let near = line - 3; near <= line + 3; ++near)
        if (`${source}:${near}` in data.text) shown.add(near);
    }
    let last = 0;
    for (const line of Array.from(shown).sort((a, b) => a - b)) {
      const [row, sums] = [body.insertRow(), sampled.get(line) || { own: 0, total: 0 }];
      row.classList.toggle("gap", last > 0 && line > last + 1);
      addShare(row, sums.own);
      addShare(row, sums.total);
      row.insertCell().textContent = `${(last = line)}`;
      const cell = row.insertCell();
      cell.textContent = cell.title = data.text[`${source}:${line}`] || "";
    }
  }
}

function drawAbout() {
  const [id, about] = [chosenFunction(), element("about")];
  about.textContent = "";
  about.hidden = id < 0;
  if (id < 0) return;
  const width = about.clientWidth - 15;
  const [[name, , file], { own, total }] = [data.functions[id], tally().now.functions];
  const [heading, bold] = [document.createElement("p"), document.createElement("b")];
  bold.textContent = fit(name, 3 * width);
  heading.append(
    bold,
    `${file && ` (${file})`}: ${amount(own[id])} in itself, ${amount(total[id])} in all`
  );
  about.append(heading);
  for (const [side, values] of neighbours(id).entries()) {
    const ids = rankNeighbours(values);
    if (ids.length === 0) continue;
    const more =
      ids.length > NEIGHBOURS_SHOWN ? `: the first ${NEIGHBOURS_SHOWN} of ${ids.length}` : "";
    const body = addSection(["Callers", "Callees"][side] + more);
    for (const each of ids.slice(0, NEIGHBOURS_SHOWN))
      addFunction(body, each, [values[each]], width);
  }
  drawSource(id);
}
