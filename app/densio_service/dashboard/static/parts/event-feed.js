// The fleet's latest events, pushed as they come. Those of a group make one entry.

import { get } from "../api.js";
import { poll, retryUntilDone } from "../connection.js";
import { h, update } from "../dom.js";
import { subscribe } from "../socket.js";
import { card, hint, streamLink } from "./basics.js";
import { eventEntry, groupEntry, timeOf } from "./events.js";

const FETCHED = 500;
const MAX_ENTRIES = 30;
const MAX_MEMBERS = 50;

export function eventFeed(signal) {
  const list = h("ol", { class: "events" });
  const note = h("div");
  const feed = new Feed();

  function draw() {
    const entries = feed.newestFirst();
    const gap = feed.hasGap && hint("Some events passed while this page was away.");
    update(list, entries.map(entry));
    update(
      note,
      gap,
      !entries.length && hint("None yet. Outliers, shifts and silences show here."),
    );
  }

  retryUntilDone(signal, () => get("v1/events", { limit: FETCHED }, signal)).then((first) => {
    feed.add(first);
    const redraw = poll(signal, 5, draw); // Their ages change even if nothing happens.
    subscribe(
      signal,
      () => [{ view: "events", after: feed.last, rate: 2 }],
      (message) => {
        if (message.type !== "events") return;
        feed.add(message);
        redraw();
      },
    );
  });
  return card("Latest events", note, list);
}

function entry({ event, group, members }) {
  if (event) return eventEntry(event, streamLink(event.stream));
  return groupEntry(group, members.toReversed());
}

/** Entries are {event, time}, or {group, members, time}. */
class Feed {
  last = null;
  hasGap = false;
  #entries = new Map();

  add({ events, groups, last, missed }) {
    this.last = last;
    this.hasGap ||= missed;
    for (const event of events) this.#entries.set(event.id, { event, time: timeOf(event) });
    for (const group of groups) {
      const key = `group ${group.id}`;
      const members = this.#entries.get(key)?.members ?? [];
      const joined = events.filter((event) => event.group === group.id).map((event) => event.id);
      for (const id of [...group.members, ...joined]) {
        const member = this.#entries.get(id)?.event;
        if (member && members.length < MAX_MEMBERS) members.push(member);
        this.#entries.delete(id);
      }
      this.#entries.set(key, { group, members, time: group.last });
    }
    const byTime = [...this.#entries].sort(([, a], [, b]) => a.time - b.time);
    this.#entries = new Map(byTime.slice(-MAX_ENTRIES));
  }

  newestFirst() {
    return [...this.#entries.values()].reverse();
  }
}
