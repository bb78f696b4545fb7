// Takes a file, and starts a fit or a separation of it.

import { upload } from "../api.js";
import { h, update } from "../dom.js";
import { field, hint, notice, select } from "./basics.js";
import { FileInput, oncePerSession } from "./file-form.js";

const fit = (title, query) => ({ title, path: "v1/fits", query });
const TASKS = {
  fit: fit("Fit a density"),
  kernel: fit("Fit a density with kernels only", { method: "kernel" }),
  mlp: fit("Fit a density with an MLP only", { method: "mlp" }),
  transition: fit("Fit each value given the one before", { method: "transition" }),
  separation: { title: "Separate mixed signals", path: "v1/separations" },
};
const FORMATS = "CSV, Excel, ods, JSON Lines, .npy or WAV";
const LABELS = { value: "Columns", columns: "Columns", only: "Columns", method: "Task" };
const JOB_OPTIONS =
  /^(method|kernels|degree|hidden|training|bounds|discrete|sources|solver|mixing)$/;
/** Of a text file, this much is sent to learn its columns. */
const HEAD_BYTES = 1_000_000;

export const jobForm = oncePerSession((session) => {
  const input = new FileInput(session, FORMATS, LABELS, () => (listed = listColumns()));
  const task = select(
    {},
    Object.entries(TASKS).map(([name, { title }]) => [name, title]),
  );
  const boxes = h("div", { class: "boxes" });
  const help = hint("Pick one to fit, or several to fit or separate together. None means all.");
  const columns = h("fieldset", { hidden: true }, h("legend", {}, "Columns"), boxes, help);
  const start = h("button", { class: "primary" }, "Start");
  let option, listing, listed;

  const picked = () => [...boxes.querySelectorAll(":checked")].map(({ value }) => value);

  async function listColumns() {
    listing?.abort();
    const { signal } = (listing = new AbortController());
    const { file, options } = input;
    const head = /\.(xls.?|ods|gz|zip)$/i.test(file.name) ? file : file.slice(0, HEAD_BYTES);
    const ofTables = Object.entries(options).filter(([name]) => !JOB_OPTIONS.test(name));
    const query = { ...Object.fromEntries(ofTables), dry_run: true };
    start.focus();
    // A file that is no table has no columns, and any fault of one is told on Start.
    const preview = (part) => upload("v1/observations", query, part, signal).catch(() => null);
    let reply = await preview(head);
    // A column that names each row's stream may have more names further down.
    if (reply?.table.name.length && head.size < file.size) reply = await preview(file);
    if (signal.aborted) return;
    const table = reply?.table ?? { name: [], columns: [] };
    const isLong = table.name.length > 0 && table.columns.length === 1;
    const [names, kept] = [isLong ? table.streams : table.columns, picked()];
    option = isLong ? "only" : "columns";
    const box = (value) => h("input", { type: "checkbox", value, checked: kept.includes(value) });
    boxes.replaceChildren(
      ...names.map((name) => h("label", { class: "choice" }, box(name), h("bdi", {}, name))),
    );
    columns.hidden = names.length < 2;
  }

  async function submit(event) {
    event.preventDefault();
    start.disabled = true;
    await listed; // Until then, the boxes are those of the last file.
    const { path, query } = TASKS[task.value];
    const choice = picked().length ? { [option]: picked() } : {};
    const job = await input.post(path, {
      ...query,
      ...choice,
      file_name: input.file?.name.slice(0, 200),
    });
    start.disabled = false;
    if (!job) return start.focus();
    const href = `#/jobs/${job.id}`;
    if (element.isConnected) location.hash = href;
    else
      update(
        input.outcome,
        notice("plain", "The upload is done. ", h("a", { href }, "Open its job")),
      );
  }

  const fields = [
    input.zone,
    field("Task", task),
    columns,
    input.moreOptions,
    input.outcome,
    start,
  ];
  const element = h("form", { class: "stack", onsubmit: submit }, fields);
  return { element, take: (files) => input.take(files) };
});
