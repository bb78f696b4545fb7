// Axes whose ticks are written by format.js. Plotly's own dates run backwards when clocks go back.

import { DAY, HOUR, local, MINUTE, number, zoneAt, zoneOffset } from "../format.js";
import { plain } from "./chart.js";

export const PIXELS_PER_LETTER = 7.5;
const PIXELS_PER_TIME = 110;
const TIME_STEPS = [
  ...[1, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 4, 7, 14, 28, 56, 91, 182, 364].map((count) => count * DAY),
];

/** Ticks for labels at 0, 1, 2, … As categories, Plotly would take some for numbers or dates. */
export function labelTicks(labels, most = 16, longest = 18) {
  const stride = Math.ceil(labels.length / most);
  const tickvals = [...labels.keys()].filter((place) => place % stride === 0);
  return { tickvals, ticktext: tickvals.map((place) => plain(labels[place], longest)) };
}

/** An axis over a range. One that lies flat is given its `width`, so that its ticks fit. */
export function numberAxis(low, high, width) {
  const spread = high - low;
  const letters = Math.max(number(low, spread).length, number(high, spread).length) + 4;
  const step = roundStep(spread / (width ? Math.max(width / (PIXELS_PER_LETTER * letters), 2) : 7));
  const tickvals = multiples(step, low, high);
  return { range: [low, high], tickvals, ticktext: tickvals.map((x) => number(x, step)) };
}

/** The range of the numbers, with a margin. */
export function padded(numbers) {
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const margin = 0.06 * (high - low || Math.abs(high) || 1);
  return numbers.length ? [low - margin, high + margin] : [0, 1];
}

/** An axis of Unix seconds. A tick has the date and the zone wherever those change. */
export function timeAxis(from, to, width) {
  const least = (to - from) / Math.max(width / PIXELS_PER_TIME, to - from < DAY ? 4.5 : 3);
  const step = TIME_STEPS.find((each) => each >= least) ?? DAY * roundStep(least / DAY);
  const offset = zoneOffset(from);
  const tickvals = multiples(step, from + offset, to + offset).map(
    (wall) => wall - (step > HOUR ? zoneOffset(wall - offset) : offset),
  );
  const parts = tickvals.map((time) => {
    const [date, clock] = local(time).split(" ");
    if (step >= DAY) return [date, zoneAt(time)];
    return [step < MINUTE ? clock : clock.slice(0, 5), `${date} ${zoneAt(time)}`];
  });
  const ticktext = parts.map(([main, rest], place) =>
    rest === parts[place - 1]?.[1] ? main : `${main}<br>${rest}`,
  );
  return { range: [from, to], tickvals, ticktext, tickangle: 0 };
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 50);
  return Array.from({ length }, (_, place) => (first + place) * step);
}
