// The field page: it fetches frames in chunks, plays them, and keeps the address and the downloads up to date.
"use strict";

const MAX_CACHED_CHUNKS = 8;
const MAX_LIST_ROWS = 200;
const MAX_PROFILE_POINTS = 2000;
const FRAME_DELAY_RANGE_MS = [40, 250];
const CAMERA_KEYS = ["azimuth", "elevation", "zoom", "panX", "panY"];

const getElement = (id) => document.getElementById(id);
const view = JSON.parse(getElement("field-view").textContent);
const eventTime = view.times[view.frameIndex];
const chunks = new Map();
const state = { frameIndex: view.frameIndex, pointIndex: view.pointIndex, playback: null };
// The colour scales only grow, so that colours keep their meaning while an event plays.
const limits = { mean: 0, std: 0, isSigned: false };
let geometry, map, frame;

function createUrl(suffix, parameters) {
  const query = new URLSearchParams({ quantity: view.quantity, stride: view.stride, ...parameters });
  return `${location.pathname}${suffix}?${query}`;
}

async function fetchJson(suffix, parameters) {
  const response = await fetch(createUrl(suffix, parameters));
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  // A reviver would be called for each of a large mesh's indices.
  const decodeItem = (item) => (item?.codes === undefined ? decodeEntries(item) : decodeQuantisedArray("", item));
  const decodeEntries = (item) => {
    if (typeof item !== "object" || item === null || typeof item[0] === "number") return item;
    for (const key of Object.keys(item)) item[key] = decodeItem(item[key]);
    return item;
  };
  return decodeEntries(JSON.parse(text));
}

function showError(error) {
  stopPlayback();
  Object.assign(getElement("field-error"), { textContent: error.message, hidden: false });
}

async function fetchChunk(firstIndex) {
  const count = Math.min(view.chunkFrameCount, view.times.length - firstIndex);
  const frames = await fetchJson("/frames", { time: view.times[firstIndex], count });
  frames.forEach((item, offset) => {
    for (const name of ["mean", "std"]) {
      item[name] = Float32Array.from(item[name], (value) => value ?? NaN);
      // The prior of a frame with no reading would hide the scale of all others.
      if (!view.gaugeCounts[firstIndex + offset]) continue;
      for (const value of item[name]) {
        if (Math.abs(value) > limits[name]) limits[name] = Math.abs(value);
        if (value < 0) limits.isSigned = true;
      }
    }
  });
  return frames;
}

async function loadFrame(frameIndex) {
  const firstIndex = frameIndex - (frameIndex % view.chunkFrameCount);
  if (!chunks.has(firstIndex)) {
    if (chunks.size >= MAX_CACHED_CHUNKS) chunks.delete(chunks.keys().next().value);
    const chunk = fetchChunk(firstIndex);
    chunks.set(firstIndex, chunk);
    chunk.catch(() => chunks.delete(firstIndex));
  }
  return (await chunks.get(firstIndex))[frameIndex - firstIndex];
}

const formatNumber = (value, digitCount = 3) => `${Number(value.toPrecision(digitCount))}`.replace("-", "−");
const getUnits = (index) => geometry.pointUnits?.[index] ?? view.units;
const escapePlotlyText = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
// A check gauge and its hot spot have the same name.
const listMarkerNames = (index) => [
  ...new Set(geometry.markers.filter((item) => item.pointIndex === index).map(({ name }) => name)),
];

function formatEstimate(index) {
  if (Number.isNaN(frame.mean[index])) return "not defined";
  return `${formatNumber(frame.mean[index])} ± ${formatNumber(frame.std[index], 2)} ${getUnits(index)}`;
}

/** Returns the indices of up to `count` defined points with the largest magnitudes, in the model's order. */
function listLargestPoints(count) {
  const indices = [...frame.mean.keys()].filter((index) => !Number.isNaN(frame.mean[index]));
  indices.sort((a, b) => Math.abs(frame.mean[b]) - Math.abs(frame.mean[a]));
  return indices.slice(0, count).sort((a, b) => a - b);
}

