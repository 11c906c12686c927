// Draws the figures that the report's Python modules describe. See PlotlyFigure in plotly_traces.py.
"use strict";

const MISSING_CODE = 65535;
const MARKER_COLOUR = "#a8261b";
// The gap between the panels of a wide time axis has room for half a date on each side.
const MIN_WIDE_AXIS_PIXELS = 500;
const WIDE_PANEL_GAP_PIXELS = 70;
const NARROW_PANEL_GAP_PIXELS = 12;
// A panel gets one tick below the first width or on a narrow axis, and that tick is rotated below the second.
const MIN_MULTIPLE_TICK_PIXELS = 170;
const MIN_LEVEL_TICK_PIXELS = 75;
// The toolbar is a column in the right margin, where it covers neither the legend nor the data.
const TOOLBAR_MARGIN_PIXELS = 32;
const RESIZE_DELAY_MS = 100;

const AXIS_STYLE = {
  gridcolor: "#e8edf1",
  zerolinecolor: "#c5cdd5",
  ticks: "outside",
  ticklen: 3,
  tickcolor: "#c5cdd5",
  automargin: true,
  title: { standoff: 6, font: { size: 11 } },
};

const PLOTLY_TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#3c4854" },
    margin: { l: 62, r: TOOLBAR_MARGIN_PIXELS, t: 26, b: 40 },
    modebar: { orientation: "v" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: "white", bordercolor: "#aab4be", font: { color: "#1c2833" }, namelength: -1 },
    xaxis: AXIS_STYLE,
    yaxis: { ...AXIS_STYLE, exponentformat: "e", hoverformat: ".4~g" },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  },
  data: { heatmap: [{ colorbar: { thickness: 10, outlinewidth: 0, xpad: 4, exponentformat: "e" } }] },
};

const PLOTLY_CONFIG = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

const TICK_FORMATS = [
  { maxStepMs: 999, format: "%H:%M:%S.%L" },
  { maxStepMs: 59e3, format: "%H:%M:%S" },
  { maxStepMs: 86e6, format: "%H:%M" },
];

/** A JSON.parse reviver that decodes the arrays of quantise_array in plotly_traces.py. Missing values become null. */
function decodeQuantisedArray(_key, value) {
  if (value?.codes === undefined) return value;
  const { minimum, step, columnCount } = value;
  const bytes = Uint8Array.from(atob(value.codes), (character) => character.charCodeAt(0));
  const codes = new Uint16Array(bytes.buffer);
  const values = Array.from(codes, (code) => (code === MISSING_CODE ? null : minimum + code * step));
  if (!columnCount) return values;
  const rowCount = values.length / columnCount;
  return Array.from({ length: rowCount }, (_, row) => values.slice(row * columnCount, (row + 1) * columnCount));
}

/** Converts a band to one closed polygon for each run of values, because Plotly would fill across gaps. */
function convertBandToPolygons({ x, lower, upper, ...style }) {
  const trace = { ...style, x: [], y: [], customdata: [], mode: "lines", fill: "toself", hoveron: "points" };
  const addVertex = (index, edge) => {
    trace.x.push(x[index] ?? null);
    trace.y.push(edge[index] ?? null);
    trace.customdata.push([lower[index] ?? null, upper[index] ?? null]);
  };
  let runIndices = [];
  for (let index = 0; index <= x.length; index++) {
    if (index < x.length && upper[index] !== null) {
      runIndices.push(index);
    } else if (runIndices.length) {
      for (const runIndex of runIndices) addVertex(runIndex, upper);
      for (const runIndex of runIndices.reverse()) addVertex(runIndex, lower);
      addVertex(null, upper);
      runIndices = [];
    }
  }
  return trace;
}

/** Gives a trace a tooltip with the figure's unit, and with both ends if it is a band. One that it has is kept. */
function addTooltip(trace, { unit, layout }) {
  if (unit === undefined || trace.hovertemplate || trace.hoverinfo) return trace;
  const value = trace.upper ? "%{customdata[0]:.4~g} to %{customdata[1]:.4~g}" : "%{y:.4~g}";
  // A unified tooltip has the x value as its title.
  const prefix = layout.hovermode === "x unified" ? "" : "%{x}<br>";
  return { ...trace, hovertemplate: `${prefix}%{fullData.name}: ${value} ${unit}<extra></extra>` };
}

