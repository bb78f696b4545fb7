// How a stream is doing, from its summary.

import { h } from "../dom.js";
import { badge } from "./basics.js";
import { timeOf } from "./events.js";

/** An event stays a stream's status for this long. */
const NEWS_SECONDS = 300;

export function statusBadges({ silent, warming_up, frozen, last_event: event }) {
  const isNews =
    event && event.kind !== "silent" && Date.now() / 1000 - timeOf(event) < NEWS_SECONDS;
  const badges = [
    silent && badge("silent"),
    isNews && badge(event.kind),
    warming_up && badge("warming up", "plain"),
    frozen && badge("frozen", "plain"),
  ].filter(Boolean);
  return h("span", { class: "badges" }, badges.length ? badges : badge("normal"));
}
