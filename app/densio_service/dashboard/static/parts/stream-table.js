// One page of the fleet. The server searches, sorts and pages, so a large fleet costs no more.

import { h } from "../dom.js";
import { reading, whole } from "../format.js";
import { statusBadges, streamLink, when } from "./basics.js";

/** The surprise that fills its bar. At 1, readings have gone all the way to an event. */
const FULL_BAR_SURPRISE = 2;

/** `kind` is the cells' classes in styles/data.css, and `sort` the server's name for the order. */
export const COLUMNS = [
  { title: "Stream", sort: "name", cell: ({ name }) => streamLink(name) },
  { title: "Status", kind: "roomy", cell: statusBadges },
  {
    title: "Latest",
    kind: "figure roomy",
    cell: ({ value, unit }) => h("bdi", {}, reading(value, unit)),
  },
  {
    title: "Surprise",
    help: "How unusual the recent readings were: about 0.4 when steady, and 1 at an event.",
    sort: "surprise",
    kind: "figure wide roomy",
    cell: surpriseBar,
  },
  { title: "Readings", sort: "count", kind: "figure wide", cell: ({ count }) => whole(count) },
  { title: "Updated", sort: "updated", kind: "figure wide", cell: ({ updated }) => when(updated) },
];

export const streamTable = (streams, sort, onSort) =>
  h(
    "table",
    { class: "fleet", "aria-label": "Streams" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        COLUMNS.map((column) => title(column, sort, onSort)),
      ),
    ),
    h("tbody", {}, streams.map(row)),
  );

function title(column, sort, onSort) {
  const order = column.sort === sort && (sort === "name" ? "ascending" : "descending");
  const button = h("button", { type: "button", onclick: () => onSort(column.sort) }, column.title);
  const attributes = { scope: "col", class: column.kind, title: column.help, "aria-sort": order };
  return h("th", attributes, column.sort ? button : column.title);
}

const row = (stream) =>
  h(
    "tr",
    { "data-key": stream.name },
    COLUMNS.map(({ kind, cell }) => h("td", { class: kind }, cell(stream))),
  );

function surpriseBar({ surprise }) {
  const bar = h("progress", { max: FULL_BAR_SURPRISE, value: surprise, "aria-hidden": "true" });
  return h("span", { class: "surprise" }, bar, h("span", {}, surprise.toFixed(2)));
}
