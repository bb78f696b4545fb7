// What needs attention, and all streams.

import { get, nullIf, streamPath } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { capitalised, counted, whole } from "../format.js";
import { button, chip, controls, emptyState, hint, select } from "../parts/basics.js";
import { onDrop } from "../parts/file-form.js";
import { firstStream } from "../parts/first-stream.js";
import { incidentList } from "../parts/incident-list.js";
import { COLUMNS, streamTable } from "../parts/stream-table.js";
import { fleetPlace, revise } from "../place.js";
import { streamsForm } from "./file.js";

const PAGE_LENGTH = 50;
const REFRESH_SECONDS = 2;
const SORTS = COLUMNS.map(({ sort }) => sort).filter(Boolean);
const STATUSES =
  "limit outlier shift stuck code silent maintenance warming_up frozen unwatched normal";

export function fleetPage({ signal, session, query, canWrite }) {
  const search = h("input", {
    type: "search",
    placeholder: "Search by name",
    "aria-label": "Search by name",
    maxlength: 200,
    value: query.search,
    oninput: () => startOver({ search: search.value }),
  });
  const sort = select(
    { "aria-label": "Sort", onchange: () => sortBy(sort.value) },
    SORTS.map((name) => [name, `By ${name}`]),
  );
  sort.value = SORTS.includes(query.sort) ? query.sort : "severity";
  const [total, statuses, rows] = [
    h("span", { class: "hint" }),
    h("div"),
    h("div", { class: "fleet" }),
  ];
  const pager = h("footer", { class: "pager" });
  const list = h(
    "section",
    { class: "card" },
    h("header", {}, search, sort),
    statuses,
    rows,
    pager,
  );
  const fleet = h("div", { class: "columns", hidden: true }, incidentList(signal, query), list);
  const welcome = h("section", { class: "card", hidden: true }, firstStream());
  const lastPlace = fleetPlace.get();
  let shown = null;

  /** "rank name" of the last row of each earlier page, since the server only tells the next. */
  const pageEnds = () => query.after?.split("\n") ?? [];

  function selection() {
    const [, rank, after] =
      pageEnds()
        .at(-1)
        ?.match(/^(\S+) (.*)/) ?? [];
    const { search, status } = query;
    return { search, status, sort: sort.value, rank, after, limit: PAGE_LENGTH, tally: true };
  }

  const refresh = poll(signal, REFRESH_SECONDS, async () => {
    const view = JSON.stringify(selection());
    const page = await get("v1/streams", selection(), signal);
    const isPointedAt = matchMedia("(hover)").matches && rows.querySelector("tbody:hover");
    if (isPointedAt && view === shown.view) page.streams = await inSameOrder(page.streams);
    if (view !== JSON.stringify(selection())) return;
    if (!page.streams.length && query.after) return turnTo(pageEnds().slice(0, -1));
    draw(page);
    if (!shown && lastPlace.href === here()) scrollTo(0, lastPlace.scroll);
    shown = { view, names: page.streams.map(({ name }) => name) };
    keepPlace();
  });

  /** The rows that are shown, brought up to date, so that none moves under the pointer. */
  async function inSameOrder(streams) {
    const summaries = shown.names.map(
      (name) =>
        streams.find((stream) => stream.name === name) ??
        get(streamPath(name), {}, signal).catch(nullIf(404)),
    );
    return (await Promise.all(summaries)).filter(Boolean);
  }

  const here = () => location.hash || "#/";
  const keepPlace = () => shown && /^#\/(\?|$)/.test(here()) && fleetPlace.set(here(), scrollY);
  const startOver = (changes) => refresh(revise(query, { ...changes, after: null }));
  const turnTo = (ends) => refresh(revise(query, { after: ends.join("\n") }));
  const sortBy = (name) => startOver({ sort: (sort.value = name) });

  function draw(page) {
    const isFiltered = query.search || query.status;
    const isEmpty = !page.total && !isFiltered;
    [fleet.hidden, welcome.hidden] = [isEmpty, !isEmpty];
    update(total, !isEmpty && counted(page.total, isFiltered ? "matching stream" : "stream"));
    update(
      statuses,
      controls(STATUSES.split(" ").map((name) => filter(name, page.statuses[name]))),
    );
    const noMatch = emptyState("No stream matches", hint("Try fewer words, or another status."));
    update(rows, page.total ? streamTable(page.streams, sort.value, sortBy) : noMatch);
    update(pager, (page.next || query.after) && pageControls(page));
  }

  function filter(status, count = 0) {
    const isChosen = status === query.status;
    const toggle = () => startOver({ status: isChosen ? null : status });
    return (count > 0 || isChosen) && chip(capitalised(status), count, status, isChosen, toggle);
  }

  function pageControls({ streams, total, next }) {
    const [ends, following] = [pageEnds(), new URL(next, location.href).searchParams];
    const before = ends.length * PAGE_LENGTH;
    const end = `${following.get("rank")} ${following.get("after")}`;
    return [
      hint(`${whole(before + 1)}–${whole(before + streams.length)} of ${whole(total)}`),
      button("Previous", () => turnTo(ends.slice(0, -1)), { disabled: !before }),
      button("Next", () => turnTo([...ends, end]), { disabled: !next }),
    ];
  }

  addEventListener("scroll", keepPlace, { signal });
  if (canWrite) {
    onDrop(signal, (files) => {
      streamsForm(session).take(files);
      location.hash = "#/file";
    });
  }
  const add = canWrite && h("a", { class: "actions", href: "#/file" }, "Add a file");
  const top = h("header", { class: "heading" }, h("h1", {}, "Streams"), total, add);
  return h("div", {}, top, fleet, welcome);
}
