// Searches, sorts and refreshes the table of the fleet page or the inbox. The address holds `search` and `sort`.
"use strict";

const REFRESH_INTERVAL_MS = 60_000;
const PENDING_INTERVAL_MS = 1000;
const ADDRESS_DELAY_MS = 200;

const searchInput = document.getElementById("search");
const headings = [...document.querySelectorAll(".sortable th")];
const collator = new Intl.Collator("en", { numeric: true });
const query = new URLSearchParams(location.search);
let rows = [];
let addressTimer;
let refreshTimer;
let isRefreshing = false;

/** Removes case and accents, so that "brucke" finds "Brücke". */
function normaliseText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

function readRows() {
  rows = Array.from(document.getElementById("rows").rows, (element) => ({
    element,
    text: normaliseText(element.textContent),
    values: Array.from(element.cells, (cell) => cell.dataset.value ?? cell.textContent.trim()),
  }));
}

function compareValues(first, second) {
  const difference = first - second;
  return Number.isNaN(difference) ? collator.compare(first, second) : difference;
}

/** Orders the rows by the column in `sort`, descending after a "-". Empty values go last, and ties stay by urgency. */
function sortRows() {
  const sort = query.get("sort") ?? "";
  const sign = sort.startsWith("-") ? -1 : 1;
  const column = headings.findIndex((heading) => heading.dataset.key === sort.replace(/^-/, ""));
  for (const heading of headings) heading.removeAttribute("aria-sort");
  if (column < 0) return;
  headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const sortedRows = rows.toSorted((first, second) => {
    const [firstValue, secondValue] = [first.values[column], second.values[column]];
    return !firstValue - !secondValue || sign * compareValues(firstValue, secondValue);
  });
  document.getElementById("rows").replaceChildren(...sortedRows.map((row) => row.element));
}

/** Shows the rows that contain every word of the search. */
function filterRows() {
  const words = normaliseText(searchInput.value).split(/\s+/).filter(Boolean);
  for (const row of rows) row.element.hidden = !words.every((word) => row.text.includes(word));
  const matchCount = rows.filter((row) => !row.element.hidden).length;
  document.getElementById("match-count").textContent = words.length ? `${matchCount} of ${rows.length}` : "";
}

function setQueryParameter(name, value) {
  if (value) query.set(name, value);
  else query.delete(name);
  // Browsers limit the rate of changes to the address.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `?${query}`), ADDRESS_DELAY_MS);
}

function showRows() {
  readRows();
  sortRows();
  filterRows();
}

function scheduleRefresh() {
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refreshPage, document.getElementById("pending") ? PENDING_INTERVAL_MS : REFRESH_INTERVAL_MS);
}

/** Replaces the live parts of the page. After a failure they are greyed out, so that old rows never look current. */
async function refreshPage() {
  if (isRefreshing || document.hidden) return;
  isRefreshing = true;
  const since = document.getElementById("pending")?.dataset.since;
  const banner = document.getElementById("refresh-failure");
  try {
    const response = await fetch(location.href, { headers: since ? { "Morfast-Since": since } : {} });
    if (!response.ok) throw new Error(await response.text());
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const element of page.querySelectorAll(".live")) document.getElementById(element.id).replaceWith(element);
    showRows();
    banner.hidden = true;
  } catch (error) {
    banner.lastChild.textContent = `This page is out of date, because it could not be refreshed: ${error.message}`;
    banner.hidden = false;
  }
  isRefreshing = false;
  scheduleRefresh();
}

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const { key } = heading.dataset;
    // A numeric column starts with its largest value.
    const [firstOrder, secondOrder] = heading.matches(".numeric") ? [`-${key}`, key] : [key, `-${key}`];
    setQueryParameter("sort", query.get("sort") === firstOrder ? secondOrder : firstOrder);
    sortRows();
  });
}
searchInput.addEventListener("input", () => {
  setQueryParameter("search", searchInput.value);
  filterRows();
});
document.addEventListener("visibilitychange", refreshPage);
searchInput.value = query.get("search") ?? "";
showRows();
scheduleRefresh();
