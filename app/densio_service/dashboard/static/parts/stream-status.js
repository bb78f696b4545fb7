// How a stream is doing, from its summary.

import { h } from "../dom.js";
import { badge } from "./basics.js";
import { timeOf } from "./events.js";

/** How long an event stays a stream's status. */
const RECENT_SECONDS = 300;

export function statusBadges({ silent, warming_up, frozen, last_event: event }) {
  const isRecent =
    event && event.kind !== "silent" && Date.now() / 1000 - timeOf(event) < RECENT_SECONDS;
  const badges = [
    silent && badge("silent"),
    isRecent && badge(event.kind),
    warming_up && badge("warming up", "plain"),
    frozen && badge("frozen", "plain"),
  ].filter(Boolean);
  return h("span", { class: "badges" }, badges.length ? badges : badge("normal"));
}
