// The row of figures at the top of a stream's page.

import { h } from "../dom.js";
import { capitalised, expectedRange, percent, reading, whole } from "../format.js";
import { tiles, when } from "./basics.js";

const NOT_LEARNED = ["missing", "duplicate", "stale", "rejected"];

export function streamFigures(summary, pdf, forecast) {
  const outcomes = NOT_LEARNED.filter((outcome) => summary[outcome]);
  const others = outcomes.map((outcome) => `${whole(summary[outcome])} ${outcome}`).join(", ");
  return tiles([
    ["Latest", h("bdi", {}, reading(summary.value, summary.unit)), when(summary.updated)],
    ["Next reading", ...expectation(forecast, summary.unit)],
    ["These days", ...expectation(pdf, summary.unit)],
    ["Readings", whole(summary.count), others || `${capitalised(summary.model)} model`],
  ]);
}

/** The median and the range of 95%, or the likeliest label and its probability. */
function expectation(distribution, unit) {
  if (!distribution) return ["–"];
  const { mean, atoms, quantiles } = distribution;
  if (mean === null) {
    const top = atoms.reduce((a, b) => (b.probability > a.probability ? b : a));
    return [h("bdi", {}, top.value), `${percent(top.probability)} likely`];
  }
  return expectedRange(quantiles[0.025], quantiles[0.5], quantiles[0.975], unit);
}
