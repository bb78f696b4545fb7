// The card with two distributions of a stream: now and next, or one span's over another's.

import { get, nullIf, streamPath } from "../api.js";
import { Chart } from "../charts/chart.js";
import { binned, distributionFigure } from "../charts/distribution.js";
import { h, update } from "../dom.js";
import { counted, DAY, period, WEEK } from "../format.js";
import { cardWith, hint, select } from "./basics.js";
import { LEVELS } from "./outlook.js";

const CHOICES = [
  ["", "Now, and the next reading"],
  ["before", "This span, and the one before"],
  [DAY, "This span, and a day earlier"],
  [WEEK, "This span, and a week earlier"],
  ["pinned", "Pin this span, then move on"],
];

/** In the URL, `compare` is "before", the seconds to go back, or a pinned span as "from,to". */
export function comparison(signal, query, change) {
  const chart = new Chart(signal, "Two distributions, one over the other");
  const choice = select({ "aria-label": "Compare", onchange: choose }, CHOICES);
  const legend = h("div");
  choice.value = query.compare?.includes(",") ? "pinned" : (query.compare ?? "");
  let shown;

  function choose() {
    change({ compare: choice.value === "pinned" ? `${shown.from},${shown.to}` : choice.value });
  }

  function otherSpan({ from, to }) {
    if (choice.value === "pinned") return query.compare.split(",").map(Number);
    const shift = Number(choice.value) || to - from;
    return [from - shift, to - shift];
  }

  async function ofSpan(name, title, [from, to]) {
    const options = { from, to, q: LEVELS };
    const pdf = await get(`${streamPath(name)}/pdf`, options, signal).catch(nullIf(409));
    const note = hint(`${title}: ${period(from, to)}, ${counted(pdf?.count ?? 0, "reading")}.`);
    return [pdf && { ...pdf, title }, note];
  }

  function nowAndNext(pdf, forecast) {
    const note = hint("What it reads these days, and may read next.");
    return [
      [pdf && { ...pdf, title: "These days" }, note],
      [forecast && { ...binned(forecast), title: "Next reading" }],
    ];
  }

  async function draw({ name, unit }, span, pdf, forecast) {
    shown = span;
    const other = choice.value === "pinned" ? "Pinned" : "Earlier";
    const pairs = await (choice.value
      ? Promise.all([
          ofSpan(name, "This span", [span.from, span.to]),
          ofSpan(name, other, otherSpan(span)),
        ])
      : nowAndNext(pdf, forecast));
    const distributions = pairs.map(([distribution]) => distribution).filter(Boolean);
    update(
      legend,
      pairs.map(([, note]) => note),
    );
    chart.element.hidden = !distributions.length;
    if (distributions.length) chart.draw((width) => distributionFigure(distributions, width, unit));
  }

  return { element: cardWith(choice, "Distribution", legend, chart.element), draw };
}