/** Formats a position on an interval, in bins, as text. Plotly would convert a number to the browser's time zone. */
function formatBinTime(interval, binWidthMs, position) {
  return new Date(interval.startMs + position * binWidthMs).toISOString().slice(0, 23);
}

/** Returns the part of a heat map, band or line that lies in one interval, with its times as `x`. */
function sliceTrace(trace, firstBin, interval, binWidthMs) {
  const sliceValues = (values) => values.slice(firstBin, firstBin + interval.binCount);
  const edges = Array.from({ length: interval.binCount + 1 }, (_, bin) => formatBinTime(interval, binWidthMs, bin));
  if (trace.z) return { ...trace, x: edges, z: trace.z.map(sliceValues) };
  if (trace.upper) {
    // A band is a step function, so each bin's value is drawn at both of its edges.
    const duplicateValues = (values) => values.flatMap((value) => [value, value]);
    return {
      ...trace,
      x: duplicateValues(edges).slice(1, -1),
      lower: duplicateValues(sliceValues(trace.lower)),
      upper: duplicateValues(sliceValues(trace.upper)),
    };
  }
  const values = sliceValues(trace.y);
  const isMissing = (bin) => (values[bin] ?? null) === null;
  const points = [];
  values.forEach((y, bin) => {
    if (y === null) {
      points.push({ x: edges[bin], y });
      return;
    }
    // An isolated value would draw no line, so each run of values is extended to the edges of its outer bins.
    if (isMissing(bin - 1)) points.push({ x: edges[bin], y });
    points.push({ x: formatBinTime(interval, binWidthMs, bin + 0.5), y });
    if (isMissing(bin + 1)) points.push({ x: edges[bin + 1], y });
  });
  return { ...trace, x: points.map((point) => point.x), y: points.map((point) => point.y) };
}

/** Creates the x axis of one interval. Its date is in the title, or on the ticks if it spans several days. */
function createTimeAxis(interval, { binWidthMs, timezone, intervals }, domain, widthPixels, isWideAxis) {
  const range = [0, interval.binCount].map((bin) => formatBinTime(interval, binWidthMs, bin));
  const [startDate, endDate] = range.map((time) => time.slice(0, 10));
  const isSingleDay = startDate === endDate;
  // A narrow axis has room for only one full date.
  const [dateFormat, dayFormat] = isWideAxis ? ["%Y-%m-%d", "%Y-%m-%d"] : ["%-d %b", "%-d %b\n%Y"];
  const tickformatstops = TICK_FORMATS.map(({ maxStepMs, format }) => ({
    dtickrange: [null, maxStepMs],
    value: isSingleDay ? format : `${format}\n${dateFormat}`,
  }));
  tickformatstops.push({ dtickrange: [null, null], value: dayFormat });
  const axis = {
    type: "date",
    range,
    domain,
    anchor: "y",
    tickangle: 0,
    tickformatstops,
    nticks: Math.max(2, Math.floor(widthPixels / (isWideAxis ? (isSingleDay ? 70 : 100) : 55))),
    hoverformat: "%Y-%m-%d %H:%M:%S",
    showline: true,
    linecolor: "#aab4be",
    title: { text: isSingleDay ? `${startDate}, ${timezone}` : timezone },
  };
  if (intervals.length === 1 || (isWideAxis && widthPixels >= MIN_MULTIPLE_TICK_PIXELS)) return axis;
  return {
    ...axis,
    tickvals: [formatBinTime(interval, binWidthMs, interval.binCount / 2)],
    tickformatstops: [{ dtickrange: [null, null], value: "%Y-%m-%d<br>%H:%M" }],
    tickangle: widthPixels < MIN_LEVEL_TICK_PIXELS ? -90 : 0,
    title: { text: interval === intervals[0] ? timezone : "" },
  };
}

/** Creates a labelled vertical line for each marker that lies in one interval. */
function createMarkerShapes({ markers, binWidthMs }, interval, axisName) {
  return markers.flatMap(({ timeMs, label }) => {
    const position = (timeMs - interval.startMs) / binWidthMs;
    if (position < 0 || position > interval.binCount) return [];
    const x = formatBinTime(interval, binWidthMs, position);
    // The label is on the side with more room.
    const xanchor = position > interval.binCount / 2 ? "right" : "left";
    return {
      type: "line",
      xref: axisName,
      yref: "paper",
      x0: x,
      x1: x,
      y0: 0,
      y1: 1,
      line: { color: MARKER_COLOUR, width: 1.5, dash: "dash" },
      label: { text: label, textposition: "end", textangle: 0, xanchor, yanchor: "top", font: { color: MARKER_COLOUR } },
    };
  });
}

