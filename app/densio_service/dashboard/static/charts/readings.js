// A span of readings with its incidents, events, limits and maintenance, and the forecast after it.

import { capitalised, moment, range, reading } from "../format.js";
import { onsetOf } from "../parts/events.js";
import { labelTicks, numberAxis, padded, timeAxis } from "./axes.js";
import { colour, plain } from "./chart.js";

const MAX_DOTS = 150;
/** A pause of so many usual gaps breaks the line, as it would be a silence. */
const GAPS_IN_A_BREAK = 4.5;

export function readingsFigure(span, path, marks, { unit, cadence, hold, missing }, width) {
  const isBinned = !span.values;
  const isCounted = isBinned && span.mean.every((mean) => mean === null); // Labels have no mean.
  const values =
    span.values?.map((value) => (missing?.includes(value) ? null : value)) ??
    (isCounted ? span.counts : span.mean);
  const points = span.times
    .map((time, place) => ({ time, x: time, value: values[place], place }))
    .filter(({ place }) => !isBinned || span.counts[place])
    .sort((a, b) => a.time - b.time);
  const gaps = points
    .slice(1)
    .map(({ time }, place) => time - points[place].time)
    .sort((a, b) => a - b);
  // A batch without times has only that of its arrival, so its readings stand side by side.
  const isPiled = !cadence && gaps[gaps.length >> 1] === 0;
  if (isPiled) points.forEach((point, place) => (point.x = place + 1 - points.length));
  const usualGap = isPiled ? 1 : gaps[Math.floor(0.75 * gaps.length)] || cadence || 1;
  const drawn = broken(points, hold || isPiled ? Infinity : GAPS_IN_A_BREAK * usualGap);

  const labels = [...new Set(values.filter((value) => typeof value === "string"))].sort();
  const height = (value) => (typeof value === "string" ? labels.indexOf(value) : value);
  const ahead =
    path &&
    (path.times ?? path.steps.map((steps) => (points.at(-1)?.x ?? span.to) + steps * usualGap));
  const heights = [span.min, span.max, values, path?.quantiles[0.025], path?.quantiles[0.975]];
  const numbers = heights.flat().filter(Number.isFinite);
  const [low, high] = withNear(padded(numbers), marks.limits);
  const describe = (value) => plain(reading(value, !isCounted && unit, (high - low) / 100));

  const line = {
    name: "Readings",
    showlegend: false,
    x: drawn.map(({ x }) => x),
    y: drawn.map(({ value }) => height(value)),
    mode: points.length > MAX_DOTS ? "lines" : "lines+markers",
    line: { color: colour("accent"), width: 1.5, shape: labels.length || hold ? "hv" : "linear" },
    marker: { size: 4 },
    hovertext: drawn.map(({ time, value }) => `${describe(value)}<br>${moment(time)}`),
    hoverinfo: "text",
  };
  const isEmpty = (place) => (drawn[place]?.value ?? null) === null;
  const lone = drawn.filter(
    (_, place) => !isEmpty(place) && isEmpty(place - 1) && isEmpty(place + 1),
  );
  const outliers = isPiled
    ? []
    : marks.events.filter(({ kind }) => ["outlier", "limit"].includes(kind));
  const data = [
    isBinned && !isCounted && extremes(span, drawn),
    line,
    dots(lone, height, { size: 4, color: colour("accent") }),
    path && forecast(path, ahead, describe),
    dots(
      outliers,
      height,
      { symbol: "circle-open", size: 13, color: colour("outlier"), line: { width: 2 } },
      [...new Set(outliers.map(({ kind }) => capitalised(kind)))].join(", "),
    ),
  ];

  const [from, to] = isPiled ? [points[0].x, 0] : [span.from, span.to];
  const end = Math.max(to, ahead?.at(-1) ?? to, from + 1);
  const xaxis = isPiled
    ? {
        ...numberAxis(from, end, width),
        title: { text: "Readings, from the latest" },
      }
    : {
        ...timeAxis(from - (end - from) / 200, end + (end - from) / 200, width),
        fixedrange: false,
      };
  const yaxis = labels.length
    ? { ...labelTicks(labels), range: [labels.length - 0.5, -0.5] }
    : {
        ...numberAxis(low, high),
        title: { text: isCounted ? "Readings in each bin" : plain(unit ?? "") },
      };
  const shapes = [
    ...(isPiled ? [] : stretches(marks, from, to)),
    ...limitLines(marks.limits, low, high, describe),
  ];
  const annotations = points.length
    ? []
    : [{ text: "No readings in this span", showarrow: false, xref: "paper", yref: "paper" }];
  const layout = { xaxis, yaxis, shapes, annotations, showlegend: true, hoverdistance: 100 };
  return { data: data.flat().filter((trace) => trace === line || trace?.x?.length), layout };
}