function drawMap() {
  const statistic = getElement("statistic").value;
  const isSigned = statistic === "mean" && limits.isSigned;
  const stops = view.colourScales[isSigned ? "signed" : "unsigned"];
  const context = new OffscreenCanvas(256, 1).getContext("2d");
  const gradient = context.createLinearGradient(0, 0, 256, 0);
  for (const stop of stops) gradient.addColorStop(...stop);
  context.fillStyle = gradient;
  context.fillRect(0, 0, 256, 1);
  const [minimum, maximum] = [isSigned ? -limits[statistic] : 0, limits[statistic]];
  map.draw([frame[statistic], context.getImageData(0, 0, 256, 1).data, minimum, maximum], state.pointIndex);
  const cssStops = stops.map(([fraction, colour]) => `${colour} ${100 * fraction}%`);
  getElement("scale").style.background = `linear-gradient(to right, ${cssStops})`;
  getElement("scale-minimum").textContent = formatNumber(minimum);
  getElement("scale-maximum").textContent = `${formatNumber(maximum)} ${view.units}`;
}

function drawProfile() {
  const computeSpan = (values) => values.reduce((span, value) => Math.max(span, Math.abs(value - values[0])), 0);
  const spans = geometry.coordinates.map(computeSpan);
  const axis = spans.indexOf(Math.max(...spans));
  const createTrace = (indices, name, marker) => ({
    x: indices.map((index) => geometry.coordinates[axis][index]),
    y: indices.map((index) => frame.mean[index]),
    customdata: indices,
    text: indices.map((index) => escapePlotlyText([...listMarkerNames(index), formatEstimate(index)].join(", "))),
    hoverinfo: "text",
    mode: "markers",
    name,
    marker,
  });
  const listMarked = (isHotspot) =>
    geometry.markers.filter(({ kind }) => (kind === "hotspot") === isHotspot).map(({ pointIndex }) => pointIndex);
  // A longer profile is thinned evenly, and keeps its largest values.
  const stride = Math.ceil(frame.mean.length / MAX_PROFILE_POINTS);
  const thinned = [...frame.mean.keys()].filter((index) => index % stride === 0);
  const indices = [...new Set([...thinned, ...listLargestPoints(MAX_LIST_ROWS)])];
  const errorBars = { array: indices.map((index) => frame.std[index]), thickness: 1, width: 0 };
  const traces = [
    { ...createTrace(indices, "Estimate ± standard deviation", { color: "#0072b2" }), error_y: errorBars },
    createTrace(listMarked(false), "Gauge", { color: "#1c2833", symbol: "triangle-up", size: 9 }),
    createTrace(listMarked(true), "Hot spot", { color: "#d55e00", symbol: "circle-open", size: 13 }),
    createTrace([state.pointIndex], "Selected", { color: "#1c2833", symbol: "cross-thin-open", size: 18 }),
  ];
  const limit = 1.05 * (limits.mean + limits.std);
  const xTitle = `${"xyz"[axis]} (${geometry.lengthUnit || "model units"})`;
  const yaxis = { title: { text: escapePlotlyText(view.units) }, range: [limits.isSigned ? -limit : 0, limit] };
  drawPlot("profile", traces, { xaxis: { title: { text: escapePlotlyText(xTitle) } }, yaxis }, (point) =>
    selectPoint(point.customdata),
  );
}

function drawList() {
  const rows = listLargestPoints(MAX_LIST_ROWS).map((index) => {
    const row = document.createElement("tr");
    const button = Object.assign(document.createElement("button"), { textContent: geometry.labels[index] });
    button.setAttribute("aria-pressed", index === state.pointIndex);
    button.addEventListener("click", () => selectPoint(index));
    for (const content of [button, formatEstimate(index), listMarkerNames(index).join(", ")]) {
      row.insertCell().append(content);
    }
    return row;
  });
  getElement("list").querySelector("tbody").replaceChildren(...rows);
}