/** Splits a figure into one panel for each interval of its timeline. The panels share the y axis. */
function createTimelinePanels({ data, layout, timeline }, widthPixels) {
  const { intervals, binWidthMs } = timeline;
  const totalBinCount = intervals.reduce((sum, interval) => sum + interval.binCount, 0);
  const isWideAxis = widthPixels >= MIN_WIDE_AXIS_PIXELS;
  const gapFraction = (isWideAxis ? WIDE_PANEL_GAP_PIXELS : NARROW_PANEL_GAP_PIXELS) / widthPixels;
  const availableFraction = 1 - gapFraction * (intervals.length - 1);
  const traces = [];
  const axes = {};
  const shapes = [...(layout.shapes ?? [])];
  let firstBin = 0;
  let left = 0;
  intervals.forEach((interval, panelIndex) => {
    const isFirstPanel = panelIndex === 0;
    const axisSuffix = isFirstPanel ? "" : panelIndex + 1;
    // The width is the mean of a proportional and an equal division, so that a short interval stays legible.
    const widthFraction = (availableFraction * (interval.binCount / totalBinCount + 1 / intervals.length)) / 2;
    const domain = [left, Math.min(left + widthFraction, 1)];
    axes[`xaxis${axisSuffix}`] = createTimeAxis(interval, timeline, domain, widthFraction * widthPixels, isWideAxis);
    data.forEach((trace, traceIndex) => {
      const panelTrace = sliceTrace(trace, firstBin, interval, binWidthMs);
      panelTrace.xaxis = `x${axisSuffix}`;
      panelTrace.legendgroup = `${traceIndex}`;
      if (!isFirstPanel) panelTrace.showlegend = false;
      traces.push(panelTrace);
    });
    shapes.push(...createMarkerShapes(timeline, interval, `x${axisSuffix}`));
    firstBin += interval.binCount;
    left += widthFraction + gapFraction;
  });
  return { data: traces, layout: { ...layout, ...axes, shapes } };
}

/** Chooses the height and margins that apply where the figure's layout sets none. */
function chooseDimensions(figure, width) {
  if (figure.aspect) {
    const height = Math.min(Math.max((width - 110) * figure.aspect + 50, 130), 400);
    return { height, margin: { l: 10, r: TOOLBAR_MARGIN_PIXELS, t: 8, b: 10 } };
  }
  // Fixed margins align the time axes of the charts on a wide page.
  return { height: 250, margin: figure.timeline && width > 600 ? { l: 104 } : {} };
}

/** Draws a chart, unless it is hidden or is already drawn at its current width. */
function drawChart(element) {
  const width = element.clientWidth;
  if (!width || width === element.drawnWidth) return;
  element.drawnWidth = width;
  const figure = JSON.parse(element.nextElementSibling.textContent, decodeQuantisedArray);
  const { data, layout } = figure.timeline ? createTimelinePanels(figure, width - 100) : figure;
  const traces = data
    .map((trace) => addTooltip(trace, figure))
    .map((trace) => (trace.upper ? convertBandToPolygons(trace) : trace));
  const defaults = { template: PLOTLY_TEMPLATE, width, ...chooseDimensions(figure, width) };
  Plotly.newPlot(element, traces, { ...defaults, ...layout }, PLOTLY_CONFIG);
}

function drawAllCharts() {
  document.querySelectorAll(".chart").forEach(drawChart);
}

function setPrintLayout(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  drawAllCharts();
}

function showSelectedGroup(select) {
  const groups = select.closest(".chart-selector").querySelectorAll(".chart-group");
  groups.forEach((group, index) => {
    group.hidden = index !== select.selectedIndex;
  });
  drawAllCharts();
}

for (const select of document.querySelectorAll(".chart-selector select")) {
  select.addEventListener("change", () => showSelectedGroup(select));
}
let resizeTimer;
addEventListener("resize", () => {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(drawAllCharts, RESIZE_DELAY_MS);
});
addEventListener("beforeprint", () => setPrintLayout(true));
addEventListener("afterprint", () => {
  setPrintLayout(false);
  // Firefox still applies the print styles during this event, so the charts are fitted again after it.
  setTimeout(() => dispatchEvent(new Event("resize")), RESIZE_DELAY_MS);
});
drawAllCharts();
