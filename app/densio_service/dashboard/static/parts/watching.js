// The cards that change how a stream is watched: its limits, and maintenance.

import { get, send, streamPath } from "../api.js";
import { h, update } from "../dom.js";
import { counted, DAY, duration, HOUR, MINUTE, now, period } from "../format.js";
import {
  attempt,
  button,
  card,
  controls,
  field,
  form,
  hint,
  numberIn,
  numberInput,
  select,
  stack,
} from "./basics.js";
import { limitsOf } from "./outlook.js";

const LENGTHS = [15 * MINUTE, HOUR, 2 * HOUR, 8 * HOUR, DAY, 7 * DAY];

export function limitsCard(name, canWrite, refresh) {
  const ends = [0, 1].map(() => numberInput({ placeholder: "None", disabled: !canWrite }));
  const saved = h("span", { class: "hint", "aria-live": "polite" });
  let shown;

  async function save() {
    await send("PUT", streamPath(name), { limits: ends.map(numberIn) });
    update(saved, "Saved.");
    refresh();
  }

  function draw(summary) {
    const limits = limitsOf(summary);
    element.hidden = summary.kind !== "numbers";
    if (String(limits) !== shown) ends.forEach((end, side) => (end.value = limits[side] ?? ""));
    shown = String(limits); // What is being typed stays, unless the limits change.
  }

  const element = card(
    "Limits",
    form(
      save,
      hint("A reading outside them opens an incident."),
      controls(
        field("Low", ends[0]),
        field("High", ends[1]),
        canWrite && h("button", {}, "Save limits"),
        saved,
      ),
    ),
  );
  element.oninput = () => update(saved);
  return { element, draw };
}

export function maintenanceCard(signal, name, canWrite, refresh) {
  const prefix = h("input", { type: "text", value: name, required: true, autocapitalize: "off" });
  const start = h("input", { type: "datetime-local" });
  const length = select(
    {},
    LENGTHS.map((seconds) => [seconds, duration(seconds)]),
  );
  const [list, outcome] = [h("div"), h("div")];
  length.value = HOUR;

  async function add() {
    const { total } = await get("v1/streams", { prefix: prefix.value, limit: 1 }, signal);
    if (total > 1 && !confirm(`This covers ${counted(total, "stream")}. Go on?`)) return;
    const from = new Date(start.value) / 1000;
    const span = from ? { from, to: from + Number(length.value) } : { to: `${length.value}s` };
    await send("POST", "v1/maintenance", { prefix: prefix.value, ...span });
    refresh();
  }

  function entry({ id, prefix, from, to }) {
    const end = () => attempt(outcome, () => send("DELETE", `v1/maintenance/${id}`).then(refresh));
    const covered = prefix ? ["Names that start with ", h("bdi", {}, prefix)] : "All streams";
    return h(
      "div",
      { class: "window", "data-key": id },
      h("div", { class: "name" }, period(from, to), hint(covered)),
      canWrite && button(from <= now() ? "End now" : "Remove", end),
    );
  }

  function draw(windows) {
    const coming = windows.filter(({ to }) => to > now());
    update(
      list,
      coming.length ? coming.map(entry) : hint("None is planned. It keeps incidents from opening."),
    );
  }

  const fields = [
    field("Names that start with", prefix),
    controls(
      field("From (or now)", start),
      field("For", length),
      h("button", {}, "Add maintenance"),
    ),
  ];
  const content = stack(list, outcome, canWrite && form(add, fields));
  return { element: card("Maintenance", content), draw };
}
