// Starting a job, and the list of jobs.

import { get } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import {
  badge,
  card,
  emptyState,
  hint,
  nameLink,
  READ_ONLY,
  table,
  when,
} from "../parts/basics.js";
import { onDrop } from "../parts/file-form.js";
import { jobForm } from "../parts/job-form.js";
import { jobTitle } from "./job.js";

const LISTED = 100;
const REFRESH_SECONDS = 1;
const COLUMNS = [
  { title: "Job", cell: (job) => nameLink(jobTitle(job), `#/jobs/${job.id}`) },
  { title: "Status", cell: statusOf },
  { title: "Started", kind: "figure", cell: ({ created }) => when(created) },
  { title: "Expires", kind: "figure wide", cell: ({ expires }) => expires && when(expires) },
];

export function jobsPage({ signal, session, canWrite }) {
  const list = h("div");
  poll(signal, REFRESH_SECONDS, async () => {
    const { jobs, next } = await get("v1/jobs", { limit: LISTED }, signal);
    const none = emptyState("No jobs yet", hint("Fits and separations are listed here."));
    update(
      list,
      jobs.length ? table("Jobs", COLUMNS, jobs, ({ id }) => id) : none,
      next && hint(`These are the newest ${LISTED}.`),
    );
  });
  if (canWrite) onDrop(signal, jobForm(session).take);
  return h(
    "div",
    {},
    h("header", { class: "heading" }, h("h1", {}, "Jobs")),
    h(
      "div",
      { class: "columns" },
      card("New job", canWrite ? jobForm(session).element : hint(READ_ONLY)),
      card("Recent jobs", list),
    ),
  );
}

function statusOf({ status, progress }) {
  const bar = status === "running" && h("progress", { value: progress, "aria-label": "Progress" });
  return h("span", { class: "badges" }, badge(status), bar);
}
