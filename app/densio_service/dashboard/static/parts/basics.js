// Small pieces that every page uses.

import { h } from "../dom.js";
import { ago, moment } from "../format.js";

export const card = (title, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), content);

/** A card with a control beside its title. */
export function cardWith(control, title, ...content) {
  const section = card(title, ...content);
  section.firstChild.append(control);
  return section;
}

export const halves = (left, right) => h("div", { class: "halves" }, left, right);

export const badge = (text, tone = text) => h("span", { class: `badge ${tone}` }, text);

export const hint = (...content) => h("p", { class: "hint" }, content);

export const notice = (tone, ...content) =>
  h("p", { class: `notice ${tone}`, role: tone === "error" && "alert" }, content);

export const emptyState = (title, ...content) =>
  h("div", { class: "nothing" }, h("h2", {}, title), content);

export const when = (time) => h("time", { title: moment(time) }, ago(time));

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

/** How a stream is doing, from its summary. */
export const statusBadges = ({ status }) =>
  h(
    "span",
    { class: "badges" },
    status.map((word) => badge(word.replace("_", " "), word)),
  );

/** <bdi> keeps a name in a right-to-left script from reordering the text around it. */
export const streamLink = (name) =>
  h(
    "a",
    { class: "name", href: `#/streams/${encodeURIComponent(name)}` },
    h("bdi", {}, breakable(name)),
  );

const breakable = (name) => name.split(/(?<=\/)/).map((piece) => [piece, h("wbr")]);

export const heading = (parent, href, title, ...rest) =>
  h(
    "header",
    { class: "heading" },
    h("a", { class: "back", href }, parent),
    h("h1", { class: "name" }, title),
    rest,
  );
