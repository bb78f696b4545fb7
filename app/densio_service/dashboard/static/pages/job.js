// One job: its progress, and then its result.

import { get, request } from "../api.js";
import { keepFresh } from "../connection.js";
import { h, update } from "../dom.js";
import { percent } from "../format.js";
import { badge, card, heading, hint, nothingHere, notice } from "../parts/basics.js";
import { fitResult } from "../parts/fit-result.js";
import { jobTitle, uploadOf } from "../parts/job-names.js";
import { separationResult } from "../parts/separation-result.js";

const REFRESH_SECONDS = 0.5;

export function jobPage({ signal, subject: id, canWrite }) {
  const path = `v1/jobs/${id}`;
  const [status, actions] = [h("span"), h("span", { class: "actions" })];
  const [refusal, state, result] = [h("div"), h("div"), h("div")];
  const top = heading("Jobs", "#/jobs", "Job", status, actions);
  let isOver = false;

  const refresh = keepFresh(signal, REFRESH_SECONDS, async () => {
    if (isOver) return;
    try {
      draw(await get(path, {}, signal));
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      isOver = true;
      update(status);
      update(actions);
      update(state, nothingHere("No such job", hint(problem.message)));
    }
  });

  function draw(job) {
    isOver = job.finished !== null;
    const button = h("button", { type: "button", onclick: end }, isOver ? "Remove" : "Cancel");
    update(top.querySelector("h1"), jobTitle(job));
    update(status, badge(job.status));
    update(actions, canWrite && button);
    update(
      state,
      stateOf(job),
      uploadOf(id).notes.map((note) => notice("plain", note)),
    );
    if (!job.result) return;
    const show = job.kind === "separation" ? separationResult : fitResult;
    result.replaceChildren(show(job, signal));
  }

  async function end() {
    if (isOver && !confirm("Remove this job and its result?")) return;
    try {
      const response = await request(path, {}, { method: "DELETE" });
      if (response.status === 204) location.hash = "#/jobs";
      else refresh();
    } catch (problem) {
      update(refusal, notice("error", problem.message));
    }
  }

  return h("div", {}, top, refusal, state, result);
}

function stateOf({ status, progress, error }) {
  const bar = (value) => h("progress", { value, "aria-label": "Progress" });
  const wait = hint("You can leave this page: the job goes on.");
  if (status === "queued") return card("Waiting for a worker", bar(null), wait);
  if (status === "running") return card(`${percent(progress)} done`, bar(progress), wait);
  if (status === "cancelled") return nothingHere("This job was cancelled");
  return status === "failed" && notice("error", error);
}
