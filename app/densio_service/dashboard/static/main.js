// Shows the page that the URL's fragment names. Each page is a function that builds its elements
// and keeps them fresh until its `signal` is aborted.

import { roleOf } from "./api.js";
import { retryUntilDone } from "./connection.js";
import { h } from "./dom.js";
import { fleetPage } from "./pages/fleet.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { signInPage } from "./pages/sign-in.js";
import { streamPage } from "./pages/stream.js";
import { emptyState } from "./parts/basics.js";
import { token } from "./token.js";

const ROUTES = [
  { pattern: /^\/?$/, section: "streams", page: fleetPage },
  { pattern: /^\/streams\/(.+)$/, section: "streams", page: streamPage },
  { pattern: /^\/jobs$/, section: "jobs", page: jobsPage },
  { pattern: /^\/jobs\/(\w+)$/, section: "jobs", page: jobPage },
];

const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let visit = null;

async function show() {
  const isFirst = !visit;
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const role = await retryUntilDone(signal, () => roleOf(token.get(), signal));
  const { page, section, ...place } = role === "anonymous" ? { page: signInPage } : route();
  main.replaceChildren(page({ ...place, signal, canWrite: role === "writer" }));

  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Densio`;
  signOut.hidden = role === "anonymous" || !token.get();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = section && link.dataset.section === section ? "page" : null;
  }
  // As after loading a page, the keyboard and screen readers start from its top.
  heading.tabIndex = -1;
  (main.querySelector("[autofocus]") ?? (isFirst ? null : heading))?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const found = ROUTES.find(({ pattern }) => pattern.test(path));
  try {
    const subject = decodeURIComponent(path.match(found.pattern)[1] ?? "");
    return { ...found, subject, query: new URLSearchParams(query) };
  } catch {
    return { page: lostPage }; // No route matches, or the name is not percent-encoded.
  }
}

function lostPage() {
  const home = h("a", { href: "#/" }, "See all streams");
  return h("div", {}, h("h1", {}, "Not found"), emptyState("There is no such page", home));
}

signOut.onclick = () => token.set("");
token.onchange = show;
addEventListener("hashchange", show);
show();
