// A distribution, and perhaps a second to compare with it: densities as curves, atoms as bars.

import { colour, labelTicks, numberTicks, plain } from "./chart.js";

const MOST_LABELS = 12;
/** The mass of each tail that is left off the chart, and the most that is for a long tail. */
const [OFF_CHART, FAR_OFF_CHART] = [0.002, 0.025];
/** A lighter atom gets no bar beside a curve. */
const LEAST_BESIDE_CURVE = 0.01;
const BINS_ON_CHART = 40;
const TONES = ["accent", "forecast"];

/** A new one each time, since Plotly writes its range into it. */
const probabilityAxis = () => ({ title: { text: "Probability" }, tickformat: "~%" });

/** Each law is as the API gives it, with a `title`. */
export function lawFigure(...laws) {
  if (laws.some((law) => law.mean === null)) return labelFigure(laws);
  const { data, layout } = laws.some(hasDensity) ? densityFigure(laws) : atomFigure(laws);
  return { data, layout: { ...layout, showlegend: laws.length > 1, hovermode: "x" } };
}

function atomFigure(laws) {
  const [low, high] = span(laws);
  const isShown = ({ value }) => low <= value && value <= high;
  const data = laws.map((law, place) => bars(law, place, law.atoms.filter(isShown)));
  const values = [...new Set(data.flatMap(({ x }) => x))];
  const xaxis = { ...numberTicks(high), tickvals: values.length <= MOST_LABELS ? values : null };
  const bargap = values.length > 2 ? 0.2 : 0.8;
  return { data, layout: { xaxis, yaxis: probabilityAxis(), bargap } };
}

/** Atoms are thin bars, with an axis of their own on the right. */
function densityFigure(laws) {
  const [low, high] = span(laws);
  const width = (high - low) / 80;
  const data = laws.flatMap((law, place) => {
    const atoms = law.atoms.filter(({ probability }) => probability >= LEAST_BESIDE_CURVE);
    const thin = {
      yaxis: "y2",
      width,
      offset: width * (place - laws.length / 2),
      showlegend: !hasDensity(law),
    };
    return [
      hasDensity(law) && curve(law, place),
      atoms.length && { ...bars(law, place, atoms), ...thin },
    ];
  });
  const layout = {
    xaxis: { ...numberTicks(high), range: [low - 2 * width, high + 2 * width] },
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
 * The law with its density averaged over bins of x: a forecast's is ragged at full detail.
 * The bins are equal, so the line through their centres keeps the area. Only those beside a point
 * of the grid are needed, since the averages are level in between.
 */
export function coarsened(law) {
  if (!hasDensity(law)) return law;
  const [left, right] = span([law]);
  const width = (right - left || law.x.at(-1) - law.x[0]) / BINS_ON_CHART;
  const atomsUpTo = (x) => massOf(law.atoms.filter(({ value }) => value <= x));
  const continuous = law.x.map((x, place) => law.cdf[place] - atomsUpTo(x));
  const below = (x) => interpolate(x, law.x, continuous);
  const occupied = law.x.map((x) => Math.floor((x - left) / width));
  const bins = new Set(occupied.flatMap((bin) => [bin - 1, bin, bin + 1]));
  const x = [...bins].map((bin) => left + (bin + 0.5) * width);
  const pdf = x.map((at) => Math.max(below(at + width / 2) - below(at - width / 2), 0) / width);
  return { ...law, x, pdf, cdf: x.map((at) => below(at) + atomsUpTo(at)) };
}

/** The broken line through (xs, ys) at x. It is level beyond both ends. */
function interpolate(x, xs, ys) {
  const next = xs.findIndex((at) => at > x);
  if (next <= 0) return ys.at(next);
  const fraction = (x - xs[next - 1]) / (xs[next] - xs[next - 1]);
  return ys[next - 1] + fraction * (ys[next] - ys[next - 1]);
}

const massOf = (atoms) => atoms.reduce((sum, { probability }) => sum + probability, 0);

export const hasDensity = ({ atoms }) => 1 - massOf(atoms) > OFF_CHART;

export const curve = (law, place = 0) => ({
  name: law.title,
  x: law.x,
  y: law.pdf,
  mode: "lines",
  line: { color: colour(TONES[place]), width: 2 },
  fill: "tozeroy",
  fillcolor: colour(`${TONES[place]}-wash`),
  hovertemplate: "Density %{y:.3~g}<extra></extra>",
});

const bars = (law, place, atoms) => ({
  type: "bar",
  name: law.title,
  x: atoms.map(({ value }) => value),
  y: atoms.map(({ probability }) => probability),
  marker: { color: colour(TONES[place]), line: { width: 0 } },
  hovertemplate: "%{y:.1%}<extra></extra>",
});

/** The stretch of x that holds nearly all of each law, short of tails that would squash the rest. */
function span(laws) {
  const ends = laws.flatMap((law) => {
    const [lowest, highest] = withoutTails(law, OFF_CHART);
    const [low, high] = withoutTails(law, FAR_OFF_CHART);
    const reach = high - low || Infinity;
    const heavy = law.atoms.filter(({ probability }) => probability >= LEAST_BESIDE_CURVE);
    return [
      Math.max(lowest, low - reach),
      Math.min(highest, high + reach),
      ...heavy.map(({ value }) => value),
    ];
  });
  return [Math.min(...ends), Math.max(...ends)];
}

/** The quantiles are exact, if the law came with them. Its grid is coarse in a long tail. */
function withoutTails({ x, cdf, quantiles }, tail) {
  if (tail in quantiles) return [quantiles[tail], quantiles[1 - tail]];
  const first = cdf.findIndex((share) => share > tail);
  const last = cdf.findIndex((share) => share >= 1 - tail);
  return [x[Math.max(first - 1, 0)], x.at(last)];
}

function labelFigure(laws) {
  const masses = laws.map(
    (law) => new Map(law.atoms.map((atom) => [atom.value, atom.probability])),
  );
  const greatest = (label) => Math.max(...masses.map((mass) => mass.get(label) ?? 0));
  const all = [...masses[0].keys()].sort();
  const likeliest = new Set(
    all.toSorted((a, b) => greatest(b) - greatest(a)).slice(0, MOST_LABELS),
  );
  const labels = all.filter((label) => likeliest.has(label));
  const data = laws.map((law, place) => ({
    ...bars(law, place, []),
    orientation: "h",
    x: labels.map((label) => masses[place].get(label) ?? 0),
    y: [...labels.keys()],
    hovertext: labels.map((label) => plain(label)),
    hovertemplate: "%{hovertext}: %{x:.1%}<extra></extra>",
  }));
  const cut =
    all.length > labels.length ? `, for the likeliest ${labels.length} of ${all.length}` : "";
  const xaxis = {
    title: { text: `Probability${cut}` },
    tickformat: "~%",
    range: [0, 1],
    showgrid: true,
  };
  const yaxis = { ...labelTicks(labels), autorange: "reversed", showgrid: false };
  return { data, layout: { xaxis, yaxis, bargap: 0.35 } };
}
