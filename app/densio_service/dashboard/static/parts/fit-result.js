// A finished fit: its distribution or, for a transition fit, the one that follows a chosen value.

import { get } from "../api.js";
import { Chart } from "../charts/chart.js";
import { distributionFigure } from "../charts/distribution.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { number, percent, whole } from "../format.js";
import { card, controls, halves, notice, numberIn, numberInput, stack, tiles } from "./basics.js";
import { downloads, fromServer, fromText } from "./downloads.js";

const SLIDER_STEPS = 100;
const METHODS = { auto: "Automatic", kernel: "Kernels", mlp: "MLP", transition: "Transition" };

export function fitResult(job, signal) {
  const { id, kind, result } = job;
  const { fit } = result;
  const path = `v1/jobs/${id}`;
  const chart = new Chart(signal, "The fitted distribution", "tall");
  const [figures, levels] = [h("div"), h("div", { class: "quantiles" })];
  let shown;

  function draw(distribution, given) {
    shown = distribution;
    const { mean, std, quantiles } = shown;
    const value = (x) => number(x, quantiles[0.75] - quantiles[0.25] || std);
    const after = given === undefined ? null : `After ${number(given)}`;
    const curves = after
      ? [
          { ...result, title: "All values" },
          { ...shown, title: after },
        ]
      : [shown];
    chart.draw((width) => distributionFigure(curves, width));
    update(
      levels,
      tiles(Object.entries(quantiles).map(([q, x]) => [percent(Number(q)), value(x)])),
    );
    update(
      figures,
      tiles([
        ["Mean", value(mean), after],
        ["Standard deviation", number(std, std), after],
        ["Values", whole(fit.count), fit.missing > 0 && `and ${whole(fit.missing)} missing`],
        ["Method", METHODS[fit.method]],
      ]),
    );
  }

  draw(result);
  return h(
    "div",
    {},
    !fit.converged && notice("warning", "The fit stopped before it had converged."),
    figures,
    stack(
      card(
        "Distribution",
        kind === "transition" && previousValue(path, result, draw, signal),
        chart.element,
      ),
      halves(
        card("Quantiles", levels),
        downloads(job, [
          fromText("Curve (CSV)", "density.csv", () => asCsv(shown)),
          fromText("Result (JSON)", "result.json", () => JSON.stringify(shown)),
          fromServer("Model (JSON)", "model.json", `${path}/model`),
        ]),
      ),
    ),
  );
}

/** A field and a slider. `draw` is given the distribution that follows their value. */
function previousValue(path, { atoms, quantiles, std, fit }, draw, signal) {
  const [low, high] = [quantiles[0.01], quantiles[0.99]];
  const rounded = (x) => Number(number(x, std).replaceAll(",", "").replaceAll("−", "-"));
  const evenly = (_, step) => rounded(low + ((high - low) * step) / SLIDER_STEPS);
  const stops = fit.marginal.discrete
    ? atoms.map(({ value }) => value)
    : Array.from({ length: SLIDER_STEPS + 1 }, evenly);
  const placeOf = (value) =>
    Math.max(
      stops.findLastIndex((stop) => stop <= value),
      0,
    );
  const value = placeOf(quantiles[0.5]);
  const slider = h("input", {
    type: "range",
    max: stops.length - 1,
    value,
    "aria-label": "Slide it",
  });
  const typed = numberInput({ value: stops[value] });
  let drawn = null;

  const refresh = poll(signal, 2, async () => {
    const given = numberIn(typed);
    if (given === null || given === drawn) return;
    [slider.value, slider.ariaValueText] = [placeOf(given), number(given)];
    draw(await get(`${path}/pdf`, { given }, signal), given);
    drawn = given;
  });
  typed.oninput = refresh;
  slider.oninput = () => refresh((typed.value = stops[slider.value]));
  return controls(h("label", { class: "choice" }, "Previous value", typed), slider);
}

/** A row for each point of the curve, and for each atom. */
function asCsv({ x, pdf, cdf, atoms }) {
  const rows = new Map(x.map((at, place) => [at, [at, pdf[place], cdf[place], 0]]));
  for (const { value, probability } of atoms) {
    rows.set(value, (rows.get(value) ?? [value, "", "", 0]).with(3, probability));
  }
  return ["x,pdf,cdf,atom", ...[...rows.values()].sort(([a], [b]) => a - b), ""].join("\n");
}
