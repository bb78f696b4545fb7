// A finished joint fit: any two columns together, their correlations, and each one alone.

import { get } from "../api.js";
import { Chart } from "../charts/chart.js";
import { distributionFigure } from "../charts/distribution.js";
import { correlationFigure } from "../charts/matrix.js";
import { pairFigure } from "../charts/pair.js";
import { retryUntilDone } from "../connection.js";
import { shortened, whole } from "../format.js";
import { card, controls, halves, hint, select, stack } from "./basics.js";
import { downloads, fromServer, fromText } from "./downloads.js";

const DRAWS = 3000;

export function jointResult(job, signal) {
  const { marginals, correlations } = job.result;
  const columns = shortened(job.result.columns.map(String));
  const path = `v1/jobs/${job.id}`;
  const cloud = new Chart(signal, "Draws of two columns", "tall");
  const matrix = new Chart(signal, "The rank correlations, as a heat map", "tall");
  const draws = retryUntilDone(signal, () => get(`${path}/samples`, { n: DRAWS, seed: 0 }, signal));
  const axes = ["Across", "Up"].map((label, place) => {
    const choice = select({ "aria-label": label, onchange: drawPair }, [...columns.entries()]);
    choice.value = place;
    return choice;
  });

  async function drawPair() {
    const { values } = await draws;
    cloud.draw((width) =>
      pairFigure(
        values,
        columns,
        axes.map(({ value }) => value),
        width,
      ),
    );
  }

  const alone = columns.map((name, place) => {
    const chart = new Chart(signal, `The distribution of ${name}`);
    chart.draw((width) => distributionFigure([marginals[place]], width));
    return card(name, chart.element);
  });
  drawPair();
  matrix.draw(() => correlationFigure(correlations, columns));
  return stack(
    halves(
      card("Together", controls(axes, hint(`${whole(DRAWS)} draws from the fit`)), cloud.element),
      card("Rank correlations", matrix.element),
    ),
    halves(alone),
    downloads(job, [
      fromText("Result (JSON)", "result.json", () => JSON.stringify(job.result)),
      fromServer("Model (JSON)", "model.json", `${path}/model`),
    ]),
  );
}
