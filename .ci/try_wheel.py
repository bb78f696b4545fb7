"""Follows the README with an installed Densio, outside the checkout: try_wheel.py README.md"""

import json
import re
import subprocess
import sys
from pathlib import Path

from server import DENSIO, Server, environment

import densio

assert Path(densio.__file__).is_relative_to(sys.prefix), densio.__file__
readme = Path(sys.argv[1]).read_text("utf-8")
blocks = re.findall(r"^```sh\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
(requests,) = [block for block in blocks if block.startswith("curl")]
(commands,) = [block for block in blocks if "densio send" in block]


def run(script):
    script = script.replace("localhost:8000", server.url).replace(".venv/bin/densio", DENSIO)
    script = script.replace("curl ", "curl -sf --noproxy '*' ")
    return subprocess.check_output(["bash", "-ec", script], env=environment(url=server.url))


with Server("data") as server:
    *_, law, forecast = (json.loads(run(line)) for line in requests.splitlines())
    assert (law["count"], round(law["mean"]), forecast["steps"]) == (6, 21, 3), (law, forecast)
    assert b"3 learned" in run(commands)
    job = server.http.post("/v1/fits?wait=170", json={"stream": "boiler"}).json()
    assert job["status"] == "done", job
    assert server.http.get("/docs/static/swagger-ui.css").is_success
    assert "dashboard/main.js" in server.http.get("/").text
    for file in "main.js", "charts/chart.js", "styles/theme.css", "plotly.js":
        assert server.http.get(f"/dashboard/{file}").is_success, file
print("The README runs.")
