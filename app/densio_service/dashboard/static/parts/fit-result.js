// A finished fit: its distribution and, for a transition fit, the one that follows a chosen value.

import { get } from "../api.js";
import { Chart } from "../charts/chart.js";
import { distributionFigure } from "../charts/distribution.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { number, percent, whole } from "../format.js";
import { card, field, halves, notice, tiles } from "./basics.js";
import { downloads, fromText, fromServer } from "./downloads.js";

const SLIDER_STEPS = 100;
const METHODS = { auto: "Automatic", kernel: "Kernels", mlp: "MLP", transition: "Transition" };

export function fitResult({ id, kind, result }, signal) {
  const { fit, mean, std, quantiles } = result;
  const path = `v1/jobs/${id}`;
  const chart = new Chart(signal, "The fitted distribution", "tall");
  const slider = kind === "transition" && givenSlider(path, result, chart, signal);
  if (!slider) chart.draw(() => distributionFigure(result));
  const formatValue = (value) => number(value, quantiles[0.75] - quantiles[0.25] || std);
  const levels = Object.entries(quantiles).map(([q, x]) => [percent(Number(q)), formatValue(x)]);
  return h(
    "div",
    {},
    !fit.converged && notice("warning", "The fit stopped before it had converged."),
    tiles([
      ["Mean", formatValue(mean)],
      ["Standard deviation", number(std, std)],
      ["Values", whole(fit.count), fit.missing > 0 && `and ${whole(fit.missing)} missing`],
      ["Method", METHODS[fit.method]],
    ]),
    h(
      "div",
      { class: "stack" },
      card("Distribution", slider, chart.element),
      halves(
        card("Quantiles", h("div", { class: "quantiles" }, tiles(levels))),
        downloads([
          fromText("Curve (CSV)", "density.csv", () => asCsv(result)),
          fromText("Result (JSON)", "result.json", () => JSON.stringify(result)),
          fromServer("Model (JSON)", "model.json", `${path}/model`),
        ]),
      ),
    ),
  );
}

export function jointResult({ id, result }, signal) {
  const cards = result.columns.map((name, place) => {
    const chart = new Chart(signal, `The distribution of ${name}`);
    chart.draw(() => distributionFigure(result.marginals[place]));
    return card(name, chart.element);
  });
  const model = fromServer("Model (JSON)", "model.json", `v1/jobs/${id}/model`);
  return h("div", { class: "stack" }, cards, downloads([model]));
}

function givenSlider(path, marginal, chart, signal) {
  const { atoms, quantiles, std } = marginal;
  const [low, high] = [quantiles[0.01], quantiles[0.99]];
  const evenly = (_, step) => low + ((high - low) * step) / SLIDER_STEPS;
  const isDiscrete = marginal.fit.marginal.discrete;
  const stops = isDiscrete
    ? atoms.map(({ value }) => value)
    : Array.from({ length: SLIDER_STEPS + 1 }, evenly);
  const middle = Math.max(
    stops.findIndex((stop) => stop >= quantiles[0.5]),
    0,
  );
  const slider = h("input", { type: "range", min: 0, max: stops.length - 1, value: middle });
  const label = h("span");
  let drawn = null;

  slider.oninput = poll(signal, 2, async () => {
    const given = stops[slider.value];
    if (given === drawn) return;
    slider.ariaValueText = number(given, std);
    update(label, `Previous value: ${slider.ariaValueText}`);
    const next = await get(`${path}/pdf`, { given }, signal);
    const title = `After ${number(given, std)}`;
    chart.draw(() => distributionFigure({ ...marginal, title: "All values" }, { ...next, title }));
    drawn = given;
  });
  return field(label, slider);
}

/** A row for each point of the curve, and for each atom. */
function asCsv({ x, pdf, cdf, atoms }) {
  const rows = new Map(x.map((at, place) => [at, [at, pdf[place], cdf[place], 0]]));
  for (const { value, probability } of atoms) {
    rows.set(value, (rows.get(value) ?? [value, "", "", 0]).with(3, probability));
  }
  return ["x,pdf,cdf,atom", ...[...rows.values()].sort(([a], [b]) => a - b), ""].join("\n");
}
