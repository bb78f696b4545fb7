// Small pieces that every page uses.

import { h, update } from "../dom.js";
import { capitalised, moment, relative, whole } from "../format.js";
import { streamHref } from "../place.js";

export const READ_ONLY = "This token can only read. Sign in with one that can write.";

export const card = (title, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), content);

/** A card with a control beside its title. */
export function cardWith(control, title, ...content) {
  const section = card(title, ...content);
  section.firstChild.append(control);
  return section;
}

export const stack = (...content) => h("div", { class: "stack" }, content);

export const halves = (...cards) => h("div", { class: "halves" }, cards);

export const badge = (text, tone = text) =>
  h("span", { class: `badge ${tone}` }, capitalised(text));

export const hint = (...content) => h("p", { class: "hint" }, content);

export const notice = (tone, ...content) =>
  h("p", { class: `notice ${tone}`, role: tone.startsWith("error") && "alert" }, content);

export const emptyState = (title, ...content) =>
  h("div", { class: "nothing" }, h("h2", {}, title), content);

export const when = (time) => h("time", { title: moment(time) }, relative(time));

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

/** A filter's button. */
export const chip = (title, count, tone, isChosen, choose) =>
  button([title, count != null && h("b", {}, ` ${whole(count)}`)], choose, {
    class: `chip ${tone}`,
    "data-key": title,
    "aria-pressed": String(isChosen),
  });

export const numberInput = (attributes) =>
  h("input", { type: "number", step: "any", ...attributes });

/** An input's number, or null if it is empty. */
export const numberIn = (input) => (input.value === "" ? null : input.valueAsNumber);

/** Runs what a user asked for, and says in `outcome` if it fails. */
export async function attempt(outcome, task) {
  update(outcome);
  try {
    await task();
  } catch (problem) {
    // connection.js removes an outage's notice once the server is back.
    update(outcome, notice(problem.isOutage ? "error outage" : "error", problem.message));
  }
}

/** A form that attempts `task` when it is submitted. */
export function form(task, ...content) {
  const outcome = h("div");
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(outcome, task);
  };
  return h("form", { class: "stack", onsubmit }, content, outcome);
}

export const controls = (...content) => h("div", { class: "buttons" }, content);

/** Each column is {title, cell, kind}: `cell` makes a row's content, and `kind` is its class. */
export function table(label, columns, rows, keyOf) {
  const titles = columns.map(({ title, kind, attributes }) =>
    h("th", { scope: "col", class: kind, ...attributes }, title),
  );
  const cells = (row) => columns.map(({ kind, cell }) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": keyOf(row) }, cells(row)));
  const parts = [h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)];
  return h("table", { "aria-label": label }, parts);
}

export const field = (label, control, help) =>
  h("label", { class: "field" }, h("span", {}, label), control, help && h("small", {}, help));

export const select = (attributes, choices) =>
  h(
    "select",
    attributes,
    choices.map(([value, text]) => h("option", { value }, text)),
  );

/** A row of figures, each given as [title, value, remark]. */
export const tiles = (figures) => h("dl", { class: "tiles" }, figures.map(tile));

const tile = ([title, value, remark]) =>
  h("div", {}, h("dt", {}, title), h("dd", {}, value, remark && h("small", {}, remark)));

/** How a stream or an asset is doing, from its summary. */
export const statusBadges = ({ status }) =>
  h(
    "span",
    { class: "badges" },
    [status].flat().map((word) => badge(word)),
  );

/** <bdi> keeps a name in a right-to-left script from reordering the text around it. */
export const nameLink = (name, href = streamHref(name)) =>
  h("a", { class: "name", href }, h("bdi", {}, breakable(name)));

const breakable = (name) => name.split(/(?<=\/)/).map((piece) => [piece, h("wbr")]);

export const heading = (parent, href, title, ...rest) =>
  h(
    "header",
    { class: "heading" },
    h("a", { class: "back", href }, parent),
    h("h1", { class: "name" }, breakable(title)),
    rest,
  );
