// One job: its progress, and then its result.

import { get, request } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { percent } from "../format.js";
import { badge, card, heading, hint, emptyState, notice } from "../parts/basics.js";
import { fitResult, jointResult } from "../parts/fit-result.js";
import { jobTitle, uploadOf } from "../parts/job-names.js";
import { separationResult } from "../parts/separation-result.js";

const REFRESH_SECONDS = 0.5;

export function jobPage({ signal, subject: id, canWrite }) {
  const path = `v1/jobs/${id}`;
  const [status, actions] = [h("span"), h("span", { class: "actions" })];
  const [refusal, state, result] = [h("div"), h("div"), h("div")];
  const top = heading("Jobs", "#/jobs", "Job", status, actions);
  let isFinished = false;

  const refresh = poll(signal, REFRESH_SECONDS, async () => {
    if (isFinished) return;
    try {
      draw(await get(path, {}, signal));
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      isFinished = true;
      update(status);
      update(actions);
      update(state, emptyState("No such job", hint(problem.message)));
    }
  });

  function draw(job) {
    isFinished = job.finished !== null;
    const [title, action] = isFinished ? ["Remove", remove] : ["Cancel", cancel];
    const onclick = () => action().catch(showRefusal);
    // The key makes it a new button, so a click begun on Cancel cannot end on Remove.
    const button = h("button", { type: "button", "data-key": title, onclick }, title);
    update(top.querySelector("h1"), jobTitle(job));
    update(status, badge(job.status));
    update(actions, canWrite && button);
    update(
      state,
      stateOf(job),
      uploadOf(id).notes.map((note) => notice("plain", note)),
    );
    if (!job.result) return;
    const show = { joint: jointResult, separation: separationResult }[job.kind] ?? fitResult;
    result.replaceChildren(show(job, signal));
  }

  async function cancel() {
    await request(`${path}/cancel`, {}, { method: "POST" });
    refresh();
  }

  async function remove() {
    if (!confirm("Remove this job and its result?")) return;
    await request(path, {}, { method: "DELETE" });
    location.hash = "#/jobs";
  }

  function showRefusal(problem) {
    update(refusal, notice("error", problem.message));
  }

  return h("div", {}, top, refusal, state, result);
}

function stateOf({ status, progress, error }) {
  const bar = (value) => h("progress", { value, "aria-label": "Progress" });
  const wait = hint("You can leave this page: the job goes on.");
  if (status === "queued") return card("Waiting for a worker", bar(null), wait);
  if (status === "running") return card(`${percent(progress)} done`, bar(progress), wait);
  if (status === "cancelled") return emptyState("This job was cancelled");
  return status === "failed" && notice("error", error);
}
