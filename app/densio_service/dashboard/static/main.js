// Shows the page that the URL's fragment names. Each page is a function that builds its elements
// and keeps them fresh until its `signal` is aborted.

import { get, nullIf, roleOf } from "./api.js";
import { poll, retryUntilDone } from "./connection.js";
import { h } from "./dom.js";
import { apiPage } from "./pages/api.js";
import { assetPage } from "./pages/asset.js";
import { assetsPage } from "./pages/assets.js";
import { filePage } from "./pages/file.js";
import { fleetPage } from "./pages/fleet.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { signInPage } from "./pages/sign-in.js";
import { streamPage } from "./pages/stream.js";
import { emptyState } from "./parts/basics.js";
import { token } from "./token.js";

const HEALTH_SECONDS = 3;
const ROUTES = [
  { pattern: /^\/?$/, section: "streams", page: fleetPage },
  { pattern: /^\/streams\/(.+)$/, section: "streams", page: streamPage },
  { pattern: /^\/file$/, section: "streams", page: filePage },
  { pattern: /^\/assets$/, section: "assets", page: assetsPage },
  { pattern: /^\/assets\/(.+)$/, section: "assets", page: assetPage },
  { pattern: /^\/jobs$/, section: "jobs", page: jobsPage },
  { pattern: /^\/jobs\/(\w+)$/, section: "jobs", page: jobPage },
  { pattern: /^\/api$/, section: "api", page: apiPage },
];

const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let session, role, visit;

/** A session lasts as long as its token. Whatever the last one showed or held goes at once. */
async function startSession() {
  for (const ended of [visit, session]) ended?.abort();
  session = new AbortController();
  const { signal } = session;
  role = null;
  main.replaceChildren();
  document.title = "Densio";
  signOut.hidden = !token.get();
  // Even a page that asks for nothing more must show an outage, or that its token has lapsed.
  poll(signal, HEALTH_SECONDS, async () => {
    if (role && role !== (await roleOf(token.get(), signal))) startSession();
    await get("healthz", {}, signal).catch(nullIf(401, 403, 404)); // A proxy may hide it.
  });
  role = await retryUntilDone(signal, () => roleOf(token.get(), signal));
  signOut.hidden ||= role === "anonymous";
  show();
}

function show() {
  if (!role) return;
  const isFirst = !visit;
  visit?.abort();
  visit = new AbortController();
  const { page, section, ...place } = role === "anonymous" ? { page: signInPage } : route();
  const signals = { signal: visit.signal, session: session.signal };
  main.replaceChildren(page({ ...place, ...signals, canWrite: role === "writer" }));

  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Densio`;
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
    return { ...found, subject, query: Object.fromEntries(new URLSearchParams(query)) };
  } catch {
    return { page: lostPage }; // No route matches, or the name is not percent-encoded.
  }
}

function lostPage() {
  const home = h("a", { href: "#/" }, "See all streams");
  return h("div", {}, h("h1", {}, "Not found"), emptyState("There is no such page", home));
}

history.scrollRestoration = "manual"; // The browser would do it before the page has its data.
signOut.onclick = token.signOutEverywhere;
token.onchange = startSession;
addEventListener("hashchange", show);
startSession();
