// A distribution, and perhaps a second to compare with it: densities as curves, atoms as bars.

import { number, percent } from "../format.js";
import { labelTicks, numberAxis } from "./axes.js";
import { colour, plain } from "./chart.js";

const MAX_LABELS = 12;
/** The mass of each tail that is left off the chart. */
const TAIL_OFF_CHART = 0.002;
/** The most that is left off, if the tail is long. */
const MAX_TAIL_OFF_CHART = 0.025;
/** A lighter atom gets no bar beside a curve. */
const MIN_ATOM_BESIDE_CURVE = 0.01;
const BINS_ON_CHART = 40;
const COLOURS = ["accent", "forecast"];

/** A new one each time, since Plotly writes its range into it. */
const probabilityAxis = () => ({ title: { text: "Probability" }, tickformat: "~%" });

/** Each distribution is as the API gives it, with a `title`. */
export function distributionFigure(distributions, width, unit) {
  if (distributions.some((distribution) => distribution.mean === null))
    return labelFigure(distributions);
  const { data, layout } = distributions.some(hasDensity)
    ? densityFigure(distributions, width)
    : atomFigure(distributions, width);
  layout.xaxis.title = { text: plain(unit ?? "") };
  return {
    data,
    layout: { ...layout, showlegend: Boolean(distributions[0].title), hoverdistance: 100 },
  };
}

function atomFigure(distributions, width) {
  const [low, high] = span(distributions);
  const isShown = ({ value }) => low <= value && value <= high;
  const data = distributions.map((distribution, place) =>
    bars(distribution, place, distribution.atoms.filter(isShown)),
  );
  const values = [...new Set(data.flatMap(({ x }) => x))].sort((a, b) => a - b);
  const step = Math.min(...values.slice(1).map((value, place) => value - values[place]));
  const margin = values.length > 1 ? step : Math.abs(high) || 1;
  const xaxis = numberAxis(low - margin, high + margin, width);
  if (values.length <= MAX_LABELS) {
    Object.assign(xaxis, { tickvals: values, ticktext: values.map((x) => number(x, margin)) });
  }
  for (const trace of data) trace.width = (margin * (values.length > 2 ? 0.8 : 0.3)) / data.length;
  for (const [place, trace] of data.entries())
    trace.offset = trace.width * (place - data.length / 2);
  return { data, layout: { xaxis, yaxis: probabilityAxis() } };
}

/** Atoms are thin bars, with an axis of their own on the right. */
function densityFigure(distributions, room) {
  const [low, high] = span(distributions);
  const width = (high - low) / 80;
  const data = distributions.flatMap((distribution, place) => {
    const atoms = distribution.atoms.filter(
      ({ probability }) => probability >= MIN_ATOM_BESIDE_CURVE,
    );
    const thin = {
      yaxis: "y2",
      width,
      offset: width * (place - distributions.length / 2),
      showlegend: !hasDensity(distribution),
    };
    return [
      hasDensity(distribution) && curve(distribution, place),
      atoms.length && { ...bars(distribution, place, atoms), ...thin },
    ];
  });
  const layout = {
    xaxis: numberAxis(low - 2 * width, high + 2 * width, room),
    yaxis: { title: { text: "Density" }, rangemode: "tozero" },
    yaxis2: {
      ...probabilityAxis(),
      range: [0, 1],
      overlaying: "y",
      side: "right",
      showgrid: false,
      tickmode: "auto",
    },
  };
  return { data: data.filter(Boolean), layout };
}

/**
 * The distribution with its density averaged over bins of x: a forecast's is ragged at full detail.
 * The bins are equal, so the line through their centres keeps the area. Only those beside a point
 * of the grid are needed, since the averages are level in between.
 */
export function binned(distribution) {
  if (!hasDensity(distribution)) return distribution;
  const [left, right] = span([distribution]);
  const width = (right - left || distribution.x.at(-1) - distribution.x[0]) / BINS_ON_CHART;
  const atomsUpTo = (x) => massOf(distribution.atoms.filter(({ value }) => value <= x));
  const continuous = distribution.x.map((x, place) => distribution.cdf[place] - atomsUpTo(x));
  const below = (x) => interpolate(x, distribution.x, continuous);
  const occupied = distribution.x.map((x) => Math.floor((x - left) / width));
  const bins = new Set(occupied.flatMap((bin) => [bin - 1, bin, bin + 1]));
  const x = [...bins].map((bin) => left + (bin + 0.5) * width);
  const pdf = x.map((at) => Math.max(below(at + width / 2) - below(at - width / 2), 0) / width);
  return { ...distribution, x, pdf, cdf: x.map((at) => below(at) + atomsUpTo(at)) };
}

