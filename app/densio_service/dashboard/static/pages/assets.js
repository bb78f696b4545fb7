// The list of assets, and declaring one.

import { assetPath, get, send } from "../api.js";
import { poll } from "../connection.js";
import { h, update } from "../dom.js";
import { whole } from "../format.js";
import {
  card,
  emptyState,
  field,
  form,
  hint,
  nameLink,
  READ_ONLY,
  statusBadges,
  table,
  when,
} from "../parts/basics.js";
import { surpriseBar } from "../parts/stream-table.js";
import { assetHref } from "../place.js";

const REFRESH_SECONDS = 2;
const COLUMNS = [
  { title: "Asset", cell: ({ name }) => nameLink(name, assetHref(name)) },
  { title: "Status", cell: statusBadges },
  { title: "Sensors", kind: "figure", cell: ({ members }) => whole(members.length) },
  { title: "Read", kind: "figure wide", cell: ({ time }) => time !== null && when(time) },
  { title: "Surprise", kind: "figure wide", cell: surpriseBar },
];

export function assetsPage({ signal, canWrite }) {
  const list = h("div");
  const [name, prefix] = ["pump-1", "pump-1/"].map((placeholder) =>
    h("input", { type: "text", required: true, autocapitalize: "off", placeholder }),
  );
  let assets = [];

  poll(signal, REFRESH_SECONDS, async () => {
    ({ assets } = await get("v1/assets", {}, signal));
    const troubledFirst = assets.toSorted((a, b) => !a.severity - !b.severity);
    const none = emptyState(
      "No assets yet",
      hint("An asset notices a sensor that stops agreeing with the rest of its machine."),
    );
    update(
      list,
      assets.length ? table("Assets", COLUMNS, troubledFirst, (each) => each.name) : none,
    );
  });

  async function declare() {
    const isTaken = assets.some((asset) => asset.name === name.value);
    if (isTaken && !confirm("An asset has this name. Replace it?")) return;
    await send("PUT", assetPath(name.value), { prefix: prefix.value });
    location.hash = assetHref(name.value);
  }

  const fields = [
    field("Name", name),
    field("Its streams start with", prefix, "The sensors of one machine: 2 to 64 streams."),
    h("button", { class: "primary" }, "Watch them together"),
  ];
  const cards = [
    card("New asset", canWrite ? form(declare, fields) : hint(READ_ONLY)),
    card("All assets", list),
  ];
  const top = h("header", { class: "heading" }, h("h1", {}, "Assets"));
  return h("div", {}, top, h("div", { class: "columns" }, cards));
}
