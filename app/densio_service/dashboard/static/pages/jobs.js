// Starting a job, and the list of jobs.

import { get } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { badge, card, hint, emptyState, when } from "../parts/basics.js";
import { jobForm } from "../parts/job-form.js";
import { jobTitle } from "../parts/job-names.js";

const LISTED = 100;
const REFRESH_SECONDS = 1;

export function jobsPage({ signal, canWrite }) {
  const list = h("div");
  poll(signal, REFRESH_SECONDS, async () => {
    const { jobs, next } = await get("v1/jobs", { limit: LISTED }, signal);
    const none = emptyState("No jobs yet", hint("Fits and separations are listed here."));
    update(
      list,
      jobs.length ? jobTable(jobs) : none,
      next && hint(`These are the newest ${LISTED}.`),
    );
  });
  const readOnly = hint(
    "This token can only read. To start a job, sign in with one that can write.",
  );
  return h(
    "div",
    {},
    h("header", { class: "heading" }, h("h1", {}, "Jobs")),
    h(
      "div",
      { class: "columns reversed" },
      card("New job", canWrite ? jobForm(signal) : readOnly),
      card("Recent jobs", list),
    ),
  );
}

function jobTable(jobs) {
  const title = (text, kind) => h("th", { scope: "col", class: kind }, text);
  const titles = h("tr", {}, title("Job"), title("Status"), title("Started", "figure"));
  return h(
    "table",
    { "aria-label": "Jobs" },
    h("thead", {}, titles),
    h("tbody", {}, jobs.map(row)),
  );
}

function row(job) {
  const progress =
    job.status === "running" && h("progress", { value: job.progress, "aria-label": "Progress" });
  return h(
    "tr",
    { "data-key": job.id },
    h("td", {}, h("a", { class: "name", href: `#/jobs/${job.id}` }, jobTitle(job))),
    h("td", {}, h("span", { class: "badges" }, badge(job.status), progress)),
    h("td", { class: "figure" }, when(job.created)),
  );
}