/** The broken line through (xs, ys) at x. It is level beyond both ends. */
function interpolate(x, xs, ys) {
  const next = xs.findIndex((at) => at > x);
  if (next <= 0) return ys.at(next);
  const fraction = (x - xs[next - 1]) / (xs[next] - xs[next - 1]);
  return ys[next - 1] + fraction * (ys[next] - ys[next - 1]);
}

const massOf = (atoms) => atoms.reduce((sum, { probability }) => sum + probability, 0);

export const hasDensity = ({ atoms }) => 1 - massOf(atoms) > TAIL_OFF_CHART;

export const curve = (distribution, place = 0) => ({
  name: distribution.title,
  x: distribution.x,
  y: distribution.pdf,
  mode: "lines",
  line: { color: colour(COLOURS[place]), width: 2 },
  fill: "tozeroy",
  fillcolor: colour(`${COLOURS[place]}-wash`),
  hovertext: distribution.x.map(
    (x, place) =>
      `Density ${number(distribution.pdf[place], distribution.pdf[place])} at ${number(x, distribution.std)}`,
  ),
  hoverinfo: "text",
});

const bars = (distribution, place, atoms) => ({
  type: "bar",
  name: distribution.title,
  x: atoms.map(({ value }) => value),
  y: atoms.map(({ probability }) => probability),
  marker: { color: colour(COLOURS[place]), line: { width: 0 } },
  hovertext: atoms.map(({ value, probability }) =>
    plain(`${number(value, distribution.std / 100)}: ${percent(probability)}`),
  ),
  hoverinfo: "text",
});

/** The range that holds nearly all of each distribution, less tails that would squash the rest. */
function span(distributions) {
  const ends = distributions.flatMap((distribution) => {
    const [lowest, highest] = withoutTails(distribution, TAIL_OFF_CHART);
    const [low, high] = withoutTails(distribution, MAX_TAIL_OFF_CHART);
    const reach = high - low || Infinity;
    const heavy = distribution.atoms.filter(
      ({ probability }) => probability >= MIN_ATOM_BESIDE_CURVE,
    );
    return [
      Math.max(lowest, low - reach),
      Math.min(highest, high + reach),
      ...heavy.map(({ value }) => value),
    ];
  });
  return [Math.min(...ends), Math.max(...ends)];
}

/** Quantiles are preferred, if the reply has them: the grid is coarse in a long tail. */
function withoutTails({ x, cdf, quantiles }, tail) {
  if (tail in quantiles) return [quantiles[tail], quantiles[1 - tail]];
  const first = cdf.findIndex((mass) => mass > tail);
  const last = cdf.findIndex((mass) => mass >= 1 - tail);
  return [x[Math.max(first - 1, 0)], x.at(last)];
}

function labelFigure(distributions) {
  const masses = distributions.map(
    (distribution) => new Map(distribution.atoms.map((atom) => [atom.value, atom.probability])),
  );
  const greatest = (label) => Math.max(...masses.map((mass) => mass.get(label) ?? 0));
  const all = [...new Set(masses.flatMap((mass) => [...mass.keys()]))].sort();
  const likeliest = new Set(all.toSorted((a, b) => greatest(b) - greatest(a)).slice(0, MAX_LABELS));
  const labels = all.filter((label) => likeliest.has(label));
  const data = distributions.map((distribution, place) => ({
    ...bars(distribution, place, []),
    orientation: "h",
    x: labels.map((label) => masses[place].get(label) ?? 0),
    y: [...labels.keys()],
    hovertext: labels.map(
      (label) => `${plain(label)}: ${plain(percent(masses[place].get(label) ?? 0))}`,
    ),
  }));
  const note =
    all.length > labels.length ? `, for the likeliest ${labels.length} of ${all.length}` : "";
  const xaxis = {
    title: { text: `Probability${note}` },
    tickformat: "~%",
    range: [0, 1],
    showgrid: true,
  };
  const yaxis = { ...labelTicks(labels), autorange: "reversed", showgrid: false };
  return { data, layout: { xaxis, yaxis, bargap: 0.35 } };
}
