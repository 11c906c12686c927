// Draws one series of the explorer. PLOTLY_TEMPLATE and PLOTLY_CONFIG are the report's, from charts.js.

import { formatIsoTime, formatLocalTime, formatOffset, getOffset, settings } from "./explorer_settings.js";

const { BLUE, PALE_BLUE, SKY_BLUE, ORANGE, VERMILION, PURPLE, GREY, NEAR_BLACK } = settings.colours;
const ALARM_COLOUR = "#a8261b";
const MAX_MARKED_SAMPLE_COUNT = 120;
const MAX_TOOLTIP_LENGTH = 400;
const FLAG_COLOURS = { gap: GREY, range: PURPLE, flat: NEAR_BLACK, clipped: ORANGE, spike: VERMILION, step: SKY_BLUE };
const INTERVAL_LABEL = `${Number((100 * settings.interval).toPrecision(4))}% interval`;

// The variables in the order in which they are drawn. `lower` and `upper` are drawn as one band, below these.
const VARIABLE_STYLES = {
  expected: { label: "expected", colour: ORANGE },
  peak: { label: "peak", colour: ORANGE },
  reading: { label: "reading", colour: BLUE },
  response: { label: "response", colour: BLUE },
  baseline: { label: "baseline", colour: BLUE },
  mean: { label: "mean", colour: BLUE },
  observed: { label: "observed", colour: BLUE },
  frequency: { label: "frequency", colour: BLUE },
  damping_ratio: { label: "damping ratio", colour: BLUE },
  rms: { label: "RMS", colour: BLUE },
  sustained: { label: "sustained part", colour: ORANGE },
  flagged_response: { label: "flagged", colour: VERMILION },
};

