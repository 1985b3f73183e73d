// Searching and zooming, for the boxes that flame_graph.cpp writes.
"use strict";

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const found = /** @type {HTMLElement} */ (document.getElementById("found"));
const boxes = Array.from(document.querySelectorAll(".box"));

function highlight() {
  const wanted = search.value.toLowerCase();
  let total = 0;
  for (const box of boxes) {
    const name = box.firstElementChild && box.firstElementChild.textContent;
    const matches = wanted !== "" && (name || "").toLowerCase().includes(wanted);
    const isInsideMatch = box.parentElement && box.parentElement.closest(".match");
    box.classList.toggle("match", matches);
    if (matches && !isInsideMatch) total += Number(box.getAttribute("data-cost"));
  }
  found.textContent = wanted === "" ? "" : `${total} instructions match`;
}

/** @param {Element} chosen */
function zoom(chosen) {
  const graph = chosen.closest("section");
  for (const box of boxes) {
    const isRelated = box.contains(chosen) || chosen.contains(box);
    if (box.closest("section") === graph) box.classList.toggle("hidden", !isRelated);
  }
}

for (const box of boxes) {
  if (box.firstElementChild) box.firstElementChild.addEventListener("click", () => zoom(box));
}
search.addEventListener("input", highlight);
search.value = decodeURIComponent(location.hash.slice(1));
highlight();
