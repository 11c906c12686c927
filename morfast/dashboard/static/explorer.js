// The explorer's view: which series are shown over which period. The address and the CSV link always reflect it.

import { drawSeries } from "./explorer_chart.js";
import { formatDuration, formatIsoTime, parseLocalTime, settings } from "./explorer_settings.js";

const MIN_DURATION_MS = 10;
const MAX_MATCH_COUNT = 50;

const getElement = (id) => document.getElementById(id);
const searchInput = getElement("series-search");
const matchList = getElement("series-matches");
const dragModeSelect = getElement("drag-mode");
const periodInputs = [getElement("start"), getElement("end")];

const panels = new Map();
let view = { series: settings.series, period: settings.period };
let catalogue = null;
let loaded = null;
let abortController = null;

function createElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function showMessage(text) {
  Object.assign(getElement("message"), { textContent: text, hidden: !text });
}

function splitSeriesId(seriesId) {
  const [kind, ...nameParts] = seriesId.split(":");
  const name = nameParts.join(":");
  return { name, title: `${name} · ${settings.kindTitles[kind]}` };
}

function formatQuery({ series, period }) {
  const [start, end] = period.map((timeMs) => new Date(timeMs).toISOString().replace(".000", ""));
  const parameters = new URLSearchParams([...series.map((id) => ["series", id]), ["start", start], ["end", end]]);
  return `?${parameters.toString().replaceAll("%3A", ":")}`;
}

