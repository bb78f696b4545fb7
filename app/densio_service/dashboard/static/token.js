// The token stays in this tab's storage or, if asked, in the browser's. It is never in a URL.

const KEY = "densio-token";
const otherTabs = new BroadcastChannel(KEY);

export const token = {
  onchange: () => {},

  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "",

  /** With no text, this tab also forgets where it has been. */
  set(text, { remember = false } = {}) {
    sessionStorage.clear();
    localStorage.removeItem(KEY);
    if (text) (remember ? localStorage : sessionStorage).setItem(KEY, text);
    token.onchange();
  },

  signOutEverywhere() {
    otherTabs.postMessage("");
    token.set("");
  },
};

otherTabs.onmessage = () => token.set("");

export const authorization = (text = token.get()) =>
  text ? { authorization: `Bearer ${text}` } : {};
