// The one place that calls Plotly. The other files here only describe figures.

import { Problem } from "../api.js";
import { retryUntilDone } from "../connection.js";
import { h } from "../dom.js";

/** Plotly redraws on the main thread, so a chart skips what comes sooner than this. */
const REDRAW_MS = 400;
const CONFIG = { displayModeBar: false, typesetMath: false, doubleClick: false, showTips: false };
const DARK = matchMedia("(prefers-color-scheme: dark)");

export class Chart {
  #signal;
  #describe = null;
  #isStale = false;
  #isBusy = false;

  constructor(signal, description, size = "") {
    this.#signal = signal;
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

  /** `describe` gives {data, layout}. It is called again when the size or the colours change. */
  async draw(describe) {
    [this.#describe, this.#isStale] = [describe, true];
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      const plotly = await retryUntilDone(this.#signal, loadPlotly);
      while (this.#isStale) {
        await new Promise(requestAnimationFrame); // None comes while the tab is hidden.
        this.#isStale = false;
        const { clientWidth: width, clientHeight: height } = this.element;
        if (this.#signal.aborted || !width) return;
        const { data, layout } = this.#describe();
        await plotly.react(
          this.element,
          data,
          { ...layout, width, height, template: theme() },
          CONFIG,
        );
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

/** Ticks for labels at 0, 1, 2, … As categories, Plotly would take some for numbers or dates. */
export function labelTicks(labels, most = 16) {
  const stride = Math.ceil(labels.length / most);
  const tickvals = [...labels.keys()].filter((place) => place % stride === 0);
  return { tickvals, ticktext: tickvals.map((place) => plain(labels[place], 18)) };
}

/** Ticks for numbers of about `size`. Plotly would write a meter's 12,345,678 with an exponent. */
export const numberTicks = (size) =>
  Math.abs(size) >= 1 && Math.abs(size) < 1e15 ? { exponentformat: "none" } : {};

let loading = null;

function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Problem(0, "The chart library did not load."));
    };
    const onload = () => resolve(window.Plotly);
    document.head.append(h("script", { src: "dashboard/plotly.js", onload, onerror }));
  });
  return loading;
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
      dragmode: false,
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
