// One asset: its sensors against what the others make expected, their dependences, and its sources.

import { assetPath, get, nullIf } from "../api.js";
import { Chart } from "../charts/chart.js";
import { correlationFigure, mixingFigure } from "../charts/matrix.js";
import { liveSourceFigure } from "../charts/source.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { counted, range, reading, shortened } from "../format.js";
import {
  badge,
  card,
  emptyState,
  halves,
  heading,
  hint,
  nameLink,
  stack,
  statusBadges,
  table,
  when,
} from "../parts/basics.js";
import { entryList, eventEntry, incidentEntry } from "../parts/events.js";
import { streamHref } from "../place.js";

const [REFRESH_SECONDS, SOURCES_SECONDS] = [1, 3];
const MAX_SOURCES = 6;
const SOURCE_ROWS = 300;
/** A gauge's ends, in halves of the expected range. styles/data.css shades that range. */
const GAUGE_REACH = 4;

export function assetPage({ signal, subject: name }) {
  const fetch = (view, options = {}) => get(assetPath(name) + view, options, signal);
  const [status, extent, trouble] = [
    h("span"),
    h("span", { class: "hint" }),
    h("div", { class: "trouble" }),
  ];
  const [sensors, eventList, placeholder, sourceNotes] = [h("div"), h("div"), h("div"), h("div")];
  const dependences = new Chart(signal, "The dependences, as a heat map");
  const mixing = new Chart(signal, "The mixing matrix, as a heat map");
  const sources = Array.from({ length: MAX_SOURCES }, (_, place) => {
    const chart = new Chart(signal, `Source ${place}`, "strip");
    return {
      chart,
      element: h("div", { hidden: true }, h("h3", {}, `Source ${place}`), chart.element),
    };
  });
  const cards = h(
    "div",
    { class: "stack", hidden: true },
    halves(
      card("Sensors", hint("Each against what the others make expected of it."), sensors),
      card(
        "Dependences",
        hint("The correlation that is left once the others are known."),
        dependences.element,
      ),
    ),
    halves(
      card(
        "Live sources",
        sourceNotes,
        sources.map(({ element }) => element),
      ),
      stack(
        card("Mixing", hint("How much of each source is in each sensor."), mixing.element),
        card("Events", eventList),
      ),
    ),
  );

  poll(signal, REFRESH_SECONDS, async () => {
    const asset = await fetch("").catch(nullIf(404, 422));
    cards.hidden = !asset;
    update(placeholder, !asset && emptyState("No such asset"));
    if (!asset) return [status, extent, trouble].forEach((part) => update(part));
    const [{ incidents }, { events }] = await Promise.all([
      get("v1/incidents", { stream: name, status: "open" }, signal),
      fetch("/events"),
    ]);
    const open = incidents.filter((incident) => incident.asset);
    update(status, statusBadges(asset));
    update(
      extent,
      counted(asset.count, "row"),
      asset.time !== null && [", the latest ", when(asset.time)],
    );
    update(
      trouble,
      open.length > 0 &&
        entryList(
          "Open incident",
          open.map((each) => incidentEntry(each, false)),
        ),
    );
    update(sensors, sensorTable(asset, open[0]?.suspects ?? []));
    update(eventList, entryList("Events", events.map(eventEntry).reverse(), "None so far."));
    if (asset.members.length)
      dependences.draw(() => correlationFigure(strengths(asset), shortened(asset.members)));
  });

  poll(signal, SOURCES_SECONDS, async () => {
    const found = await fetch("/sources", { limit: SOURCE_ROWS }).catch(nullIf(404, 409, 422));
    const count = found?.unmixing.length ?? 0;
    const notes = found?.notes ?? ["There are too few rows to separate yet."];
    update(
      sourceNotes,
      notes.map((note) => hint(note)),
      count > MAX_SOURCES && hint(`The first ${MAX_SOURCES} of ${count}.`),
    );
    mixing.element.hidden = !found;
    if (found)
      mixing.draw(() => mixingFigure(withoutUnits(found.mixing), shortened(found.channels), ".2f"));
    sources.forEach(({ chart, element }, place) => {
      element.hidden = place >= count;
      if (element.hidden) return;
      chart.draw((width) =>
        liveSourceFigure(
          found.times,
          found.sources.map((row) => row[place]),
          width,
        ),
      );
    });
  });

  return h(
    "div",
    {},
    heading("Assets", "#/assets", name, status, extent),
    trouble,
    placeholder,
    cards,
  );
}

function sensorTable({ sensors, members }, suspects) {
  const names = shortened(members);
  const rankOf = ({ stream }) => suspects.findIndex((suspect) => suspect.stream === stream);
  const title = (sensor) => [
    nameLink(names[members.indexOf(sensor.stream)], streamHref(sensor.stream)),
    rankOf(sensor) >= 0 && [
      " ",
      rankOf(sensor) ? badge("suspect", "warning") : badge("likeliest suspect", "critical"),
    ],
  ];
  const columns = [
    { title: "Sensor", cell: title },
    {
      title: "Reads",
      kind: "figure",
      cell: ({ value, unit, low, high }) => reading(value, unit, high - low),
    },
    {
      title: "Expected (95%)",
      kind: "figure wide",
      cell: ({ low, high }) => (low === null ? "–" : range(low, high)),
    },
    { title: "Low or high", cell: gauge },
  ];
  return table("Sensors", columns, sensors, ({ stream }) => stream);
}

function gauge({ value, low, high }) {
  if (value === null || !(low < high)) return null;
  const offset = (2 * value - low - high) / (high - low);
  const place = 50 + (50 * Math.min(Math.max(offset, -GAUGE_REACH), GAUGE_REACH)) / GAUGE_REACH;
  const side = offset > 1 ? "Above" : offset < -1 ? "Below" : "Within";
  const title = `${side} the expected ${range(low, high)}`;
  return h("progress", { class: `gauge ${side.toLowerCase()}`, max: 100, value: place, title });
}

/** Each row at length 1, so that sensors in different units compare. */
const withoutUnits = (mixing) => mixing.map((row) => row.map((x) => x / (Math.hypot(...row) || 1)));

/** Between each two members, the strongest dependence at any lag. */
function strengths({ members, dependences }) {
  const matrix = members.map(() => members.map(() => null));
  for (const { stream, on, strength } of dependences.toReversed()) {
    const [row, column] = [stream, on].map((member) => members.indexOf(member));
    if (row !== column) matrix[row][column] = matrix[column][row] = strength;
  }
  return matrix;
}
