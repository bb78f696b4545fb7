// A finished separation: its sources, and how they were mixed.

import { Problem, request } from "../api.js";
import { Chart } from "../charts/chart.js";
import { mixingFigure } from "../charts/matrix.js";
import { sourceFigure } from "../charts/source.js";
import { retryUntilDone } from "../connection.js";
import { h } from "../dom.js";
import { capitalised, shortened, whole } from "../format.js";
import { card, halves, hint, notice, stack, tiles } from "./basics.js";
import { downloads, fromText, fromServer } from "./downloads.js";

const MAX_SOURCES = 12;
/** Only the start of a long recording is fetched to be drawn, which is 8 MB at most. */
const MAX_NUMBERS = 1_000_000;
const FORMATS = { csv: "CSV", wav: "WAV", npy: ".npy" };
/** In bytes: where a .npy file has the length of its header, and the header itself. */
const NPY = { lengthAt: 8, headerAt: 10, longestHeader: 1024 };

export function separationResult(job, signal) {
  const { id, result } = job;
  const { mixing, densities, rows, notes } = result;
  const path = `v1/jobs/${id}`;
  const drawnRows = Math.min(rows, Math.floor(MAX_NUMBERS / densities.length));
  const charts = densities
    .slice(0, MAX_SOURCES)
    .map((_, source) => new Chart(signal, `Source ${source}, and its density`, "strip"));
  const matrix = new Chart(signal, "The mixing matrix, as a heat map");
  matrix.draw(() => mixingFigure(mixing, result.channels && shortened(result.channels)));
  retryUntilDone(signal, () => firstNumbers(path, drawnRows * densities.length, signal)).then(
    (numbers) => {
      charts.forEach((chart, source) => {
        const samples = numbers.filter((_, place) => place % densities.length === source);
        chart.draw(() => sourceFigure(samples, densities[source]));
      });
    },
  );

  const isTruncated = drawnRows < rows || charts.length < densities.length;
  const extent = `The first ${whole(drawnRows)} samples of the first ${charts.length} sources.`;
  return h(
    "div",
    {},
    notes.map((note) => notice(result.converged ? "plain" : "warning", note)),
    tiles([
      ["Sources", densities.length, `from ${mixing.length} channels`],
      ["Samples", whole(rows)],
      ["Dependence left", result.dependence.toFixed(3), "nats; near 0 is good"],
      ["Mixing", capitalised(result.model), result.converged ? "converged" : "not converged"],
    ]),
    stack(
      card(
        "Sources",
        isTruncated && hint(extent),
        charts.map((chart, source) => [h("h3", {}, `Source ${source}`), chart.element]),
      ),
      halves(
        card("Mixing matrix", matrix.element),
        downloads(job, [
          ...Object.entries(FORMATS).map(([format, title]) =>
            fromServer(`Sources (${title})`, `sources.${format}`, `${path}/sources`, { format }),
          ),
          fromText("Result (JSON)", "result.json", () => JSON.stringify(result)),
          fromServer("Model (JSON)", "model.json", `${path}/model`),
        ]),
      ),
    ),
  );
}

/** The start of the sources, from their .npy file: a header, and then float64 row by row. */
async function firstNumbers(path, count, signal) {
  const reader = (await request(`${path}/sources`, { format: "npy" }, { signal })).body.getReader();
  const chunks = [];
  let size = 0;
  while (size < NPY.longestHeader + Float64Array.BYTES_PER_ELEMENT * count) {
    const { value, done } = await reader.read().catch(() => Promise.reject(new Problem(0)));
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  await reader.cancel();
  const bytes = await new Blob(chunks).arrayBuffer();
  const headerLength = new DataView(bytes).getUint16(NPY.lengthAt, true);
  return new Float64Array(bytes, NPY.headerAt + headerLength, count);
}
