// Takes a file, and starts a fit or a separation of it.

import { upload } from "../api.js";
import { h, update } from "../dom.js";
import { whole } from "../format.js";
import { field, hint, notice, select } from "./basics.js";
import { noteUpload } from "./job-names.js";

/** `columns` is the API's name for the option that picks a table's columns. */
const fit = (title, query) => ({ title, path: "v1/fits", columns: "value", query });
const TASKS = {
  fit: fit("Fit a density"),
  kernel: fit("Fit a density with kernels only", { method: "kernel" }),
  mlp: fit("Fit a density with an MLP only", { method: "mlp" }),
  transition: fit("Fit each value given the one before", { method: "transition" }),
  separation: { title: "Separate mixed signals", path: "v1/separations", columns: "columns" },
};

export function jobForm(signal) {
  const picker = h("input", { type: "file", required: true, onchange: showFile });
  const chosen = h("span");
  const zone = h("label", { class: "drop" }, picker, chosen);
  const task = select(
    {},
    Object.entries(TASKS).map(([name, { title }]) => [name, title]),
  );
  const columns = h("input", { type: "text", autocapitalize: "off" });
  const options = h("input", {
    type: "text",
    autocapitalize: "off",
    placeholder: "dayfirst=true&bounds=0,",
  });
  const start = h("button", { class: "primary" }, "Start");
  const outcome = h("div");

  function showFile() {
    const [file] = picker.files;
    const title = file ? h("bdi", {}, file.name) : "Drop a file here, or choose one";
    const detail = file
      ? `${whole(Math.ceil(file.size / 1000))} kB`
      : "CSV, Excel, ods, JSON Lines, .npy or WAV";
    update(chosen, h("strong", { class: "name" }, title), hint(detail));
    update(outcome);
  }

  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // Or the browser would leave the page for the file.
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type !== "drop") return;
    if (event.dataTransfer.files.length > 1)
      return update(outcome, notice("error", "Drop one file at a time."));
    picker.files = event.dataTransfer.files;
    showFile();
    start.focus();
  }

  async function submit(event) {
    event.preventDefault();
    const [file] = picker.files;
    const { path, query: fixed, columns: option } = TASKS[task.value];
    const query = { ...fixed, ...Object.fromEntries(new URLSearchParams(options.value.trim())) };
    if (columns.value.trim()) query[option] = columns.value.trim();
    const showProgress = (value) =>
      update(
        outcome,
        field(value < 1 ? "Uploading" : "Reading the file", h("progress", { value })),
      );
    start.disabled = true;
    showProgress(0);
    try {
      const job = await upload(path, query, file, signal, showProgress);
      noteUpload(job, file);
      location.hash = `#/jobs/${job.id}`;
    } catch (problem) {
      update(outcome, notice("error", problem.message.replace(`\`${option}\``, "“Columns”")));
      start.disabled = false;
      start.focus();
    }
  }

  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  showFile();
  return h(
    "form",
    { class: "stack", onsubmit: submit },
    zone,
    field("Task", task),
    field("Columns", columns, "Optional. Name one to fit, or several with commas between."),
    field("More options", options, "Optional. Options of the API, as name=value&name=value."),
    outcome,
    start,
  );
}