async function fetchJson(path, signal) {
  const response = await fetch(`${location.pathname}/${path}`, { signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Rounds a period to milliseconds, and keeps it within the limits of a request. */
function limitPeriod([startMs, endMs]) {
  const [earliestMs, latestMs] = settings.supportedPeriod;
  const limitedStartMs = Math.min(Math.max(Math.round(startMs), earliestMs), latestMs - MIN_DURATION_MS);
  return [limitedStartMs, Math.min(Math.max(Math.round(endMs), limitedStartMs + MIN_DURATION_MS), latestMs)];
}

/** Changes the view. Each change is an entry of the browser's history, so that Back undoes it. */
function changeView(changes, historyMethod = "pushState") {
  view = { ...view, ...changes };
  view.period = limitPeriod(view.period);
  history[historyMethod](view, "", formatQuery(view));
  loadView();
}

async function loadView() {
  const query = formatQuery(view);
  const requestedView = view;
  getElement("download").href = `${location.pathname}/csv${query}`;
  periodInputs.forEach((input, index) => {
    // Setting the input that has the focus would interrupt typing.
    if (input !== document.activeElement) input.value = formatIsoTime(view.period[index]);
  });
  abortController?.abort();
  abortController = new AbortController();
  const { signal } = abortController;
  getElement("panels").ariaBusy = "true";
  try {
    const [rates, alarms] = await Promise.all(["series", "alarms"].map((path) => fetchJson(path + query, signal)));
    if (signal.aborted) return;
    loaded = { ...requestedView, rates, alarms: alarms.alarms };
    showMessage(view.series.length ? "" : "No series is selected. Choose one with the search box.");
    drawPanels();
    showAlarms(alarms);
  } catch (error) {
    if (signal.aborted) return;
    showMessage(`The charts could not be updated: ${error.message}`);
  }
  getElement("panels").ariaBusy = "false";
}

function createPanel(seriesId) {
  const section = getElement("panel-template").content.firstElementChild.cloneNode(true);
  const { title } = splitSeriesId(seriesId);
  section.querySelector("h2").textContent = title;
  const removeButton = section.querySelector("button");
  removeButton.ariaLabel = `Remove ${title}`;
  removeButton.addEventListener("click", () => changeView({ series: view.series.filter((id) => id !== seriesId) }));
  return { section, chart: section.querySelector(".explorer-chart"), offsetMs: null };
}

function describeResolution(rates) {
  const descriptions = rates.map(({ binWidthMs }) =>
    binWidthMs ? `Minimum and maximum of every ${formatDuration(binWidthMs)}` : "Every sample",
  );
  return [...new Set(descriptions)].join("; ") || "No data in this period";
}

function drawPanels() {
  if (!loaded) return;
  for (const [seriesId, panel] of panels) {
    if (loaded.series.includes(seriesId)) continue;
    Plotly.purge(panel.chart);
    panel.section.remove();
    panels.delete(seriesId);
  }
  loaded.series.forEach((seriesId, index) => {
    const isNew = !panels.has(seriesId);
    if (isNew) {
      panels.set(seriesId, createPanel(seriesId));
      getElement("panels").insertBefore(panels.get(seriesId).section, getElement("panels").children[index] ?? null);
    }
    const panel = panels.get(seriesId);
    const rates = loaded.rates[seriesId];
    panel.section.querySelector(".note").textContent = describeResolution(rates);
    const { name } = splitSeriesId(seriesId);
    panel.offsetMs = drawSeries(panel.chart, { ...loaded, name, rates, dragMode: dragModeSelect.value });
    if (isNew) panel.chart.on("plotly_relayout", (changes) => followAxis(panel, changes));
  });
}

/** Applies a zoom or pan of one chart to the view, and so to every chart. */
function followAxis(panel, changes) {
  if (!Object.keys(changes).some((key) => key.startsWith("xaxis.range"))) return;
  // Plotly omits the time of day at midnight.
  const parseAxisTime = (text) => Date.parse(`${text.slice(0, 10)}T${text.slice(11, 23) || "00:00"}Z`) - panel.offsetMs;
  changeView({ period: panel.chart.layout.xaxis.range.map(parseAxisTime).sort((first, second) => first - second) });
}

function showAlarms({ count, alarms }) {
  const section = getElement("alarms");
  section.hidden = !count;
  section.querySelector(".note").textContent = count > alarms.length ? `The last ${alarms.length} of ${count}.` : "";
  const items = alarms.toReversed().map((alarm) => {
    const item = createElement("li", "");
    const link = Object.assign(createElement("a", alarm.raised), { href: `alarms/${encodeURIComponent(alarm.id)}` });
    item.append(link, alarm.isWithdrawn ? " (withdrawn): " : ": ", alarm.text);
    for (const { time, name, note } of alarm.acknowledgements) {
      item.append(createElement("p", `Acknowledged by ${name}, ${time}${note ? `: ${note}` : ""}`, "note"));
    }
    return item;
  });
  section.querySelector("ul").replaceChildren(...items);
}

function addSeries(seriesId) {
  searchInput.value = "";
  matchList.hidden = true;
  if (view.series.length < settings.maxSeriesCount) changeView({ series: [...view.series, seriesId] });
  else showMessage(`At most ${settings.maxSeriesCount} series can be shown. Remove one first.`);
}

function showMatches() {
  const words = searchInput.value.toLowerCase().split(/\s+/);
  const isExactMatch = (seriesId) => words.includes(splitSeriesId(seriesId).name.toLowerCase());
  const matches = (catalogue?.series ?? [])
    .filter((id) => !view.series.includes(id))
    .filter((id) => words.every((word) => splitSeriesId(id).title.toLowerCase().includes(word)))
    .sort((first, second) => isExactMatch(second) - isExactMatch(first));
  const buttons = matches.slice(0, MAX_MATCH_COUNT).map((seriesId) => {
    const button = createElement("button", splitSeriesId(seriesId).title);
    button.addEventListener("click", () => addSeries(seriesId));
    return button;
  });
  matchList.replaceChildren(...buttons);
  if (!matches.length) matchList.append(createElement("p", catalogue ? "No series matches." : "Loading…", "note"));
  if (matches.length > buttons.length) {
    matchList.append(createElement("p", `${matches.length - buttons.length} more: type to narrow the list.`, "note"));
  }
  matchList.hidden = false;
}

async function loadCatalogue() {
  try {
    catalogue = await fetchJson("catalogue");
  } catch (error) {
    showMessage(`The series could not be listed: ${error.message}`);
    return false;
  }
  if (!matchList.hidden) showMatches();
  return true;
}

for (const eventName of ["input", "focus", "click"]) searchInput.addEventListener(eventName, showMatches);
searchInput.addEventListener("keydown", ({ key }) => {
  if (key === "Enter" && !matchList.hidden) matchList.querySelector("button")?.click();
});
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") matchList.hidden = true;
});
addEventListener("pointerdown", ({ target }) => {
  if (!target.closest(".series-search")) matchList.hidden = true;
});

periodInputs.forEach((input, index) => {
  input.addEventListener("change", () => {
    const timeMs = parseLocalTime(input.value);
    const [earliestMs, latestMs] = settings.supportedPeriod;
    // A year passes through 0002, 0020 and 0202 while it is typed.
    if (!(timeMs >= earliestMs && timeMs <= latestMs)) return;
    const period = view.period.with(index, timeMs);
    // A time beyond the other end moves the whole period.
    const shiftMs = timeMs - view.period[index];
    changeView({ period: period[0] < period[1] ? period : view.period.map((endMs) => endMs + shiftMs) });
  });
});

for (const button of document.querySelectorAll("[data-shift], [data-scale]")) {
  button.addEventListener("click", () => {
    const [startMs, endMs] = view.period;
    const centreMs = (startMs + endMs) / 2 + (button.dataset.shift ?? 0) * (endMs - startMs);
    const halfDurationMs = ((button.dataset.scale ?? 1) * (endMs - startMs)) / 2;
    changeView({ period: [centreMs - halfDurationMs, centreMs + halfDurationMs] });
  });
}

// The catalogue is loaded again, because the record grows while the page is open.
getElement("whole-record").addEventListener("click", async () => {
  if (await loadCatalogue()) changeView({ period: catalogue.period });
});

dragModeSelect.value = PLOTLY_TEMPLATE.layout.dragmode || "";
dragModeSelect.addEventListener("change", drawPanels);
let drawnWidth = getElement("panels").clientWidth;
new ResizeObserver(() => {
  if (drawnWidth === getElement("panels").clientWidth) return;
  drawnWidth = getElement("panels").clientWidth;
  requestAnimationFrame(drawPanels);
}).observe(getElement("panels"));
for (const type of ["beforeprint", "resize"]) addEventListener(type, drawPanels);
addEventListener("popstate", ({ state }) => {
  view = state ?? view;
  loadView();
});

const catalogueRequest = loadCatalogue();
if (!view.series.length && (await catalogueRequest)) view.series = catalogue.series.slice(0, 1);
changeView({}, "replaceState");
