// What an empty fleet shows: the command that starts a stream.

import { h } from "../dom.js";
import { token } from "../token.js";
import { hint, emptyState } from "./basics.js";

export function firstStream() {
  const url = new URL("v1/streams/boiler/observations", location.href);
  const quoted = `'${url.origin}${url.pathname.replaceAll("'", "%27")}'`;
  const header = token.get() ? ' -H "Authorization: Bearer $DENSIO_TOKEN"' : "";
  const command = h("code", {}, `curl ${quoted}${header} -d '{"value": 21.5}'`);
  const copy = h("button", { type: "button" }, "Copy");
  copy.onclick = async () => {
    await navigator.clipboard.writeText(command.textContent);
    copy.textContent = "Copied";
  };
  return emptyState(
    "No streams yet",
    hint("Post a reading to any name, and its stream appears here."),
    // Browsers lend the clipboard only to pages on HTTPS or localhost.
    h("div", { class: "command" }, command, navigator.clipboard && copy),
    hint("Or ", h("a", { href: "#/file" }, "add a file"), " of readings."),
    hint("To look around first, run ", h("code", {}, "densio demo"), " for simulated sensors."),
  );
}