/** Escapes the tags, entities, %{fields} and $formulas$ that Plotly would otherwise interpret. */
function escapeText(text) {
  return text.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Breaks the start of a text into lines that fit a phone, because Plotly does not wrap a tooltip. */
function wrapText(text) {
  return text.slice(0, MAX_TOOLTIP_LENGTH).match(/.{1,44}(?=\s|$)|.{44}/g) ?? [];
}

function formatRange(low, high, units) {
  const [lowText, highText] = [low, high].map((value) => Number(value.toPrecision(7)));
  return `${lowText === highText ? lowText : `${lowText} to ${highText}`} ${units === "1" ? "" : escapeText(units)}`;
}

/** Returns the lower and upper edge of each band of a rate's rows, with its style. */
function listBands({ variables }) {
  const createBand = (low, high, style) => ({
    ...style,
    units: low.units,
    lower: low.minimum,
    upper: high.maximum ?? high.minimum,
  });
  const bands = Object.entries(VARIABLE_STYLES)
    .filter(([name]) => variables[name])
    .map(([name, style]) => createBand(variables[name], variables[name], style));
  if (!variables.lower || !variables.upper) return bands;
  return [createBand(variables.lower, variables.upper, { label: INTERVAL_LABEL, colour: PALE_BLUE }), ...bands];
}

/** Splits the rows of a band into runs of row indices that no gap and no missing value interrupts. */
function listRuns({ lower, upper }, gapIndices) {
  const gaps = new Set(gapIndices);
  const runs = [];
  lower.forEach((value, index) => {
    if (value === null || upper[index] === null) return;
    if (runs.at(-1)?.at(-1) === index - 1 && !gaps.has(index)) runs.at(-1).push(index);
    else runs.push([index]);
  });
  return runs;
}

/** Creates a closed polygon or a line for each run of a band, and markers for the rows that would be invisible. */
function createBandTraces(band, rows, x) {
  const { label, colour, lower, upper } = band;
  const isLine = lower.every((value, index) => value === upper[index]);
  const common = { name: label, legendgroup: label, hoverinfo: "skip" };
  const outline = { ...common, x: [], y: [], mode: "lines", line: { color: colour, width: isLine ? 1.3 : 0.8 } };
  const marker = { color: colour, size: 5 };
  const markers = { ...common, x: [], y: [], mode: "markers", marker, cliponaxis: false, showlegend: false };
  const addPoints = (trace, indices, values) => {
    trace.x.push(...indices.map((index) => x[index]));
    trace.y.push(...indices.map((index) => values[index]));
  };
  for (const run of listRuns(band, rows.gapIndices)) {
    addPoints(outline, run, upper);
    if (!isLine) addPoints(outline, run.toReversed(), lower);
    outline.x.push(null);
    outline.y.push(null);
    if (run.length === 1 || (isLine && x.length <= MAX_MARKED_SAMPLE_COUNT)) {
      addPoints(markers, run, upper);
      if (!isLine) addPoints(markers, run, lower);
    }
  }
  return [isLine ? outline : { ...outline, fill: "toself", fillcolor: colour }, markers];
}

function listFlags({ variables }) {
  return Object.keys(FLAG_COLOURS)
    .filter((name) => variables[`flag_${name}`])
    .map((name) => ({ name, isSet: variables[`flag_${name}`].minimum }));
}

/** Creates a row of marks for one flag, along the bottom of the chart. */
function createFlagTrace({ name, isSet }, x) {
  const flaggedX = x.filter((_, index) => isSet[index]);
  const height = 0.015 + 0.02 * Object.keys(FLAG_COLOURS).indexOf(name);
  const marker = { symbol: "square", size: 5, color: FLAG_COLOURS[name] };
  const y = flaggedX.map(() => height);
  return { x: flaggedX, y, yaxis: "y2", name: `flag: ${name}`, mode: "markers", marker, hoverinfo: "skip" };
}

/** Creates an invisible trace that gives the time, the values with their units, and the flags of each row. */
function createTooltipTrace(rows, bands, flags, x) {
  const text = rows.timesMs.map((timeMs, index) => {
    const lines = [formatLocalTime(timeMs)];
    if (rows.binWidthMs) lines.push(`to ${formatLocalTime(timeMs + rows.binWidthMs)}`);
    for (const { label, lower, upper, units } of bands) {
      if (lower[index] === null || upper[index] === null) continue;
      lines.push(`${label}: ${formatRange(lower[index], upper[index], units)}`);
    }
    const flagNames = flags.filter((flag) => flag.isSet[index]).map((flag) => flag.name);
    if (flagNames.length) lines.push(`flags: ${flagNames.join(", ")}`);
    return lines.join("<br>");
  });
  const y = x.map(() => 0.5);
  return { x, y, text, yaxis: "y2", mode: "lines", line: { width: 0 }, hoverinfo: "text", showlegend: false };
}

function createRowTraces(rows, [startMs, endMs], formatX) {
  // The centre of the first or last bin may lie outside the period, where its extremes would not be drawn.
  const getCentreMs = (timeMs) => Math.min(Math.max(timeMs + rows.binWidthMs / 2, startMs), endMs);
  const x = rows.timesMs.map((timeMs) => formatX(rows.binWidthMs ? getCentreMs(timeMs) : timeMs));
  const bands = listBands(rows);
  const flags = listFlags(rows);
  return [
    ...bands.flatMap((band) => createBandTraces(band, rows, x)),
    ...flags.map((flag) => createFlagTrace(flag, x)),
    createTooltipTrace(rows, bands, flags, x),
  ];
}

/** Marks the time at which each alarm was raised, and shades the duration of those that concern the series `name`. */
function createAlarmMarks(alarms, name, [startMs, endMs], formatX) {
  const shapes = [];
  const annotations = [];
  for (const alarm of alarms) {
    const colour = alarm.isWithdrawn ? GREY : ALARM_COLOUR;
    const fullHeight = { yref: "paper", y0: 0, y1: 1, layer: "below" };
    if (alarm.subject === name && !alarm.isWithdrawn) {
      const [x0, x1] = [Math.max(alarm.onsetMs, startMs), Math.min(alarm.clearedMs ?? endMs, endMs)].map(formatX);
      shapes.push({ ...fullHeight, type: "rect", x0, x1, fillcolor: colour, opacity: 0.08, line: { width: 0 } });
    }
    if (alarm.raisedMs < startMs || alarm.raisedMs > endMs) continue;
    const x = formatX(alarm.raisedMs);
    shapes.push({ ...fullHeight, type: "line", x0: x, x1: x, line: { color: colour, width: 1, dash: "dash" } });
    const notes = alarm.acknowledgements.map((item) => `Acknowledged by ${item.name}: ${item.note}`);
    const hovertext = [alarm.text, ...notes].flatMap(wrapText).map(escapeText).join("<br>");
    const style = { yref: "paper", yanchor: "top", showarrow: false, font: { color: colour } };
    annotations.push({ ...style, x, y: 1, text: notes.length ? "▽" : "▼", hovertext });
  }
  return { shapes, annotations };
}

/**
 * Draws a series into `element`, and returns the offset from UTC of its time axis.
 * Plotly's axes have no time zone, so the axis has the one offset that applies in the middle of the period.
 */
export function drawSeries(element, { name, rates, alarms, period, dragMode }) {
  const offsetMs = getOffset((period[0] + period[1]) / 2);
  // Plotly would convert a number to the browser's zone. It resolves a tenth of a millisecond.
  const formatX = (timeMs) => {
    const wholeMs = Math.floor(timeMs);
    return formatIsoTime(wholeMs, offsetMs) + Math.min(Math.round((timeMs - wholeMs) * 10), 9);
  };
  const traces = rates.flatMap((rows) => createRowTraces(rows, period, formatX));
  const legendNames = new Set();
  for (const trace of traces.filter((item) => item.showlegend !== false)) {
    trace.showlegend = !legendNames.has(trace.name);
    legendNames.add(trace.name);
  }
  const units = rates.flatMap(listBands)[0]?.units ?? "";
  const width = element.clientWidth;
  const zoneName = settings.fixedOffsetMs === null ? `${settings.timezone}, ` : "";
  const layout = {
    template: PLOTLY_TEMPLATE,
    width,
    height: 240,
    // Fixed margins align the time axes of the charts.
    margin: { l: 60, r: 14, t: 22, b: 50 },
    dragmode: dragMode || false,
    hovermode: "x",
    showlegend: legendNames.size > 1,
    xaxis: {
      type: "date",
      range: period.map(formatX),
      nticks: Math.max(4, Math.floor(width / 100)),
      tickangle: 0,
      automargin: false,
      showline: true,
      linecolor: "#aab4be",
      title: { text: zoneName + formatOffset(offsetMs) },
    },
    yaxis: { fixedrange: true, automargin: false, title: { text: units === "1" ? "" : escapeText(units) } },
    yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    ...createAlarmMarks(alarms, name, period, formatX),
  };
  Plotly.react(element, traces, layout, { ...PLOTLY_CONFIG, displayModeBar: false, doubleClick: false });
  return offsetMs;
}
