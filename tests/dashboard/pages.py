"""Finding things on the dashboard's pages."""

from urllib.parse import quote

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name, { type: "application/x-unheard-of" }));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def open_stream(page, server, name, query=""):
    page.goto(f"{server.url}/#/streams/{quote(name, safe='')}?{query}")


def post(server, name, **body):
    path = f"/v1/streams/{quote(name, safe='')}/observations"
    server.http.post(path, json=body).raise_for_status()


def drop(page, name, text):
    page.evaluate(DROP, [name, text])


def tile(page, title):
    return page.locator(f"dt:text-is('{title}') + dd")


def chart(page, description):
    return page.get_by_role("img", name=description)


def traces(page, description, until="data => true"):
    """What a chart draws, once `until` holds of it."""
    element = chart(page, description).element_handle()
    page.wait_for_function(f"chart => chart.data && ({until})(chart.data)", arg=element)
    return element.evaluate("chart => chart.data")


def named(data, name):
    (trace,) = [trace for trace in data if trace.get("name") == name]
    return trace


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
