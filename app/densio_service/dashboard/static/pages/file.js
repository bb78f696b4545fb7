// Turns a file into streams, after a preview of what would be stored.

import { withQuery } from "../api.js";
import { h, update } from "../dom.js";
import { counted, moment, period, reading, whole } from "../format.js";
import { card, field, heading, hint, notice, READ_ONLY, stack, table } from "../parts/basics.js";
import { FileInput, oncePerSession, onDrop, readingNotes } from "../parts/file-form.js";
import { fleetPlace } from "../place.js";

const PATH = "v1/observations";
const LABELS = { prefix: "Names start with", timezone: "Time zone" };
const MAX_PREVIEWED = 50;

export function filePage({ signal, session, canWrite }) {
  const top = heading("Streams", fleetPlace.get().href, "Add a file");
  if (!canWrite) return h("div", {}, top, hint(READ_ONLY));
  const { element, take } = streamsForm(session);
  onDrop(signal, take);
  return h("div", {}, top, element);
}

export const streamsForm = oncePerSession((session) => {
  const input = new FileInput(session, "CSV, Excel, ods or JSON Lines", LABELS, preview);
  const prefix = h("input", { type: "text", autocapitalize: "off", onchange: preview });
  const zone = h("input", { type: "text", list: "zones", placeholder: "UTC", onchange: preview });
  const zones = Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }));
  const add = h(
    "button",
    { type: "button", class: "primary", disabled: true, onclick: store },
    "Add",
  );
  const shown = stack(hint("Nothing is stored until you have seen it here."));
  let previewing,
    suggested = "";

  const query = () => ({ prefix: prefix.value, timezone: zone.value || null });

  async function preview() {
    if (!input.file) return;
    if (prefix.value === suggested) prefix.value = suggested = `${input.file.name.split(".")[0]}/`;
    previewing?.abort();
    const { signal } = (previewing = new AbortController());
    add.disabled = true;
    const reply = await input.post(PATH, { ...query(), dry_run: true }, signal);
    if (signal.aborted) return;
    add.disabled = !reply;
    update(add, reply ? `Add ${counted(reply.table.streams.length, "stream")}` : "Add");
    update(
      shown,
      reply ? previewOf(reply, prefix.value, input) : hint("The file could not be read."),
    );
  }

  async function store() {
    add.disabled = true;
    const href = withQuery("#/", { search: prefix.value });
    const reply = await input.post(PATH, query());
    add.disabled = Boolean(reply);
    if (!reply) return;
    const outcomes = ["accepted", "duplicate", "missing", "stale", "rejected"].filter(
      (each) => reply[each],
    );
    const totals = outcomes.map((outcome) => `${whole(reply[outcome])} ${outcome}`).join(", ");
    update(
      input.outcome,
      notice("done", `Readings: ${totals}. `, h("a", { href }, "See the streams")),
      reply.rejections?.map(({ reason }) => hint(reason)),
    );
  }

  const fields = stack(
    input.zone,
    field(LABELS.prefix, prefix),
    field(
      LABELS.timezone,
      [zone, h("datalist", { id: "zones" }, zones)],
      "Of times that name none.",
    ),
    input.moreOptions,
    input.outcome,
    add,
  );
  const element = h("div", { class: "columns" }, card("File", fields), card("Preview", shown));
  return { element, take: (files) => input.take(files) };
});

function previewOf({ table: report, preview }, prefix, input) {
  const { rows, streams, first, last, skipped, notes } = report;
  const named = [...new Set(preview.flatMap(({ readings }) => Object.keys(readings)))];
  const columns = [
    { title: "Line", kind: "figure", cell: ({ line }) => whole(line) },
    first !== null && { title: "Time", cell: ({ time }) => (time === null ? "–" : moment(time)) },
    ...named.slice(0, MAX_PREVIEWED).map((name) => ({
      title: h("bdi", {}, name.slice(prefix.length)),
      kind: "figure",
      cell: ({ readings }) => Object.hasOwn(readings, name) && reading(readings[name]),
    })),
  ];
  const span = first === null ? ", without times" : `, from ${period(first, last)}`;
  const grid = table("The first rows", columns.filter(Boolean), preview, ({ line }) => line);
  return [
    h("p", {}, `${counted(rows, "row")} for ${counted(streams.length, "stream")}${span}.`),
    h("div", { class: "scrolls", tabindex: 0 }, grid),
    notes.map((note) => notice("plain", input.reworded(note))),
    readingNotes(skipped.map((what) => `Skipped. ${what}`)),
  ];
}
