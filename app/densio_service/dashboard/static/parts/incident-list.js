// The fleet's incidents: all that are open, the gravest first, or those that have closed.

import { get } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { capitalised, counted } from "../format.js";
import { revise } from "../place.js";
import { badge, button, card, chip, controls, when } from "./basics.js";
import { entryList, incidentEntry, SEVERITIES } from "./events.js";

const REFRESH_SECONDS = 2;
const CLOSED_PER_PAGE = 200;
/** So many of one kind, in one folder of names, fold into one entry. */
const MIN_GROUP = 5;
/** The list holds still under a pointer for this long, since one may be left there for good. */
const HOLD_MS = 15_000;

export function incidentList(signal, query) {
  const filters = h("div");
  const list = h("div", { onpointermove: () => (pointedAt = performance.now()) });
  let [pointedAt, closedPages, drawn] = [-Infinity, 1, null];

  /** Those of the first `pages`, the newest first, and whether there are more. */
  async function fetchPages(selection, pages) {
    const found = [];
    let before;
    do {
      const { incidents, next } = await get("v1/incidents", { ...selection, before }, signal);
      before = next && incidents[0].id;
      found.push(...incidents.reverse());
    } while (before && --pages);
    return [found, Boolean(before)];
  }

  const refresh = poll(signal, REFRESH_SECONDS, async () => {
    const chosen = query.incidents;
    const [open] = await fetchPages({ status: "open" }, Infinity);
    const of = (severity) => open.filter((incident) => incident.severity === severity);
    const [shown, hasMore] =
      chosen === "closed"
        ? await fetchPages({ status: "closed", limit: CLOSED_PER_PAGE }, closedPages)
        : [(SEVERITIES.includes(chosen) ? [chosen] : SEVERITIES).flatMap(of)];
    const counts = SEVERITIES.map((name) => filter(name, capitalised(name), of(name).length));
    update(filters, controls(filter("", "Open", open.length), counts, filter("closed", "Closed")));

    const view = `${chosen} ${closedPages}`;
    if (view === drawn && list.matches(":hover") && performance.now() - pointedAt < HOLD_MS) return;
    drawn = view;
    const none = chosen ? "None." : "All is well: no incident is open.";
    update(list, entryList("Incidents", grouped(shown), none), hasMore && earlier());
  });

  const earlier = () => button("Show earlier ones", () => refresh(closedPages++));

  function filter(name, title, count) {
    const choose = () => refresh(revise(query, { incidents: name }));
    return count !== 0 || !name || name === query.incidents
      ? chip(title, count, name, name === (query.incidents ?? ""), choose)
      : null;
  }

  return card("Incidents", filters, list);
}

function grouped(incidents) {
  const folderOf = ({ stream }) => stream.slice(0, stream.lastIndexOf("/") + 1);
  const keyOf = (incident) => [incident.severity, incident.kind, folderOf(incident)].join();
  const groups = Map.groupBy(incidents, keyOf);
  return incidents.flatMap((incident) => {
    const { severity, kind } = incident;
    const key = keyOf(incident);
    const members = groups.get(key);
    if (members.length < MIN_GROUP) return incidentEntry(incident);
    if (incident !== members[0]) return [];
    const where = folderOf(incident) && [" under ", h("bdi", {}, folderOf(incident))];
    const summary = h("summary", {}, counted(members.length, "incident"), where);
    const inner = h(
      "ol",
      {},
      members.map((member) => incidentEntry(member)),
    );
    const badges = h("div", {}, badge(severity), badge(kind, "plain"), when(incident.opened));
    return h("li", { "data-key": key }, badges, h("details", {}, summary, inner));
  });
}