function drawPlot(id, traces, layout, onClick) {
  const element = getElement(id);
  const isNew = !element.data;
  const defaults = { template: PLOTLY_TEMPLATE, width: element.clientWidth, height: 280, uirevision: id };
  Plotly.react(element, traces, { ...defaults, ...layout }, { ...PLOTLY_CONFIG, displayModeBar: false });
  if (!isNew) return;
  element.on("plotly_click", ({ points }) => onClick(points[0]));
  for (const type of ["beforeprint", "resize"]) {
    addEventListener(type, () => element.clientWidth && Plotly.relayout(element, { width: element.clientWidth }));
  }
}

function createCursorShapes() {
  const x = view.seconds[state.frameIndex];
  return [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: MARKER_COLOUR, width: 1.5 } }];
}

async function drawSeries() {
  const { pointIndex } = state;
  const point = geometry.labels[pointIndex];
  const { seconds, mean, lower, upper } = await fetchJson("/series", { time: eventTime, point });
  if (pointIndex !== state.pointIndex) return;
  const units = escapePlotlyText(getUnits(pointIndex));
  const band = { x: seconds, lower, upper, name: view.interval, fillcolor: "#a9d0ea", line: { width: 0 } };
  const line = {
    x: seconds,
    y: mean,
    customdata: lower.map((value, index) => [value, upper[index]]),
    hovertemplate: `%{y:.3~g} ${units} (%{customdata[0]:.3~g} to %{customdata[1]:.3~g})<extra></extra>`,
    name: "Estimate",
    mode: "lines",
    line: { color: "#0072b2", width: 1.5 },
  };
  const axes = { xaxis: { title: { text: `Seconds from ${eventTime}` } }, yaxis: { title: { text: units } } };
  const traces = [{ ...convertBandToPolygons(band), hoverinfo: "skip" }, line];
  drawPlot("series", traces, { ...axes, hovermode: "x", shapes: createCursorShapes() }, (clicked) => {
    stopPlayback();
    showFrame(Math.min(clicked.pointIndex, view.times.length - 1)).catch(showError);
  });
}

function drawFrame() {
  ({ map: drawMap, profile: drawProfile, list: drawList })[geometry.kind]();
  const { frameIndex, pointIndex } = state;
  const gaugeCount = view.gaugeCounts[frameIndex];
  const source = gaugeCount ? `From ${gaugeCount} gauges.` : "No gauge has a reading, so this is the prior.";
  getElement("frame-caption").textContent = `${view.times[frameIndex].replace("T", " ")}. ${source}`;
  const position = geometry.coordinates?.map((values) => Number(values[pointIndex].toFixed(2))).join(", ");
  const label = `Point ${geometry.labels[pointIndex]}${position ? ` at (${position})` : ""}`;
  getElement("point-title").textContent = `${label}: ${formatEstimate(pointIndex)}`;
  if (getElement("series").data) Plotly.relayout("series", { shapes: createCursorShapes() });
  // Browsers limit how often the address may change.
  if (!state.playback) updateAddress();
}

function updateAddress() {
  const time = view.times[state.frameIndex];
  const point = geometry.labels[state.pointIndex];
  const parameters = { point };
  if (map) {
    parameters.statistic = getElement("statistic").value;
    parameters.camera = CAMERA_KEYS.map((key) => Number(map.camera[key].toFixed(3))).join("_");
  }
  history.replaceState(null, "", createUrl("", { time, ...parameters }));
  getElement("field-form").elements.time.value = time;
  getElement("earlier").href = createUrl("", { time: view.times[0], ...parameters });
  getElement("later").href = createUrl("", { time: view.times.at(-1), ...parameters });
  getElement("frame-csv").href = createUrl("/frame.csv", { time });
  getElement("series-csv").href = createUrl("/series.csv", { time: eventTime, point });
}

