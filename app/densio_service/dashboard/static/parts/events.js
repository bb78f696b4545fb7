// Incidents and events, as entries of a list. Each links to its moment.

import { h } from "../dom.js";
import { duration, moment, now, relative } from "../format.js";
import { assetHref, streamHref } from "../place.js";
import { badge, hint, nameLink } from "./basics.js";

export const SEVERITIES = ["critical", "warning", "info"];

/** When its trouble began. */
export const onsetOf = (incident) =>
  Math.min(incident.events[0].since_time ?? Infinity, incident.opened);

function lengthOf(incident) {
  const { kind, events, opened, closed } = incident;
  // A silence is noticed some time after it began.
  const start = kind === "silent" && events.length === 1 ? onsetOf(incident) : opened;
  return closed ? `lasted ${duration(closed - start)}` : `for ${duration(now() - start)}`;
}

const hrefOf = ({ stream, asset }, at) => (asset ? assetHref(asset) : streamHref(stream, { at }));

export function incidentEntry(incident, isNamed = true) {
  const { id, stream, severity, kind, opened, closed, message } = incident;
  const text = closed ? `${relative(opened)}, ${lengthOf(incident)}` : lengthOf(incident);
  const time = h("time", { title: moment(opened) }, text);
  return h(
    "li",
    { "data-key": `incident ${id}` },
    h(
      "div",
      {},
      badge(severity),
      badge(kind, "plain"),
      h("a", { class: "when", href: hrefOf(incident, opened) }, time),
    ),
    isNamed && nameLink(stream, hrefOf(incident, closed && opened)),
    closed && h("p", {}, incident.events[0].message),
    closed ? hint(message) : h("p", {}, message),
  );
}

export function eventEntry(event) {
  const { kind, live, time, message, suspects } = event;
  const href = suspects?.length
    ? streamHref(suspects[0].stream, { at: time })
    : hrefOf(event, time);
  return h(
    "li",
    {},
    h(
      "div",
      {},
      badge(kind),
      !live && badge("history"),
      h("a", { class: "when", href }, h("time", {}, moment(time))),
    ),
    h("p", {}, message),
  );
}

export const entryList = (label, entries, ifNone) =>
  entries.length ? h("ol", { class: "events", "aria-label": label }, entries) : hint(ifNone);
