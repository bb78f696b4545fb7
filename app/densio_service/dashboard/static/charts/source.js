// A separated source over its samples, with its density turned on its side.

import { colour } from "./chart.js";
import { curve, hasDensity } from "./distribution.js";

const MAX_BINS = 800;

export function sourceFigure(samples, distribution) {
  const signal = {
    ...extremes(samples),
    mode: "lines",
    line: { color: colour("accent"), width: 1 },
    hovertemplate: "Sample %{x:,}: %{y:.3f}<extra></extra>",
  };
  const sideways = { xaxis: "x2", hoverinfo: "skip", hovertemplate: "" };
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
    showlegend: false,
    margin: { l: 32, r: 0, t: 4, b: 24 },
    xaxis: { domain: [0, 0.86], tickformat: "," },
    xaxis2: { domain: [0.88, 1], visible: false, rangemode: "tozero" },
  };
  return { data: [signal, { ...density, ...sideways }], layout };
}

/** The least and the greatest sample of each bin, which draw the same picture as all do. */
function extremes(samples) {
  const stride = Math.ceil(samples.length / MAX_BINS);
  const x = [];
  for (let start = 0; start < samples.length; start += stride) {
    let [least, greatest] = [start, start];
    for (let at = start; at < Math.min(start + stride, samples.length); at++) {
      if (samples[at] < samples[least]) least = at;
      if (samples[at] > samples[greatest]) greatest = at;
    }
    x.push(Math.min(least, greatest), Math.max(least, greatest));
  }
  return { x, y: x.map((at) => samples[at]) };
}