async function showFrame(frameIndex) {
  getElement("frame").value = frameIndex;
  const loadedFrame = await loadFrame(frameIndex);
  if (getElement("frame").valueAsNumber !== frameIndex) return;
  frame = loadedFrame;
  state.frameIndex = frameIndex;
  drawFrame();
}

function selectPoint(pointIndex) {
  if (Number.isNaN(frame.mean[pointIndex])) return;
  state.pointIndex = pointIndex;
  drawFrame();
  drawSeries().catch(showError);
}

function stopPlayback() {
  state.playback = null;
  getElement("play").textContent = "Play";
  if (frame) updateAddress();
}

/** Plays the frames after the current one, or all of them from the last, in real time as far as the delays allow. */
async function playFrames() {
  const playback = (state.playback = Symbol());
  getElement("play").textContent = "Pause";
  const [minimumMs, maximumMs] = FRAME_DELAY_RANGE_MS;
  for (let index = (state.frameIndex + 1) % view.times.length; index < view.times.length; index++) {
    const stepMs = 1000 * (view.seconds[index] - view.seconds[index - 1]) || 0;
    const delay = new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(stepMs, minimumMs), maximumMs)));
    await Promise.all([showFrame(index), delay]);
    if (state.playback !== playback) return;
  }
  stopPlayback();
}

function setUpMap() {
  const describePoint = (index) => `Point ${geometry.labels[index]}: ${formatEstimate(index)}`;
  map = new FieldMap(getElement("map-canvas"), geometry, { onPick: selectPoint, onMove: updateAddress, describePoint });
  const parameters = new URLSearchParams(location.search);
  const camera = parameters.get("camera")?.split("_").map(Number) ?? [];
  if (camera.length === CAMERA_KEYS.length && camera.every(Number.isFinite) && camera[2] > 0 && camera[2] <= MAX_ZOOM) {
    CAMERA_KEYS.forEach((key, index) => (map.camera[key] = camera[index]));
  }
  getElement("statistic").value = parameters.get("statistic") === "std" ? "std" : "mean";
  const widening = map.widening > 1 ? `The width is drawn ${map.widening} times as large. ` : "";
  const controls = map.isPlanar ? "Drag to move." : "Drag to turn, and with Shift to move.";
  getElement("map-help").textContent = widening + controls;
  getElement("statistic").addEventListener("change", drawFrame);
  getElement("zoom-in").addEventListener("click", () => map.zoomBy(1.6));
  getElement("zoom-out").addEventListener("click", () => map.zoomBy(1 / 1.6));
  getElement("reset-view").addEventListener("click", () => {
    map.setCamera(map.initialCamera);
    updateAddress();
  });
  addEventListener("resize", () => map.setCamera({}));
}

async function setUpPage() {
  const form = getElement("field-form");
  for (const select of form.querySelectorAll("select")) select.addEventListener("change", () => form.submit());
  [geometry, frame] = await Promise.all([fetchJson("/geometry", { time: eventTime }), loadFrame(view.frameIndex)]);
  getElement(geometry.kind).hidden = false;
  if (geometry.kind === "map") setUpMap();
  drawFrame();
  getElement("play").addEventListener("click", () => (state.playback ? stopPlayback() : playFrames().catch(showError)));
  // If the frames come in several chunks, dragging the slider would request every chunk on its way.
  const sliderEvent = view.chunkFrameCount * MAX_CACHED_CHUNKS < view.times.length ? "change" : "input";
  getElement("frame").addEventListener(sliderEvent, (event) => {
    if (state.playback) stopPlayback();
    showFrame(event.target.valueAsNumber).catch(showError);
  });
  getElement("play").disabled = getElement("frame").disabled = false;
  await drawSeries();
}

setUpPage().catch(showError);
