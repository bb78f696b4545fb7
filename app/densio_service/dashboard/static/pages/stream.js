// One stream. Its distributions and transitions are pushed; its readings and events are fetched
// whenever its summary has changed.

import { get, streamPath } from "../api.js";
import { Chart } from "../charts/chart.js";
import { binned, distributionFigure } from "../charts/distribution.js";
import { transitionFigure } from "../charts/matrix.js";
import { readingsFigure } from "../charts/readings.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import {
  card,
  cardWith,
  emptyState,
  halves,
  heading,
  hint,
  select,
  statusBadges,
} from "../parts/basics.js";
import { eventEntry } from "../parts/events.js";
import { Bands, fetchRecent, LEVELS } from "../parts/recent.js";
import { streamFigures } from "../parts/stream-figures.js";
import { subscribe } from "../socket.js";

const REFRESH_SECONDS = 1;
const WINDOWS = [
  [100, "Last 100"],
  [1000, "Last 1,000"],
  [10_000, "Last 10,000"],
];
const VIEWS = [
  { view: "pdf", rate: 1, q: LEVELS },
  { view: "forecast", rate: 10, q: LEVELS, points: 201 }, // often, to get each band
  { view: "transitions", rate: 0.5 },
];

export function streamPage({ signal, subject: name }) {
  const history = new Chart(signal, "Recent readings, with forecast bands and events", "tall");
  const distributions = new Chart(signal, "The distribution now, and that of the next reading");
  const transitions = new Chart(signal, "The transition matrix, as a heat map");
  const length = select({ "aria-label": "Readings shown", onchange: drawHistory }, WINDOWS);
  const [status, figures, placeholder] = [h("span"), h("div"), h("div")];
  const eventList = h("ol", { class: "events", tabindex: 0, "aria-label": "Events" });
  const charts = h(
    "div",
    { class: "stack", hidden: true },
    cardWith(length, "Readings and forecast", history.element),
    halves(
      card(
        "Distribution",
        hint("What it reads these days, and may read next."),
        distributions.element,
      ),
      card(
        "Transitions",
        hint("What tends to follow a reading of each kind."),
        transitions.element,
      ),
    ),
    card("Events", eventList),
  );

  const bands = new Bands();
  let summary, recent, events, loadedVersion, pdf, forecast, isSubscribed;

  async function load() {
    summary = await get(streamPath(name), {}, signal);
    drawSummary();
    // Not before: the socket would refuse a name that no stream can have.
    if (!isSubscribed) subscribe(signal, () => VIEWS.map((v) => ({ ...v, stream: name })), receive);
    isSubscribed = true;
    const limit = Number(length.value);
    const version = JSON.stringify([summary.updated, summary.count, summary.last_event, limit]);
    if (version !== loadedVersion) {
      [recent, { events }] = await Promise.all([
        fetchRecent(summary, limit, bands, signal),
        get(`${streamPath(name)}/events`, {}, signal),
      ]);
      loadedVersion = version;
      drawHistory();
    }
    const entries = events.map((event) => eventEntry(event)).reverse();
    update(eventList, entries.length ? entries : h("li", {}, hint("None so far.")));
  }

  function receive(message) {
    const hadBoth = pdf && forecast;
    switch (message.type) {
      case "pdf":
        pdf = { ...message, title: "These days" };
        break;
      case "forecast":
        forecast = { ...binned(message), title: "Next reading" };
        bands.add(forecast);
        break;
      case "transitions":
        return transitions.draw(() => transitionFigure(message));
      case "reset":
      case "deleted":
        pdf = forecast = null;
    }
    if (!pdf || !forecast) return;
    distributions.draw(distributionFigure.bind(null, pdf, forecast));
    if (summary && !hadBoth) drawSummary();
  }

  function drawSummary() {
    charts.hidden = !summary.count;
    update(status, statusBadges(summary));
    update(figures, streamFigures(summary, pdf, forecast));
    const empty = emptyState("No readings yet", hint("The charts appear with the first one."));
    update(placeholder, !summary.count && empty);
  }

  function drawNotFound({ message }) {
    summary = null;
    charts.hidden = true;
    update(status);
    update(figures);
    update(placeholder, emptyState("No such stream", hint(message)));
  }

  function drawHistory() {
    if (recent) history.draw(() => readingsFigure(recent, events, Number(length.value)));
  }

  poll(signal, REFRESH_SECONDS, () =>
    load().catch((problem) => {
      const wasJustReset = problem.status === 409;
      if ([404, 422].includes(problem.status)) drawNotFound(problem);
      else if (!wasJustReset) throw problem;
    }),
  );
  return h("div", {}, heading("Streams", "#/", name, status), figures, placeholder, charts);
}
