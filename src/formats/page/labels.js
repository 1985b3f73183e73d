// What a function looks like: its colour, and as much of its name as there is room for.
"use strict";
/* global state, data, isDifference, isDark, rootCall */
/* exported fit, colour */

const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);
ruler.font = "12px system-ui, sans-serif";

// A word, a template or Go's "(*Type)"; a separator; and then a name that is no mere suffix.
const OUTER_SCOPE = new RegExp(
  /^(?:[\w$*@-]+(?:<[^<>]*>)?|\([\w* ]+\))(?:::|->|[./\\#])/.source +
    /(?=[A-Za-z_$~({<])(?!(?:cold|part|isra|constprop|so|[ch]|py|js|rb)\b(?!::|<))/.source
);

/** @type {Map<string, number>} */
const letterWidths = new Map();

/** @param {string} text */
function widthOf(text) {
  let width = 0;
  for (const letter of text) {
    if (!letterWidths.has(letter)) letterWidths.set(letter, ruler.measureText(letter).width);
    width += letterWidths.get(letter) || 0;
  }
  return width;
}

/** @param {string} name Gives "a<…>::b(…)" for "a<int>::b(char)". */
function emptyBrackets(name) {
  let [brief, depth] = ["", 0];
  for (const letter of name) {
    if (letter === ">" || letter === ")") --depth;
    if (depth === 0) brief += letter;
    if ((letter === "<" || letter === "(") && depth++ === 0) brief += "…";
  }
  return depth === 0 ? brief : name;
}

/**
 * A name gives up what its neighbours share before what is its own: long parameters and template
 * arguments, then packages and scopes from the left, and only then its end.
 * @param {string} name @param {number} pixels
 */
function fit(name, pixels) {
  /** @param {string} text */
  const fits = (text) => text.length < pixels / 3 && widthOf(text) <= pixels;
  if (fits(name)) return name;
  name = name.replace(/^[^\s:]+:(?=\d+: )/, ""); // The file of a line of code.
  if (fits(name)) return name;
  // The start of "<module>" or "(*Server).Serve" is no argument.
  name = name.replace(/(?<=[\w>])[<(].{8,}[>)]/, emptyBrackets);
  while (!fits(name) && OUTER_SCOPE.test(name)) name = name.replace(OUTER_SCOPE, "");
  if (fits(name)) return name;
  let kept = "";
  let room = pixels - widthOf("…");
  for (const letter of name) {
    room -= widthOf(letter);
    if (room < 0) break;
    kept += letter;
  }
  return kept.length < 2 ? "" : `${kept}…`;
}

/** @param {string} text */
function hash(text) {
  let sum = 0;
  for (let i = 0; i < Math.min(text.length, 200); ++i) sum = (sum * 31 + text.charCodeAt(i)) % 997;
  return sum;
}

/** @param {Call} call */
function colour(call) {
  /** @param {number} hue @param {number} saturation @param {number} lightness */
  const shade = (hue, saturation, lightness) =>
    isDark()
      ? `hsl(${hue}, ${0.6 * saturation}%, ${80 - 0.65 * lightness}%)`
      : `hsl(${hue}, ${saturation}%, ${lightness}%)`;
  if (isDifference) {
    const root = rootCall();
    const [now, before] = state.shares
      ? [call.value / root.value, call.before / (root.before || 1)]
      : [call.value, call.before];
    const change = (now - before) / Math.max(now, before);
    return shade(change > 0 ? 0 : 215, 85, 94 - 30 * Math.abs(change));
  }
  const [name, kind] = data.functions[call.id] || ["", "note"];
  if (kind === "note") return name.startsWith("[incomplete") ? shade(0, 100, 80) : shade(0, 0, 87);
  const hue = kind === "native" ? 22 : kind === "kernel" ? 200 : 70 + (hash(kind) % 100);
  return shade(hue + (hash(name) % 20), 80, 70 + (hash(name) % 11));
}
