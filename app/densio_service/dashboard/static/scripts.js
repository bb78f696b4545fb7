// Large libraries, loaded only by the pages that need them.

import { Problem } from "./api.js";
import { h } from "./dom.js";

const loading = new Map();

export function loadScript(src) {
  function load(onload, reject) {
    const onerror = () => {
      loading.delete(src);
      reject(new Problem(0));
    };
    document.head.append(h("script", { src, onload, onerror }));
  }
  if (!loading.has(src)) loading.set(src, new Promise(load));
  return loading.get(src);
}
