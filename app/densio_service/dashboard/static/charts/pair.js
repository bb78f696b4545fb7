// Draws from a joint fit, two columns at a time.

import { numberAxis, padded } from "./axes.js";
import { colour, plain } from "./chart.js";

/** Rows of two columns, as a cloud. */
export function pairFigure(rows, columns, [across, up], width) {
  const [x, y] = [across, up].map((column) => rows.map((row) => row[column]));
  const axis = (values, column, room) => ({
    ...numberAxis(...padded(bulk(values)), room),
    title: { text: plain(columns[column]) },
  });
  const marker = { size: 4, color: colour("accent"), opacity: 0.3 };
  const layout = { xaxis: axis(x, across, width), yaxis: axis(y, up) };
  return { data: [{ x, y, mode: "markers", marker, hoverinfo: "skip" }], layout };
}

/** Without the outermost few, which would squash the rest. */
function bulk(values) {
  const tail = Math.ceil(values.length / 1000);
  return values.toSorted((a, b) => a - b).slice(tail, -tail);
}
