// What a page shows is in its URL, so that it survives a reload and can be shared.

import { withQuery } from "./api.js";

const FLEET = "densio-fleet";

/** Changes the page's `query`, and its URL. An empty value removes an option. */
export function revise(query, changes) {
  Object.assign(query, changes);
  for (const name in changes) if ([null, ""].includes(query[name])) delete query[name];
  history.replaceState(null, "", withQuery(location.hash.split("?")[0] || "#/", query));
}

export const streamHref = (name, query = {}) =>
  withQuery(`#/streams/${encodeURIComponent(name)}`, query);

export const assetHref = (name) => `#/assets/${encodeURIComponent(name)}`;

/** Where this tab last was in the fleet's list. */
export const fleetPlace = {
  get: () => JSON.parse(sessionStorage.getItem(FLEET)) ?? { href: "#/", scroll: 0 },
  set: (href, scroll) => sessionStorage.setItem(FLEET, JSON.stringify({ href, scroll })),
};
