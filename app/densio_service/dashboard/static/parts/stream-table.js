// One page of the fleet. The server searches, sorts and pages, so a large fleet costs no more.

import { h } from "../dom.js";
import { reading, whole } from "../format.js";
import { button, nameLink, statusBadges, table, when } from "./basics.js";

/** The surprise that fills its bar. At 1, readings have gone all the way to an event. */
const FULL_BAR_SURPRISE = 2;

/** `sort` is the server's name for the column's order. */
export const COLUMNS = [
  { title: "Stream", sort: "name", cell: ({ name }) => nameLink(name) },
  { title: "Status", sort: "severity", kind: "status", cell: statusBadges },
  {
    title: "Latest",
    kind: "figure latest",
    cell: ({ value, unit }) => h("bdi", { class: typeof value }, reading(value, unit)),
  },
  {
    title: "Read",
    help: "The latest reading's own time. It sorts by the last write.",
    sort: "updated",
    kind: "figure wide",
    cell: ({ time }) => time !== null && when(time),
  },
  {
    title: "Surprise",
    help: "How unusual the recent readings were: about 0.4 when steady, and 1 at an event.",
    sort: "surprise",
    kind: "figure wide",
    cell: surpriseBar,
  },
  { title: "Readings", sort: "count", kind: "figure wide", cell: ({ count }) => whole(count) },
];

export function streamTable(streams, chosen, onSort) {
  const columns = COLUMNS.map(({ title, sort, help, ...column }) => {
    const order = sort === chosen && (sort === "name" ? "ascending" : "descending");
    const attributes = { title: help, "aria-sort": order };
    return { ...column, attributes, title: sort ? button(title, () => onSort(sort)) : title };
  });
  return table("Streams", columns, streams, ({ name }) => name);
}

export function surpriseBar({ surprise }) {
  const bar = h("progress", { max: FULL_BAR_SURPRISE, value: surprise, "aria-hidden": "true" });
  return h(
    "span",
    { class: "surprise" },
    bar,
    h("span", {}, surprise.toFixed(surprise < 10 ? 2 : 0)),
  );
}
