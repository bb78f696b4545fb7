// Buttons that save a job's results. A plain link could not carry the token.

import { request } from "../api.js";
import { h } from "../dom.js";
import { attempt, card, controls } from "./basics.js";

const RELEASE_MS = 60_000;

/** Each file is {title, name, fetch}, where `fetch` gives its Blob. The job adds to its name. */
export function downloads({ id, file, columns }, files) {
  const column = columns.length === 1 ? `-${columns[0]}` : "";
  const stem = (file?.replace(/\.\w+$/, "") ?? id.slice(0, 8)) + column;
  const outcome = h("div");
  const buttons = files.map(({ title, name, fetch }) => {
    const button = h("button", { type: "button" }, title);
    button.onclick = async () => {
      if (button.ariaBusy) return;
      button.ariaBusy = "true";
      await attempt(outcome, async () => save(`${stem}-${name}`, await fetch()));
      button.ariaBusy = null;
    };
    return button;
  });
  return card("Download", controls(buttons), outcome);
}

export const fromServer = (title, name, path, query) => ({
  title,
  name,
  fetch: async () => (await request(path, query)).blob(),
});

export const fromText = (title, name, text) => ({ title, name, fetch: () => new Blob([text()]) });

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), RELEASE_MS);
}
