// An event, or a group of them, as an entry of a list.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { badge, streamLink, when } from "./basics.js";

/** An event from loaded history is dated by its reading, not by the loading. */
export const timeOf = (event) => (event.live ? event.raised : event.time);

export const eventEntry = (event, title = null) =>
  h(
    "li",
    { "data-key": event.id },
    h("div", {}, badge(event.kind), !event.live && badge("history"), when(timeOf(event))),
    title,
    h("p", {}, event.message),
  );

/** `members` are those of its events that we have, which may not be all. */
export function groupEntry(group, members) {
  const which = members.length < group.size ? `${members.length} of its` : "Its";
  const kinds = Object.entries(group.kinds).map(([kind, count]) =>
    badge(`${kind} × ${whole(count)}`, kind),
  );
  const search = `#/?${new URLSearchParams({ search: group.prefix, sort: "surprise" })}`;
  return h(
    "li",
    { "data-key": `group ${group.id}` },
    h("div", {}, kinds, when(group.last)),
    h("p", {}, group.message),
    h(
      "details",
      {},
      h("summary", {}, `${which} events`),
      h(
        "ol",
        {},
        members.map((event) => eventEntry(event, streamLink(event.stream))),
      ),
      group.prefix && h("a", { href: search }, "Search for ", h("bdi", {}, group.prefix)),
    ),
  );
}
