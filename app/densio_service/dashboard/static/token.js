// The token stays in this tab's storage or, if asked, in the browser's. It is never in a URL.

const KEY = "densio-token";

export const token = {
  onchange: () => {},

  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "",

  set(text, { remember = false } = {}) {
    sessionStorage.removeItem(KEY);
    localStorage.removeItem(KEY);
    if (text) (remember ? localStorage : sessionStorage).setItem(KEY, text);
    token.onchange();
  },
};

export const authorization = (text = token.get()) =>
  text ? { authorization: `Bearer ${text}` } : {};
