// Matrices as heat maps.

import { number } from "../format.js";
import { labelTicks, PIXELS_PER_LETTER } from "./axes.js";
import { colour, plain } from "./chart.js";

/** With more rows or columns, cells are too small for their numbers. */
const MAX_NUMBERED = 6;
const MAX_LABEL_TICKS = 12;
const INTERVAL = /^\((-inf|[-+\d.e]+), (inf|[-+\d.e]+)[\])]$/;

/** Numbers rise from the bottom, and labels run down by the alphabet, as in the other charts. */
export function transitionFigure(chain, width) {
  const ranges = chain.states.map(rangeOf);
  const areLabels = ranges.flat().some(Number.isNaN);
  const { states, matrix } = areLabels ? alphabetical(chain) : chain;
  const formatted = areLabels ? states.map((name) => ({ name, tick: name })) : formatRanges(ranges);
  const names = formatted.map(({ name }) => plain(name));
  const texts = formatted.map(({ tick }) => tick);
  const ticks = (most) =>
    areLabels ? labelTicks(texts, MAX_LABEL_TICKS) : labelTicks(texts, most, Infinity);
  // Beside the other axis's ticks and the colour bar, so many fit without turning.
  const longest = Math.max(...texts.map(({ length }) => length));
  const fitting = Math.floor((width - 100) / (PIXELS_PER_LETTER * (longest + 2))) - 1;
  const trace = {
    ...heatMap(matrix, ".0%"),
    zmin: 0,
    zmax: Math.max(...matrix.map((row) => Math.max(...row))),
    colorscale: scale("heat-0", "heat-1", "heat-2"),
    hovertext: names.map((now) => names.map((next) => `${now} → ${next}`)),
    hovertemplate: "%{hovertext}: %{z:.1%}<extra></extra>",
  };
  const xaxis = {
    ...ticks(Math.min(Math.max(fitting, 1), MAX_NUMBERED)),
    title: { text: "Next reading" },
    ticklabeloverflow: "allow",
    showline: false,
  };
  const yaxis = { ...ticks(MAX_NUMBERED), title: { text: "This reading" }, showgrid: false };
  const autorange = areLabels ? "reversed" : true;
  return { data: [trace], layout: { xaxis, yaxis: { ...yaxis, autorange } } };
}

function alphabetical({ states, matrix }) {
  const sorted = states.toSorted();
  const order = sorted.map((state) => states.indexOf(state));
  return { states: sorted, matrix: order.map((now) => order.map((next) => matrix[now][next])) };
}

export function mixingFigure(mixing, channels, format = ".4~g") {
  const trace = {
    ...heatMap(mixing, format),
    ...diverging(),
    zmid: 0,
    hovertemplate: "Source %{x} in channel %{y}: %{z:.4~g}<extra></extra>",
  };
  const xaxis = {
    ...labelTicks([...mixing[0].keys()]),
    title: { text: "Source" },
    showline: false,
  };
  const yaxis = {
    ...labelTicks(channels ?? [...mixing.keys()]),
    title: { text: "Channel" },
    showgrid: false,
  };
  return { data: [trace], layout: { xaxis, yaxis: { ...yaxis, autorange: "reversed" } } };
}

/** A symmetric matrix of correlations. A cell that is null stays empty. */
export function correlationFigure(matrix, names) {
  const trace = {
    ...heatMap(matrix, ".2f"),
    ...diverging(),
    zmin: -1,
    zmax: 1,
    hovertext: names.map((row) => names.map((column) => `${plain(row)} and ${plain(column)}`)),
    hovertemplate: "%{hovertext}: %{z:.2f}<extra></extra>",
    hoverongaps: false,
  };
  const xaxis = { ...labelTicks(names), showline: false };
  const yaxis = { ...labelTicks(names), showgrid: false, autorange: "reversed" };
  return { data: [trace], layout: { xaxis, yaxis } };
}

const diverging = () => ({
  colorscale: scale("negative", "heat-0", "positive"),
  textfont: { color: colour("text") },
});

function heatMap(z, format) {
  const isSmall = z.length <= MAX_NUMBERED;
  // With no gap at all, Plotly would need an inline style to keep the cells sharp.
  const gap = isSmall ? 2 : 0.01;
  return {
    type: "heatmap",
    z,
    xgap: gap,
    ygap: gap,
    texttemplate: isSmall ? `%{z:${format}}` : "",
    colorbar: { thickness: 8, outlinewidth: 0, tickformat: format, ypad: 0 },
  };
}

const scale = (...names) => names.map((name, place) => [place / (names.length - 1), colour(name)]);

/** A state as [value] or [low, high]; a label as [NaN]. */
function rangeOf(state) {
  if (typeof state === "number") return [state];
  const ends = state.match(INTERVAL)?.slice(1) ?? ["NaN"];
  return ends.map((end) => Number(end.replace("inf", "Infinity")));
}

/** A name and a tick for each. The server's own can be long: "(1.4999999999999998, 2.5]". */
function formatRanges(ranges) {
  const ends = ranges.flat().filter(Number.isFinite);
  const spread = Math.max(...ends) - Math.min(...ends);
  return ranges.map(([low, high]) => {
    if (high === undefined) return { name: number(low), tick: number(low, spread) };
    const [from, to] = [low, high].map(
      (end) => Number.isFinite(end) && number(end, spread / ranges.length),
    );
    if (!to) return { name: `above ${from}`, tick: `> ${number(low, spread)}` };
    return { name: from ? `${from} to ${to}` : `up to ${to}`, tick: `≤ ${number(high, spread)}` };
  });
}
