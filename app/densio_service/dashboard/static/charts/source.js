// A separated source over its samples or times, perhaps with its density turned on its side.

import { moment, reading, whole } from "../format.js";
import { timeAxis } from "./axes.js";
import { colour } from "./chart.js";
import { curve, hasDensity } from "./distribution.js";
import { broken } from "./readings.js";

const MAX_BINS = 800;

/** The line passes over missing samples, unless they take up this share of it together. */
const LONGEST_GAP = 0.02;

function trace(x, valueAt, describe) {
  const known = x
    .map((at, place) => ({ x: at, value: valueAt(at, place) }))
    .filter(({ value }) => value !== null);
  const points = broken(known, Math.max(LONGEST_GAP * (x.at(-1) - x[0]), 3 * (x[2] - x[0])));
  return {
    x: points.map(({ x }) => x),
    y: points.map(({ value }) => value),
    mode: "lines",
    line: { color: colour("accent"), width: 1 },
    hovertext: points.map(({ x, value }) => `${reading(value, "", 1)}<br>${describe(x)}`),
    hoverinfo: "text",
  };
}

const frame = () => ({ showlegend: false, margin: { l: 32, r: 0, t: 4, b: 24 } });

export const liveSourceFigure = (times, samples, width) => ({
  data: [trace(times, (_, place) => samples[place], moment)],
  layout: { ...frame(), xaxis: timeAxis(times[0], times.at(-1), width) },
});

export function sourceFigure(samples, distribution) {
  const x = extremes(samples);
  const signal = trace(
    x,
    (at) => samples[at],
    (at) => `Sample ${whole(at)}`,
  );
  const sideways = { xaxis: "x2", hoverinfo: "skip" };
  const density = hasDensity(distribution)
    ? { ...curve(distribution, 1), x: distribution.pdf, y: distribution.x, fill: "tozerox" }
    : {
        type: "bar",
        orientation: "h",
        x: distribution.atoms.map(({ probability }) => probability),
        y: distribution.atoms.map(({ value }) => value),
        marker: { color: colour("forecast") },
      };
  const layout = {
    ...frame(),
    xaxis: { domain: [0, 0.86], tickformat: "," },
    xaxis2: { domain: [0.88, 1], visible: false, rangemode: "tozero" },
  };
  return { data: [signal, { ...density, ...sideways }], layout };
}

/** Where each bin has its least and its greatest sample, which draw the same picture as all do. */
function extremes(samples) {
  const known = [...samples.keys()].filter((at) => !Number.isNaN(samples[at]));
  const stride = Math.ceil(known.length / MAX_BINS);
  const x = [];
  for (let start = 0; start < known.length; start += stride) {
    const bin = known.slice(start, start + stride);
    const least = bin.reduce((a, b) => (samples[b] < samples[a] ? b : a));
    const greatest = bin.reduce((a, b) => (samples[b] > samples[a] ? b : a));
    x.push(Math.min(least, greatest), Math.max(least, greatest));
  }
  return x;
}
