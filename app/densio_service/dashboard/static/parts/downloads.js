// Buttons that save a job's results. A plain link could not carry the token.

import { request } from "../api.js";
import { h, update } from "../dom.js";
import { card, notice } from "./basics.js";

const RELEASE_MS = 60_000;

/** Each file is {title, name, fetch}, where `fetch` gives its Blob. */
export function downloads(files) {
  const outcome = h("div");
  const buttons = files.map(({ title, name, fetch }) => {
    const button = h("button", { type: "button" }, title);
    button.onclick = async () => {
      if (button.ariaBusy) return;
      button.ariaBusy = "true";
      try {
        save(name, await fetch());
        update(outcome);
      } catch (problem) {
        update(outcome, notice("error", problem.message));
      }
      button.ariaBusy = null;
    };
    return button;
  });
  return card("Download", h("div", { class: "buttons" }, buttons), outcome);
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
