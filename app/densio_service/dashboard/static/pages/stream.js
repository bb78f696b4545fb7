// One stream. Its charts are fetched again whenever its summary, or what is asked of it, changes.

import { get, nullIf, streamPath } from "../api.js";
import { Chart } from "../charts/chart.js";
import { transitionFigure } from "../charts/matrix.js";
import { readingsFigure } from "../charts/readings.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { card, emptyState, halves, heading, hint, stack, statusBadges } from "../parts/basics.js";
import { comparison } from "../parts/comparison.js";
import { entryList, eventEntry, incidentEntry } from "../parts/events.js";
import { declared, LEVELS, limitsOf, outlook } from "../parts/outlook.js";
import { fetchSpan, spanControls } from "../parts/span.js";
import { streamFigures } from "../parts/stream-figures.js";
import { limitsCard, maintenanceCard } from "../parts/watching.js";
import { fleetPlace, revise } from "../place.js";

const REFRESH_SECONDS = 1;
const LISTED = 100;

export function streamPage({ signal, subject: name, query, canWrite }) {
  const change = (changes) => refresh(revise(query, changes));
  const fetch = (view, options = {}) => get(streamPath(name) + view, options, signal);
  const spans = spanControls(query, change);
  const ahead = outlook(query, change);
  const distributions = comparison(signal, query, change);
  const limits = limitsCard(name, canWrite, () => refresh());
  const maintenance = maintenanceCard(signal, name, canWrite, () => refresh());
  const history = new Chart(
    signal,
    "Readings, with their incidents and forecast",
    "tall",
    spans.choose,
  );
  const transitions = new Chart(signal, "The transition matrix, as a heat map");
  const [status, figures, placeholder] = [h("span"), h("div"), h("div")];
  const [trouble, incidentList, eventList] = [h("div", { class: "trouble" }), h("div"), h("div")];
  const charts = h(
    "div",
    { class: "stack", hidden: true },
    card("Readings and forecast", spans.element, history.element, ahead.element),
    halves(
      distributions.element,
      card(
        "Transitions",
        hint("What tends to follow a reading of each kind."),
        transitions.element,
      ),
    ),
    halves(
      stack(card("Incidents", incidentList), card("Events", eventList)),
      stack(limits.element, maintenance.element),
    ),
  );
  let loadedVersion, pdf, forecast;

  async function load() {
    const [summary, { incidents: named }, { windows: all }] = await Promise.all([
      fetch(""),
      get("v1/incidents", { stream: name, limit: LISTED }, signal),
      get("v1/maintenance", { ended: true }, signal),
    ]);
    const incidents = named.filter(({ asset }) => !asset); // An asset may have the same name.
    const windows = all.filter(({ prefix }) => name.startsWith(prefix));
    const isEmpty = !summary.history.readings;
    const entries = (some) => some.map((incident) => incidentEntry(incident, false)).reverse();
    const open = entries(incidents.filter(({ closed }) => !closed));
    charts.hidden = isEmpty;
    update(status, statusBadges(summary));
    update(trouble, open.length > 0 && entryList("Open incident", open));
    update(incidentList, entryList("Incidents", entries(incidents), "None so far."));
    update(
      placeholder,
      isEmpty && emptyState("No readings yet", hint("The charts appear with the first one.")),
    );
    limits.draw(summary);
    maintenance.draw(windows);

    const version = JSON.stringify([summary, incidents, windows, query]);
    if (isEmpty) pdf = forecast = null;
    else if (version !== loadedVersion || summary.silent)
      await loadCharts(summary, incidents, windows);
    loadedVersion = version;
    update(figures, streamFigures(summary, pdf, forecast));
  }

  async function loadCharts(summary, incidents, windows) {
    const unlessEmpty = (view, options) => fetch(view, options).catch(nullIf(409));
    const span = await fetchSpan(summary, query, signal);
    const hasPath = Boolean(span.isLatest) && summary.kind === "numbers";
    const [path, { events }, { events: latest }, chain, ...both] = await Promise.all([
      hasPath ? ahead.fetch(summary, signal) : null,
      fetch("/events", { from: span.from, to: span.to }),
      fetch("/events"),
      fetch("/transitions"),
      unlessEmpty("/pdf", { q: LEVELS }),
      unlessEmpty("/forecast", { q: LEVELS }),
    ]);
    [pdf, forecast] = both;
    const { unit, cadence } = summary;
    const marks = { events, incidents, windows, limits: path?.limits ?? limitsOf(summary) };
    const sensor = { ...declared(summary), unit, cadence };
    spans.show(span);
    ahead.element.hidden = !hasPath;
    history.draw((width) => readingsFigure(span, path, marks, sensor, width));
    if (chain.states.length) transitions.draw((width) => transitionFigure(chain, width));
    const listed = (span.isLatest ? latest : events.slice(-LISTED)).map(eventEntry).reverse();
    update(
      eventList,
      entryList("Events", listed, span.isLatest ? "None so far." : "None in this span."),
    );
    await distributions.draw(summary, span, pdf, forecast);
  }

  const refresh = poll(signal, REFRESH_SECONDS, () =>
    load().catch((problem) => {
      if (![404, 422].includes(problem.status)) throw problem;
      charts.hidden = true;
      for (const part of [status, figures, trouble]) update(part);
      const title = problem.status === 404 ? "No such stream" : "This link is not valid";
      update(placeholder, emptyState(title, hint(problem.message)));
    }),
  );
  const top = heading("Streams", fleetPlace.get().href, name, status);
  return h("div", {}, top, trouble, figures, placeholder, charts);
}
