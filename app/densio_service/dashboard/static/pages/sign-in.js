// Asks for the token, in place of whichever page was wanted.

import { roleOf } from "../api.js";
import { h, update } from "../dom.js";
import { field, hint, notice } from "../parts/basics.js";
import { token } from "../token.js";

export function signInPage({ signal }) {
  const secret = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
    pattern: "[ -~]+",
    title: "A token is printable ASCII.",
  });
  const remember = h("input", { type: "checkbox" });
  const outcome = h("div");

  async function signIn(event) {
    event.preventDefault();
    const text = secret.value.trim();
    try {
      const role = await roleOf(text, signal);
      if (role !== "anonymous") return token.set(text, { remember: remember.checked });
      update(outcome, notice("error", "The server does not know this token."));
    } catch (problem) {
      update(outcome, notice("error", problem.message));
    }
    secret.select();
  }

  return h(
    "form",
    { class: "card sign-in", onsubmit: signIn },
    h("h1", {}, "Sign in"),
    hint("This server needs its token. A read-only one is enough to watch."),
    field("Token", secret),
    h("label", { class: "choice" }, remember, "Remember it on this device"),
    outcome,
    h("button", { class: "primary" }, "Sign in"),
  );
}
