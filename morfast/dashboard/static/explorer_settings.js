// The settings that explorer.py gives the page, and times in the structure's zone. Times are milliseconds since 1970.

export const settings = JSON.parse(document.getElementById("settings").textContent);

const MINUTE_MS = 60e3;
const DAY_MS = 1440 * MINUTE_MS;

const offsetFormat =
  settings.fixedOffsetMs === null &&
  new Intl.DateTimeFormat("en-GB", { timeZone: settings.timezone, timeZoneName: "longOffset" });

/** Returns the offset from UTC of the structure's zone at a time. */
export function getOffset(timeMs) {
  if (!offsetFormat) return settings.fixedOffsetMs;
  const [, sign, hours, minutes] = offsetFormat.format(timeMs).match(/GMT([+−-])(\d+):(\d+)/) ?? [0, "+", 0, 0];
  return (sign === "+" ? 1 : -1) * (hours * 60 + Number(minutes)) * MINUTE_MS;
}

/** Formats an offset as "UTC" or as "UTC+01:00". */
export function formatOffset(offsetMs) {
  if (!offsetMs) return "UTC";
  return `UTC${offsetMs > 0 ? "+" : "-"}${new Date(Math.abs(offsetMs)).toISOString().slice(11, 16)}`;
}

/** Formats a time as ISO 8601 at `offsetMs` from UTC, to the millisecond and without a zone. */
export function formatIsoTime(timeMs, offsetMs = getOffset(timeMs)) {
  return new Date(timeMs + offsetMs).toISOString().slice(0, -1);
}

/** Formats a time for a tooltip, with its offset. */
export function formatLocalTime(timeMs) {
  const offsetMs = getOffset(timeMs);
  return `${formatIsoTime(timeMs, offsetMs).replace("T", " ").replace(".000", "")} ${formatOffset(offsetMs)}`;
}

/** Parses ISO 8601 text without a zone as the structure's time. Of a repeated hour it takes the first. */
export function parseLocalTime(text) {
  const clockMs = Date.parse(`${text}Z`);
  if (Number.isNaN(clockMs)) return NaN;
  const candidates = [-DAY_MS, DAY_MS].map((shiftMs) => clockMs - getOffset(clockMs + shiftMs));
  return candidates.find((timeMs) => timeMs + getOffset(timeMs) === clockMs) ?? candidates[0];
}

/** Formats a duration in the largest unit that it reaches. */
export function formatDuration(durationMs) {
  const units = [["d", DAY_MS], ["h", 60 * MINUTE_MS], ["min", MINUTE_MS], ["s", 1000]];
  const [unit, unitMs] = units.find(([, lengthMs]) => durationMs >= lengthMs) ?? ["ms", 1];
  return `${Number((durationMs / unitMs).toPrecision(3))} ${unit}`;
}
