// One job: its progress, and then its result.

import { get, nullIf, send } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { moment, percent, shortened } from "../format.js";
import {
  attempt,
  badge,
  button,
  card,
  emptyState,
  heading,
  hint,
  notice,
} from "../parts/basics.js";
import { readingNotes } from "../parts/file-form.js";
import { fitResult } from "../parts/fit-result.js";
import { jointResult } from "../parts/joint-result.js";
import { separationResult } from "../parts/separation-result.js";

const REFRESH_SECONDS = 0.5;
const MAX_NAMED = 3;
const KINDS = {
  fit: { title: "Fit", show: fitResult },
  transition: { title: "Transition fit", show: fitResult },
  joint: { title: "Joint fit", show: jointResult },
  separation: { title: "Separation", show: separationResult },
};

export function jobTitle({ id, kind, file, columns, options }) {
  const names = columns.length > 1 ? shortened(columns) : columns;
  const folder = columns[0]?.slice(0, columns[0].length - names[0].length);
  const named = names.length > MAX_NAMED ? `${names.length} columns` : names.join(", ");
  const subject = [named, file ?? folder].filter(Boolean).join(" in ");
  const method = ["kernel", "mlp"].includes(options.method) ? ` (${options.method})` : "";
  return `${KINDS[kind].title} ${subject ? `of ${subject}` : id.slice(0, 8)}${method}`;
}

export function jobPage({ signal, subject: id, canWrite }) {
  const path = `v1/jobs/${id}`;
  const [status, actions] = [h("span"), h("span", { class: "actions" })];
  const [refusal, state, result, about] = [
    h("div"),
    h("div"),
    h("div"),
    h("footer", { class: "about" }),
  ];
  const top = heading("Jobs", "#/jobs", "Job", status, actions);
  let isFinished = false;

  const refresh = poll(signal, REFRESH_SECONDS, async () => {
    if (isFinished) return;
    const job = await get(path, {}, signal).catch(nullIf(404));
    isFinished = job?.finished !== null;
    if (job) return draw(job);
    for (const part of [status, actions]) update(part);
    update(state, emptyState("No such job", hint("It may have expired, or been removed.")));
  });

  function draw(job) {
    const [title, action] = isFinished ? ["Remove", remove] : ["Cancel", cancel];
    update(top.querySelector("h1"), jobTitle(job));
    update(status, badge(job.status));
    // The key makes it a new button, so a click begun on Cancel cannot end on Remove.
    update(
      actions,
      canWrite && button(title, () => attempt(refusal, action), { "data-key": title }),
    );
    update(state, stateOf(job, canWrite));
    update(
      about,
      readingNotes(job.notes),
      job.expires && hint(`It is kept until ${moment(job.expires)}.`),
    );
    if (job.result) result.replaceChildren(KINDS[job.kind].show(job, signal));
  }

  const cancel = () => send("POST", `${path}/cancel`).then(refresh);

  async function remove() {
    if (!confirm("Remove this job and its result?")) return;
    await send("DELETE", path);
    location.hash = "#/jobs";
  }

  return h("div", {}, top, refusal, state, result, about);
}

function stateOf({ status, progress, error }, canWrite) {
  const bar = (value) => h("progress", { value, "aria-label": "Progress" });
  const wait = hint("You can leave this page: the job goes on.");
  if (status === "queued") return card("Waiting for a worker", bar(null), wait);
  if (status === "running") return card(`${percent(progress)} done`, bar(progress), wait);
  if (status === "cancelled") return emptyState("This job was cancelled");
  const retry = canWrite && h("a", { href: "#/jobs" }, "Change the form, and try again");
  return status === "failed" && [notice("error", error), retry];
}
