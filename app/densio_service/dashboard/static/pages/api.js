// The API's description, as at /docs, but within the dashboard and signed in.

import { get } from "../api.js";
import { retryUntilDone } from "../connection.js";
import { h } from "../dom.js";
import { loadScript } from "../scripts.js";
import { authorization } from "../token.js";

export function apiPage({ signal }) {
  const domNode = h("div", { class: "card api" });
  const load = () =>
    Promise.all([get("openapi.json", {}, signal), loadScript("docs/static/swagger-ui-bundle.js")]);
  retryUntilDone(signal, load).then(([spec]) => {
    const requestInterceptor = (request) => ({
      ...request,
      headers: { ...request.headers, ...authorization() },
    });
    const servers = [{ url: new URL(".", location.href).href }];
    // The token is added as a request leaves, and stays out of the curl command that is shown.
    window.SwaggerUIBundle({
      domNode,
      spec: { ...spec, servers },
      requestInterceptor,
      showMutatedRequest: false,
    });
  });
  const styles = h("link", { rel: "stylesheet", href: "docs/static/swagger-ui.css" });
  return h("div", {}, styles, h("header", { class: "heading" }, h("h1", {}, "API")), domNode);
}
