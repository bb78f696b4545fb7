// Numbers and times, formatted for people.

const LOCALE = "en-US"; // as in the server's messages, which stand beside them
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const whole = (count) => count.toLocaleString(LOCALE);

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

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
  const isPlain = size > -5 && size < 15;
  const wholeDigits = isPlain ? size + 1 : 1;
  const needed = spread ? size - magnitude(spread) + 3 : Math.max(7, wholeDigits + 2);
  const maximumSignificantDigits = Math.min(Math.max(needed, wholeDigits, 2), 15);
  const notation = isPlain ? "standard" : "scientific";
  return value.toLocaleString(LOCALE, { notation, maximumSignificantDigits }).toLowerCase();
}

/** A median and the range of 95% around it, as two phrases. */
export function expectedRange(low, median, high, unit) {
  const spread = high - low;
  const [from, middle, to] = [low, median, high].map((value) => number(value, spread));
  return [withUnit(middle, unit), spread ? `95% from ${from} to ${to}` : "95% likely or more"];
}

export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);

/** A number, a label, or none. */
export const reading = (value, unit) =>
  typeof value === "number" ? withUnit(number(value), unit) : (value ?? "–");

export function duration(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? UNITS.at(-1);
  return `${whole(Math.floor(seconds / length))} ${unit}`;
}

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}

export const moment = (time) => new Date(1000 * time).toLocaleString();
