// Numbers and times, formatted for people. Pages and charts write none but through this file.

const LOCALE = "en-US"; // as in the server's messages, which stand beside them
export const [MINUTE, HOUR, DAY, WEEK] = [60, 3600, 86_400, 604_800];
const UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["min", MINUTE],
  ["s", 1],
];

export const whole = (count) => count.toLocaleString(LOCALE);

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (word) => word[0].toUpperCase() + word.slice(1).replace("_", " ");

export function percent(fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  if (fraction < 1 && fraction > 0.999) return ">99.9%";
  return fraction.toLocaleString(LOCALE, { style: "percent", maximumFractionDigits: 1 });
}

/** To a hundredth of the `spread` if there is one, so 1,000,000.2 ± 0.1 keeps what matters. */
export function number(value, spread) {
  const magnitude = (x) => Math.floor(Math.log10(Math.abs(x)));
  if (value === 0) return "0";
  const size = magnitude(value);
  const needed = Math.min(Math.max(spread ? size - magnitude(spread) + 3 : 6, 2), 15);
  const isPlain = size > -5 && size < Math.max(9, needed);
  const maximumSignificantDigits = isPlain ? Math.max(needed, size + 1) : needed;
  const notation = isPlain ? "standard" : "scientific";
  const text = value.toLocaleString(LOCALE, { notation, maximumSignificantDigits });
  return text.toLowerCase().replaceAll("-", "−"); // A line may break at a hyphen.
}

export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);

/** A number, a label, or none. */
export const reading = (value, unit, spread) =>
  typeof value === "number" ? withUnit(number(value, spread), unit) : (value ?? "–");

export const range = (low, high) => `${number(low, high - low)} to ${number(high, high - low)}`;

/** As "5 min 20 s", or with one unit "5 min". */
export function duration(seconds, units = 2) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? UNITS.at(-1);
  const rest = units > 1 && seconds % length >= 1 ? ` ${duration(seconds % length, 1)}` : "";
  return `${whole(Math.floor(Math.max(seconds, 0) / length))} ${unit}${rest}`;
}

export const now = () => Date.now() / 1000;

/** How long ago or ahead it is, or the date if that says more. */
export function relative(time) {
  const seconds = now() - time;
  if (Math.abs(seconds) < 5) return "just now";
  if (Math.abs(seconds) >= 2 * DAY) return local(time).slice(0, 10);
  return seconds > 0 ? `${duration(seconds, 1)} ago` : `in ${duration(-seconds, 1)}`;
}

/** Seconds by which the browser's zone is ahead of UTC at that time. */
export const zoneOffset = (time) => -MINUTE * new Date(1000 * time).getTimezoneOffset();

/** As 2026-03-02 14:07:31, in the browser's zone. */
export const local = (time) =>
  new Date(1000 * (time + zoneOffset(time))).toISOString().slice(0, 19).replace("T", " ");

const ZONE_NAMES = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });

export const zoneAt = (time) =>
  ZONE_NAMES.formatToParts(1000 * time).find(({ type }) => type === "timeZoneName").value;

export const moment = (time) => `${local(time)} ${zoneAt(time)}`;

export const period = (from, to) => `${local(from)} to ${moment(to)}`;

/** The names without the folders that all share. */
export function shortened(names) {
  const paths = names.map((name) => name.split("/"));
  const differs = (folder, depth) =>
    paths.some((path) => path[depth] !== folder || depth === path.length - 1);
  return paths.map((path) => path.slice(path.findIndex(differs)).join("/"));
}