/** The points, with an empty one in each gap that is longer than `longest`. */
export const broken = (points, longest) =>
  points.flatMap((point, place) =>
    point.x - points[place - 1]?.x > longest ? [{ ...point, value: null }, point] : point,
  );

/** The range, widened to those limits that would not squash it. */
function withNear([low, high], limits) {
  const isNear = (limit) =>
    limit !== null && Math.abs(limit - (low + high) / 2) < 2.5 * (high - low);
  return limits.some(isNear) ? padded([low, high, ...limits.filter(isNear)]) : [low, high];
}

const dots = (points, height, marker, name) => ({
  name,
  showlegend: Boolean(name),
  x: points.map(({ x, time }) => x ?? time),
  y: points.map(({ value }) => height(value)),
  mode: "markers",
  marker,
  hoverinfo: "skip",
});

/** A stroke from the least to the greatest reading of each bin. */
function extremes({ min, max }, drawn) {
  const bins = drawn.filter(({ value }) => value !== null);
  return {
    name: "Least to greatest",
    x: bins.flatMap(({ x }) => [x, x, null]),
    y: bins.flatMap(({ place }) => [min[place], max[place], null]),
    mode: "lines",
    line: { color: colour("accent"), width: 2.5 },
    opacity: 0.3,
    hoverinfo: "skip",
  };
}

function forecast({ quantiles, times }, x, describe) {
  const band = (name, lower, upper, fill) => ({
    name,
    x: [...x, ...x.toReversed()],
    y: [...quantiles[upper], ...quantiles[lower].toReversed()],
    mode: "none",
    fill: "toself",
    fillcolor: colour(fill),
    hoverinfo: "skip",
  });
  const hovertext = quantiles[0.5].map((median, step) => {
    const within = range(quantiles[0.025][step], quantiles[0.975][step]);
    return `${describe(median)}, 95% from ${within}${times ? `<br>${moment(times[step])}` : ""}`;
  });
  const line = { color: colour("forecast"), width: 2, dash: "dot" };
  return [
    band("95%", 0.025, 0.975, "forecast-wash"),
    band("50%", 0.25, 0.75, "forecast-band"),
    { name: "Forecast", x, y: quantiles[0.5], mode: "lines", line, hovertext, hoverinfo: "text" },
  ];
}

/** Incidents and maintenance are shaded. A line marks the onset of each event that has one. */
function stretches({ incidents, windows, events }, start, end) {
  const across = (name, x0, x1) => ({ name, x0, x1, yref: "paper", y0: 0, y1: 1, layer: "below" });
  const shade = (name, from, to, tone) => ({
    ...across(name, from, to),
    type: "rect",
    fillcolor: colour(tone),
    opacity: 0.13,
    line: { width: 0 },
  });
  const onsets = events.filter(({ kind }) => !["outlier", "limit", "silent"].includes(kind));
  const shapes = [
    ...incidents.map((each) => {
      const [name, tone] = each.kind === "silent" ? ["Silence", "silent"] : ["Incident", "outlier"];
      return shade(name, onsetOf(each), each.closed ?? end, tone);
    }),
    ...windows.map(({ from, to }) => shade("Maintenance", from, to, "muted")),
    ...onsets.map(({ kind, since_time, time }) => ({
      ...across(
        kind === "clock" ? "Clock moved" : "Change",
        since_time ?? time,
        since_time ?? time,
      ),
      type: "line",
      line: { color: colour("shift"), width: 1, dash: "dot" },
    })),
  ].filter(({ x0, x1 }) => x0 <= end && x1 >= start);
  const isFirst = (shape) => shape === shapes.find(({ name }) => name === shape.name);
  return shapes.map((shape) => ({ ...shape, showlegend: isFirst(shape) }));
}

/** A label stands above its line, unless that is so near the top that it would be cut off. */
function limitLines(limits, low, high, describe) {
  const shown = limits.filter((limit) => limit !== null && low < limit && limit < high);
  return shown.map((limit) => ({
    type: "line",
    xref: "paper",
    ...{ x0: 0, x1: 1, y0: limit, y1: limit },
    line: { color: colour("outlier"), width: 1, dash: "dash" },
    label: {
      text: describe(limit),
      font: { color: colour("outlier") },
      textposition: "start",
      xanchor: "left",
      yanchor: high - limit < (high - low) / 8 ? "top" : "bottom",
    },
  }));
}
