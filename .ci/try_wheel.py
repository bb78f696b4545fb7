"""Run beside an installed wheel, outside the checkout: serve a stream and fit it."""

from server import Server

import densio

assert "site-packages" in densio.__file__, densio.__file__
with Server("data") as server:
    server.http.post("/v1/streams/boiler/observations", json={"values": [20.9, 21.4, 21.1]})
    law = server.http.get("/v1/streams/boiler/pdf").json()
    assert (law["count"], round(law["mean"])) == (3, 21), law
    job = server.http.post("/v1/fits?wait=170", json={"stream": "boiler"}).json()
    assert job["status"] == "done", job
    assert server.http.get("/docs/static/swagger-ui.css").is_success
    assert "dashboard/main.js" in server.http.get("/").text
    for file in "main.js", "charts/chart.js", "styles/theme.css", "plotly.js":
        assert server.http.get(f"/dashboard/{file}").is_success, file
print("The wheel serves a stream.")
