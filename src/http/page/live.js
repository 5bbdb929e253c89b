// Keeps the status page current, shows its times in the reader's zone, and reads a plot under the pointer.
"use strict";

const INTERVAL_MS = 5000;
const TIMEOUT_MS = 12000;

/** @param {Date} date */
function clockTime(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

function localiseTimes() {
  for (const time of document.querySelectorAll("time")) time.textContent = clockTime(new Date(time.dateTime));
}

/**
 * Replacing a part would take away text that is being copied, or the place of someone who uses the keyboard.
 * @param {Element} part
 */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
  return isSelected || part.querySelector(":focus-visible") !== null;
}

async function refresh() {
  const notice = /** @type {HTMLElement} */ (document.getElementById("offline"));
  try {
    // A password in the address would make fetch refuse it. The browser sends that by itself.
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const newer = page.getElementById(part.id);
      if (newer === null) throw new Error("the answer is not the status page");
      if (!isInUse(part)) part.replaceWith(newer);
    }
    document.title = page.title;
    notice.hidden = true;
    localiseTimes();
  } catch {
    notice.hidden = false;
  }
}

/** @param {PointerEvent} event */
function showValuesAt(event) {
  const svg = /** @type {Element} */ (event.target).closest("svg");
  const figure = svg?.closest("figure");
  if (!svg || !figure) return;
  /** @param {Element} element @param {string} name */
  const list = (element, name) => (element.getAttribute(`data-${name}`) ?? "").split(",");
  const box = svg.getBoundingClientRect();
  const size = svg.viewBox.baseVal.width;
  const pointer = (size * (event.clientX - box.left)) / box.width;
  const distances = list(figure, "xs").map((x) => Math.abs(Number(x) - pointer));
  const index = distances.indexOf(Math.min(...distances));
  figure.querySelector("path.cursor")?.setAttribute("d", `M${list(figure, "xs")[index]} 0V${size}`);
  figure.querySelector("span.cursor")?.replaceChildren(clockTime(new Date(1000 * Number(list(figure, "times")[index]))));
  for (const value of figure.querySelectorAll("[data-values]")) value.textContent = list(value, "values")[index];
}

async function keepCurrent() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (!document.hidden) await refresh();
  }
}

document.addEventListener("pointermove", showValuesAt);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
localiseTimes();
keepCurrent();
