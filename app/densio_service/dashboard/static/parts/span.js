// The span of a stream's history that its page shows: choosing it, and fetching its readings.
// In the URL it is `from` and `to`, or `at` a moment, or else the `last` seconds.

import { get, streamPath } from "../api.js";
import { h } from "../dom.js";
import { DAY, duration, HOUR, local, MINUTE, now, WEEK } from "../format.js";
import { button, controls, select } from "./basics.js";

const LATEST_READINGS = 300;
/** A span with more is drawn in bins. Bins of labels say little, so they get more. */
const MAX_READINGS = { numbers: 2000, labels: 20_000 };
const BINS = 600;
/** The steps that are shown on each side of a moment. */
const AROUND_STEPS = 100;
const LENGTHS = [15 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 30 * DAY, 365 * DAY];
/** The years 1000 and 9000, which the server and the fields both take. */
const [EARLIEST, LATEST] = [-30.6e9, 221.8e9];
const NO_SPAN = { last: null, at: null, from: null, to: null };

/** {from, to, isLatest}, with `times` and either `values` or the bins' `min`, `mean` and `max`. */
export async function fetchSpan(summary, query, signal) {
  const fetch = (options) => get(`${streamPath(summary.name)}/observations`, options, signal);
  const span = spanOf(summary, query);
  if (span.from === undefined) {
    const latest = await fetch({ limit: LATEST_READINGS });
    const { times } = latest;
    return { ...latest, ...span, from: Math.min(...times), to: Math.max(span.to, ...times) };
  }
  const { from, to } = span;
  const readings = await fetch({ from, to, limit: MAX_READINGS[summary.kind] });
  return { ...(readings.next ? await fetch({ from, to, points: BINS }) : readings), ...span };
}

function spanOf({ history, silent, cadence, clock_lag, time }, query) {
  const [from, to, at, last] = [query.from, query.to, query.at, query.last].map(Number);
  if (from < to) return { from, to };
  const reach = AROUND_STEPS * (cadence || (history.last - history.first) / history.readings || 1);
  if (Number.isFinite(at)) return { from: at - reach, to: at + reach };
  // A silence shows as a gap that grows. An old file's span ends with the file.
  const end = silent ? Math.max(now() - clock_lag, time) : (time ?? history.last);
  if (query.last === "all")
    return { from: history.first, to: Math.max(end, history.last), isLatest: true };
  return { from: last > 0 ? end - last : undefined, to: end, isLatest: true };
}

/** `change` is given the URL's new options. Call `show` with each span that is drawn. */
export function spanControls(query, change) {
  const lengths = LENGTHS.map((seconds) => [seconds, `Last ${duration(seconds)}`]);
  const preset = select(
    { "aria-label": "Span", onchange: () => change({ ...NO_SPAN, last: preset.value }) },
    [["", "Latest readings"], ...lengths, ["all", "All"], ["chosen", "Chosen span"]],
  );
  preset.lastChild.disabled = true;
  const ends = ["From", "To"].map((label) =>
    h("input", { type: "datetime-local", step: 1, "aria-label": label, onchange: typed }),
  );
  let shown;

  function choose(from, to) {
    if (!(EARLIEST < from && from < to && to < LATEST)) return;
    shown = { from, to };
    change({ ...NO_SPAN, from: Number(from.toFixed(3)), to: Number(to.toFixed(3)) });
  }

  function typed() {
    choose(...ends.map(({ value }) => new Date(value) / 1000));
  }

  /** Moves each end by a multiple of the span's length. */
  function mover(sign, label, start, end) {
    const move = ({ from, to }) => choose(from + start * (to - from), to + end * (to - from));
    return button(sign, () => move(shown), { "aria-label": label, title: label });
  }

  function show(span) {
    shown = span;
    const name = span.isLatest ? (query.last ?? "") : "chosen";
    if (preset.value !== name) preset.value = name; // Setting it would disturb an open list.
    if (ends.includes(document.activeElement)) return;
    [ends[0].value, ends[1].value] = [local(span.from), local(span.to)];
  }

  const moves = controls(
    mover("‹", "Earlier", -0.5, -0.5),
    mover("−", "Zoom out", -0.5, 0.5),
    mover("+", "Zoom in", 0.25, -0.25),
    mover("›", "Later", 0.5, 0.5),
  );
  return { element: controls(preset, moves, controls(ends)), show, choose };
}
