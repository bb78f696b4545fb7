// Recent readings over the bands that were forecast for them, a fan chart ahead, and events.

import { capitalised, expectedRange, reading as formatReading } from "../format.js";
import { colour, labelTicks, numberTicks, plain } from "./chart.js";

/** Places in a band: the quantiles of LEVELS in parts/recent.js. */
const [LOWEST, LOW, MEDIAN, HIGH, HIGHEST] = [0, 1, 2, 3, 4];
const MAX_DOTS = 150;
/** Time is the axis only if readings at their usual interval would fill this fraction of it. */
const MIN_FILL = 0.1;

export function readingsFigure({ readings: all, fan }, events, length) {
  const axis = timeAxis(all.slice(-length)) ?? orderAxis(all.slice(-length));
  const { readings } = axis;
  const labels = [
    ...new Set(all.map(({ value }) => value).filter((v) => typeof v === "string")),
  ].sort();
  const height = (value) => (typeof value === "string" ? labels.indexOf(value) : value);
  const ahead = fan.map(({ steps, band }) => ({ x: axis.ahead(steps), band }));
  const runs = runsWithBands([...readings, ...ahead]);

  const line = {
    name: "Readings",
    showlegend: false,
    x: readings.map(({ x }) => x),
    y: readings.map(({ value }) => height(value)),
    mode: readings.length > MAX_DOTS ? "lines" : "lines+markers",
    line: { color: colour("accent"), width: 1.5, shape: labels.length ? "hv" : "linear" },
    marker: { size: 4 },
    hovertext: readings.map(({ value }) => plain(formatReading(value))),
    hovertemplate: "%{hovertext}<extra></extra>",
  };
  const median = {
    name: "Forecast",
    x: ahead.map(({ x }) => x),
    y: ahead.map(({ band }) => band[MEDIAN]),
    mode: "lines",
    line: { color: colour("forecast"), width: 2, dash: "dot" },
    hovertext: ahead.map(({ band }) =>
      expectedRange(band[LOWEST], band[MEDIAN], band[HIGHEST]).join("; "),
    ),
    hovertemplate: "%{hovertext}<extra></extra>",
  };
  const data = [
    {
      ...area(runs, LOWEST, HIGHEST),
      name: "95%",
      legendrank: 1002,
      fillcolor: colour("forecast-wash"),
    },
    {
      ...area(runs, LOW, HIGH),
      name: "50%",
      legendrank: 1001,
      fillcolor: colour("forecast-band"),
    },
    line,
    median,
    outliers(events, axis, height),
  ];
  const yaxis = labels.length
    ? { ...labelTicks(labels), range: [labels.length - 0.5, -0.5] }
    : numberTicks(line.y.findLast((y) => y !== null));
  const layout = { xaxis: axis.layout, yaxis, shapes: onsetLines(events, axis), hovermode: "x" };
  return { data: data.filter(({ x }) => x.length), layout };
}

/** Null if the times would pile the readings up, as those of a batch without times do. */
function timeAxis(given) {
  const sorted = given.toSorted((a, b) => a.time - b.time);
  const steps = sorted.slice(1).map(({ time }, place) => time - sorted[place].time);
  const interval = steps.sort((a, b) => a - b)[(steps.length - 1) >> 1];
  const [first, last] = [sorted[0]?.time, sorted.at(-1)?.time];
  if (!(interval >= 0.001 && interval * steps.length >= MIN_FILL * (last - first))) return null;
  const at = (time) => new Date(1000 * time);
  return {
    readings: sorted.map((reading) => ({ ...reading, x: at(reading.time) })),
    ahead: (steps) => at(last + steps * interval),
    locate: (_, time) => (first <= time && time <= last ? at(time) : undefined),
    layout: { type: "date" },
  };
}

function orderAxis(given) {
  const readings = given.map((reading, place) => ({ ...reading, x: place + 1 - given.length }));
  return {
    readings,
    ahead: (steps) => steps,
    locate: (index) => readings.find((reading) => reading.index === index)?.x,
    layout: { type: "linear", title: { text: "Readings, counted from the latest" } },
  };
}

function runsWithBands(readings) {
  const runs = [[]];
  for (const reading of readings) {
    if (reading.band) runs.at(-1).push(reading);
    else if (runs.at(-1).length) runs.push([]);
  }
  return runs.filter((run) => run.length);
}

/** An outline for each run: along its upper quantile, and back along the lower. */
function area(runs, lower, upper) {
  const outline = runs.flatMap((points) => [
    ...points.map(({ x, band }) => [x, band[upper]]),
    ...points.map(({ x, band }) => [x, band[lower]]).reverse(),
    [null, null],
  ]);
  const [x, y] = [0, 1].map((side) => outline.map((point) => point[side]));
  return { x, y, mode: "none", fill: "toself", hoverinfo: "skip" };
}

const POINT_KINDS = ["outlier", "limit"];

function outliers(events, axis, height) {
  const shown = events
    .filter(({ kind }) => POINT_KINDS.includes(kind))
    .map((event) => ({ x: axis.locate(event.index, event.time), y: height(event.value) }))
    .filter(({ x }) => x !== undefined);
  return {
    name: "Outlier",
    x: shown.map(({ x }) => x),
    y: shown.map(({ y }) => y),
    mode: "markers",
    marker: { symbol: "circle-open", size: 13, color: colour("outlier"), line: { width: 2 } },
    hoverinfo: "skip",
  };
}

/** A line where each shift, flatline, run of codes or silence began, and where the clock moved. */
function onsetLines(events, axis) {
  return events.flatMap((event) => {
    const isShift = event.kind === "shift";
    const x = event.since !== undefined
      ? axis.locate(event.since, event.since_time)
      : axis.locate(event.index, event.time);
    if (POINT_KINDS.includes(event.kind) || x === undefined) return [];
    const color = colour(event.since === undefined ? "silent" : "shift");
    const text = isShift ? `Shift in ${event.change}` : capitalised(event.kind);
    return {
      type: "line",
      x0: x,
      x1: x,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color, width: 1.5, dash: "dash" },
      label: {
        text,
        font: { color },
        textposition: "end",
        textangle: 0,
        xanchor: "right",
        yanchor: "top",
        padding: 4,
      },
    };
  });
}
