// What the forms that take a file share.

import { Problem, upload } from "../api.js";
import { h, update } from "../dom.js";
import { whole } from "../format.js";
import { field, hint, notice } from "./basics.js";

/** A form is built once in a session, so its fields and its upload outlast a visit elsewhere. */
export function oncePerSession(build) {
  const built = new WeakMap();
  return (session) => built.get(session) ?? built.set(session, build(session)).get(session);
}

/** Calls `take` with the files that are dropped anywhere on the page. */
export function onDrop(signal, take) {
  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // Or the browser would leave the page for the file.
    document.body.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  }
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
}

/** A file to send, with the API's options for it. `labels` are the form's words for options. */
export class FileInput {
  file = null;
  outcome = h("div");
  #chosen = h("span");
  #picker = h("input", { type: "file", onchange: () => this.take(this.#picker.files) });
  #options = h("input", { type: "text", autocapitalize: "off", placeholder: "dayfirst=true" });
  zone = h("label", { class: "drop" }, this.#picker, this.#chosen);
  moreOptions = field("More options", this.#options, "Any of the API's, as name=value&name=value.");

  constructor(session, formats, labels, onChange) {
    Object.assign(this, { session, labels, onChange });
    this.#options.onchange = () => this.file && onChange();
    update(this.#chosen, h("strong", {}, "Drop a file here, or choose one"), hint(formats));
  }

  take(files) {
    if (files.length > 1) update(this.outcome, notice("error", "Drop one file at a time."));
    if (files.length !== 1) return;
    [this.file] = files;
    this.#picker.value = ""; // Then choosing the same file again counts as a change.
    const name = h("strong", { class: "name" }, h("bdi", {}, this.file.name));
    update(this.#chosen, name, hint(`${whole(Math.ceil(this.file.size / 1000))} kB`));
    update(this.outcome);
    this.onChange();
  }

  get options() {
    return Object.fromEntries(new URLSearchParams(this.#options.value.trim()));
  }

  /** The server's reply. If there is none, `outcome` says why. */
  async post(path, query, cancelled = this.session) {
    const signal = AbortSignal.any([this.session, cancelled]);
    const showProgress = (value) =>
      update(this.outcome, field(value < 1 ? "Uploading" : "Reading", h("progress", { value })));
    const warn = (event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    try {
      if (!this.file) throw new Problem(422, "Choose a file first.");
      await this.file.slice(0, 1).arrayBuffer().catch(changedOnDisk);
      showProgress(0);
      const reply = await upload(
        path,
        { ...query, ...this.options },
        this.file,
        signal,
        showProgress,
      );
      update(this.outcome);
      return reply;
    } catch (problem) {
      if (!signal.aborted) update(this.outcome, notice("error", this.reworded(problem.message)));
    } finally {
      removeEventListener("beforeunload", warn);
    }
  }

  /** The server's message, in the form's words. */
  reworded(message) {
    return message.replace(/`(\w+)`|^(\w+)(?=: )/g, (given, quoted, first) => {
      const label = this.labels[quoted ?? first];
      return label ? `“${label}”` : quoted ? `${quoted} in “More options”` : given;
    });
  }
}

function changedOnDisk() {
  throw new Problem(422, "The file has changed since you chose it. Choose it again.");
}

/** What the server left out of a table, and what it assumed. */
export const readingNotes = (notes) =>
  notes.length > 0 &&
  h(
    "details",
    { class: "notes" },
    h("summary", {}, `How the file was read (${notes.length})`),
    h(
      "ul",
      {},
      notes.map((note) => h("li", {}, note)),
    ),
  );
