// All streams, and their latest events.

import { get } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { counted, whole } from "../format.js";
import { hint, emptyState, select } from "../parts/basics.js";
import { eventFeed } from "../parts/event-feed.js";
import { firstStream } from "../parts/first-stream.js";
import { COLUMNS, streamTable } from "../parts/stream-table.js";

const PAGE_LENGTH = 50;
const REFRESH_SECONDS = 2;
/** After the pointer moves over the table, its rows hold still, so that one can be clicked. */
const HOVER_FREEZE_MS = 1500;
const SORTS = COLUMNS.filter(({ sort }) => sort).map(({ sort, title }) => [
  sort,
  `By ${title.toLowerCase()}`,
]);

export function fleetPage({ signal, query }) {
  const search = h("input", {
    type: "search",
    placeholder: "Search by name",
    "aria-label": "Search by name",
    maxlength: 200,
    value: query.get("search"),
    oninput: startOver,
  });
  const sort = select({ "aria-label": "Sort", onchange: startOver }, SORTS);
  sort.value = SORTS.some(([name]) => name === query.get("sort")) ? query.get("sort") : "surprise";
  const total = h("span", { class: "hint" });
  const table = h("div", { onpointermove: () => (hoveredAt = performance.now()) });
  const pager = h("footer", { class: "pager" });
  const list = h("section", { class: "card" }, h("header", {}, search, sort), table, pager);
  const fleet = h("div", { class: "columns", hidden: true }, list, eventFeed(signal));
  const welcome = h("section", { class: "card", hidden: true }, firstStream());

  /** The query of each page up to the one shown, since the server only tells the next. */
  let pageQueries = [firstPage()];
  let shown = null;
  let hoveredAt = -Infinity;

  const refresh = poll(signal, REFRESH_SECONDS, async () => {
    const wanted = pageQueries.at(-1);
    const page = await get("v1/streams", wanted, signal);
    const isHovering = wanted === shown && performance.now() - hoveredAt < HOVER_FREEZE_MS;
    if (wanted !== pageQueries.at(-1) || isHovering) return;
    if (!page.streams.length && pageQueries.length > 1) return turnTo(pageQueries.slice(0, -1));
    shown = wanted;
    draw(page);
  });

  function firstPage() {
    return { search: search.value, sort: sort.value, limit: PAGE_LENGTH };
  }

  function startOver() {
    const choices = new URLSearchParams({ search: search.value, sort: sort.value });
    history.replaceState(null, "", `#/?${choices}`);
    turnTo([firstPage()]);
  }

  function sortBy(name) {
    sort.value = name;
    startOver();
  }

  function turnTo(pages) {
    pageQueries = pages;
    refresh();
  }

  function draw(page) {
    const isEmpty = !page.total && !search.value;
    [fleet.hidden, welcome.hidden] = [isEmpty, !isEmpty];
    update(total, !isEmpty && counted(page.total, search.value ? "matching stream" : "stream"));
    const noMatch = emptyState("No stream matches", hint("Try a shorter part of its name."));
    update(table, page.total ? streamTable(page.streams, sort.value, sortBy) : noMatch);
    update(pager, page.total > PAGE_LENGTH && pageControls(page));
  }

  function pageControls({ streams, total, next }) {
    const before = (pageQueries.length - 1) * PAGE_LENGTH;
    const button = (text, pages) =>
      h("button", { type: "button", disabled: !pages, onclick: () => turnTo(pages) }, text);
    return [
      hint(`${whole(before + 1)}–${whole(before + streams.length)} of ${whole(total)}`),
      button("Previous", pageQueries.length > 1 && pageQueries.slice(0, -1)),
      button("Next", next && [...pageQueries, new URL(next, location.href).searchParams]),
    ];
  }

  const top = h("header", { class: "heading" }, h("h1", {}, "Streams"), total);
  return h("div", {}, top, fleet, welcome);
}
