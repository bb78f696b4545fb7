// The one place that calls Plotly. The other files here only describe figures.

import { retryUntilDone } from "../connection.js";
import { h } from "../dom.js";
import { loadScript } from "../scripts.js";

/** Plotly redraws on the main thread, so a chart skips what comes sooner than this. */
const REDRAW_MS = 400;
const CONFIG = {
  displayModeBar: false,
  typesetMath: false,
  doubleClick: false,
  showTips: false,
  showAxisDragHandles: false,
};
const DARK = matchMedia("(prefers-color-scheme: dark)");

export class Chart {
  #signal;
  #onZoom;
  #describe = null;
  #isStale = false;
  #isBusy = false;

  /** With `onZoom`, a mouse can drag out a range of x, whose ends that is given. */
  constructor(signal, description, size = "", onZoom = null) {
    this.#signal = signal;
    this.#onZoom = matchMedia("(pointer: fine)").matches ? onZoom : null;
    this.element = h("div", { class: `chart ${size}`, role: "img", "aria-label": description });
    const redraw = () => this.#describe && this.draw(this.#describe);
    const sizes = new ResizeObserver(redraw);
    sizes.observe(this.element);
    DARK.addEventListener("change", redraw, { signal });
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      window.Plotly?.purge(this.element);
    });
  }

  /** `describe(width)` gives {data, layout}. It is called again if the size or colours change. */
  async draw(describe) {
    [this.#describe, this.#isStale] = [describe, true];
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      await retryUntilDone(this.#signal, () => loadScript("dashboard/plotly.js"));
      while (this.#isStale) {
        await new Promise(requestAnimationFrame); // None comes while the tab is hidden.
        if (this.element.matches(":active")) continue; // Drawing would break off a drag.
        this.#isStale = false;
        const { clientWidth: width, clientHeight: height } = this.element;
        if (this.#signal.aborted || !width) return;
        const { data, layout } = this.#describe(width);
        const frame = { width, height, template: theme(), dragmode: this.#onZoom ? "zoom" : false };
        const isFirst = !this.element.data;
        await window.Plotly.react(this.element, data, { ...layout, ...frame }, CONFIG);
        if (isFirst && this.#onZoom) {
          this.element.on("plotly_relayout", (moved) =>
            this.#onZoom(moved["xaxis.range[0]"], moved["xaxis.range[1]"]),
          );
        }
        await new Promise((resolve) => setTimeout(resolve, REDRAW_MS));
      }
    } finally {
      this.#isBusy = false;
    }
  }
}

/** A colour of styles/theme.css. */
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Plotly reads tags and entities in all text, so a user's must pass through here. */
export function plain(text, longest = 60) {
  const letters = [...String(text)];
  // Labels often differ only at their ends, so the middle goes.
  if (letters.length > longest) letters.splice(longest / 2, letters.length - longest + 1, "…");
  return letters.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function theme() {
  const axis = {
    automargin: true,
    fixedrange: true, // Dragging then scrolls the page, as a phone's user expects.
    zeroline: false,
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    exponentformat: "e",
    minexponent: 6,
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12 } },
  };
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12 };
  return {
    layout: {
      font: { ...font, color: colour("muted") },
      paper_bgcolor: colour("card"),
      plot_bgcolor: colour("card"),
      margin: { l: 48, r: 8, t: 8, b: 28 },
      xaxis: { ...axis, showgrid: false, showline: true },
      yaxis: axis,
      legend: {
        orientation: "h",
        x: 0,
        y: 1.02,
        yanchor: "bottom",
        traceorder: "normal",
        itemclick: false,
        itemdoubleclick: false,
      },
      hoverlabel: {
        bgcolor: colour("card"),
        bordercolor: colour("line"),
        font: { ...font, color: colour("text") },
      },
    },
  };
}
