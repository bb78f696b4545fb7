// The row of figures at the top of a stream's page.

import { h } from "../dom.js";
import { capitalised, HOUR, moment, now, percent, range, reading, whole } from "../format.js";
import { tiles, when } from "./basics.js";

const NOT_LEARNED = ["missing", "duplicate", "stale", "rejected"];

export function streamFigures(summary, pdf, forecast) {
  const { value, unit, time, count, model } = summary;
  const outcomes = NOT_LEARNED.filter((outcome) => summary[outcome]);
  const others = outcomes.map((outcome) => `${whole(summary[outcome])} ${outcome}`).join(", ");
  return tiles([
    [
      "Latest",
      shown(value, unit, forecast?.std / 10),
      time !== null && (now() - time < HOUR ? when(time) : moment(time)),
    ],
    ["Next reading", ...expectation(forecast, unit)],
    ["These days", ...expectation(pdf, unit)],
    ["Readings", whole(count), others || `${capitalised(model)} model`],
  ]);
}

const shown = (value, unit, spread) =>
  h("bdi", { class: typeof value }, reading(value, unit, spread));

/** The median and the range of 95%. For labels, flags and the like, the likeliest and its chance. */
function expectation(distribution, unit) {
  if (!distribution) return ["–"];
  const { mean, atoms, quantiles } = distribution;
  const [top, second] = atoms.toSorted((a, b) => b.probability - a.probability);
  const isFlag = top?.probability + (second?.probability ?? 0) >= 0.95;
  if (mean === null || isFlag)
    return [shown(top.value, unit), `${percent(top.probability)} likely`];
  const [low, high] = [quantiles[0.025], quantiles[0.975]];
  return [shown(quantiles[0.5], unit, high - low), `95% from ${range(low, high)}`];
}
